"""The command line: parsing and wiring. What is slow to import is imported when needed."""

import io
import os
import sys

from chatwin.advice import worded
from chatwin.cli.parser import parse_arguments
from chatwin.errors import INTERRUPTED, ChatwinError
from chatwin.text import printable


def main() -> int:
    try:
        arguments = parse_arguments(sys.argv[1:])
    except ChatwinError as error:
        return _fail(worded(error.message, "shell"), error.status)
    from chatwin.cli import chat, subcommands
    from chatwin.frontends import windows
    from chatwin.frontends.signals import on_termination

    windows.enable_escape_codes()
    try:
        sys.stdin = sys.stdin or io.TextIOWrapper(io.BufferedReader(io.BytesIO()))  # if closed
        if sys.stdout is None:
            raise BrokenPipeError
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        run = getattr(subcommands, arguments.subcommand) if arguments.subcommand else chat.run
        with on_termination(sys.exit):  # `finally` blocks save the chat and restore the terminal
            status: int | None = run(arguments)
        sys.stdout.flush()
    except ChatwinError as error:
        return _fail(worded(error.message, "shell"), error.status)
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        # Python flushes stdout as it exits, which must not fail a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if not windows.is_closed_pipe(error):
            return _fail(f"{error}.", 1)
        if arguments.subcommand and sys.stdout:  # the reader has what it wants, as `head` does
            return 1
        return _fail("Stopped, as standard output was closed.", 1)
    return status or 0


def _fail(message: str, status: int) -> int:
    print(f"chatwin: {printable(message)}", file=sys.stderr)
    return status
