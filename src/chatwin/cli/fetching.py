"""Shows the progress of a fetch on stderr."""

import shutil
import sys

from chatwin.text import byte_size, printable

_line = ""  # the progress line that is on the screen


def report(text: str, done: int = 0, total: int = 0) -> None:
    """A log gets the messages alone. A terminal also gets one line of progress, kept current."""
    if not total:
        _show("")
        print(printable(text), file=sys.stderr)
    elif sys.stderr.isatty():
        figures = f"{done * 100 // total:3}% of {byte_size(total)}"
        _show(f"{figures}  {printable(text)}" if done < total else "")


def _show(line: str) -> None:
    global _line
    if line != _line:
        width = shutil.get_terminal_size().columns - 1
        # The cursor returns to the margin, so that whatever is printed next starts there.
        print(line.ljust(len(_line))[:width], end="\r", file=sys.stderr, flush=True)
        _line = line
