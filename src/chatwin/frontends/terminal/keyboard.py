"""Holds the keys typed while no prompt is showing, unseen and unchanged, for the next one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from chatwin.frontends.signals import on_resume

_PASTE_ON, _PASTE_OFF = "\x1b[?2004h", "\x1b[?2004l"


@contextmanager
def holding_keys(screen: TextIO) -> Iterator[None]:
    if sys.platform == "win32":  # its console does so by itself
        yield
        return
    import termios

    before, quiet = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    quiet[0] &= ~termios.ICRNL  # or Enter would arrive as Ctrl-J, which is a new line
    quiet[3] = quiet[3] & ~(termios.ECHO | termios.ICANON) | termios.NOFLSH

    def hold() -> None:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet)
        mark_pastes(screen)

    def hold_again() -> None:
        """After Ctrl-Z, the shell hands the terminal back in its own mode."""
        with suppress(OSError, RuntimeError, termios.error):  # RuntimeError: in mid-write
            if termios.tcgetattr(sys.stdin)[3] & termios.ECHO:  # else an editor has set its own
                hold()

    try:
        hold()
        with on_resume(hold_again):
            yield
    finally:
        with suppress(OSError, termios.error):  # the terminal may have been closed
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
            print(_PASTE_OFF, end="", file=screen, flush=True)


def mark_pastes(screen: TextIO) -> None:
    """Each prompt turns this off as it ends. Without it, a paste would be sent line by line."""
    print(_PASTE_ON, end="", file=screen, flush=True)
