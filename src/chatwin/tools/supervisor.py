"""Runs an MCP server, and ends its whole process group once the server or chatwin is gone.

A server should exit when its stdin closes, but a busy or careless one does not, and a chatwin
that was killed cannot end it. This script leads the group, and takes chatwin's process id and
then the command. On Windows the SDK's job object does the same work.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress

_POLL_SECONDS = 0.25
_GRACE_SECONDS = 1


def main(parent: int, command: list[str]) -> None:
    # The server would inherit SIG_IGN, but it does not inherit a handler.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}.")
    try:
        while server.returncode is None and os.getppid() == parent:
            with suppress(subprocess.TimeoutExpired):
                server.wait(_POLL_SECONDS)
        os.killpg(os.getpid(), signal.SIGTERM)
        if status := server.wait(_GRACE_SECONDS):
            print(f"It exited with status {status}.", file=sys.stderr, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
