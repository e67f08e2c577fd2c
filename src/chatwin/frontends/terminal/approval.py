"""Asks whether a tool may run."""

import sys
from typing import TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.output import create_output

from chatwin.frontends.events import Answer

_ANSWERS: tuple[Answer, ...] = ("yes", "no", "always")


def ask(screen: TextIO) -> Answer:
    """Keys that were typed before the question are dropped, so that they cannot answer it."""
    keys = create_input()
    clear_typeahead(keys)
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    session: PromptSession[str] = PromptSession(input=keys, output=create_output(screen))
    while True:
        try:
            typed = session.prompt("Run it? [y]es, [n]o or [a]lways: ", handle_sigint=False)
        except KeyboardInterrupt, EOFError:
            return "stop"
        for answer in _ANSWERS:
            if typed.strip().lower() in (answer, answer[0]):
                return answer
