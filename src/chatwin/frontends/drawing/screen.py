"""Everything drawn that is not a streaming reply. All text passes as text, never as markup."""

import base64
import time
from collections.abc import Callable, Sequence
from typing import TextIO

from rich.console import Console
from rich.text import Text

from chatwin.events import Context, Progress
from chatwin.frontends.events import Entry
from chatwin.text import counted, printable

_WIDEST_PICTURE = 100
_BAR = 20
_NARROWEST_COLUMN = 24
_SECONDS_TO_ESTIMATE = 2
_MOST_ENTRIES_DRAWN = 100  # earlier ones are plain text: Markdown takes milliseconds for each


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._console = Console(file=stream, highlight=False)
        self._shows_progress = False
        self._wait = "", 0.0, 0  # its activity, and when and how far it began

    def say(self, text: str, style: str = "") -> None:
        # A command is left for the terminal to wrap, so that it copies as one line.
        keep_lines = not self._console.is_terminal or "chatwin --" in text
        self.clear_progress()
        self._console.print(Text(printable(text), style), soft_wrap=keep_lines)

    def notice(self, text: str) -> None:
        self.say(text, "dim")

    def error(self, text: str) -> None:
        self.say(text, "red")

    def markdown(self, text: str) -> None:
        from chatwin.frontends.drawing.reply import DrawnReply

        reply = DrawnReply(self._stream)
        reply.write(text)
        reply.finish()

    def table(self, rows: Sequence[tuple[str, ...]]) -> None:
        """The last column wraps within itself, or below its row if the screen is too narrow."""
        widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
        for *cells, last in rows:
            lead = "".join(map(str.ljust, cells, widths))
            text, width = Text(printable(last)), self._console.width
            if width - len(lead) < min(_NARROWEST_COLUMN, text.cell_len):
                self.say(lead.rstrip())
                lead = "    "
            for line in text.wrap(self._console, max(1, width - len(lead))):
                self.say(lead + line.plain.rstrip())
                lead = " " * len(lead)

    def transcript(self, entries: Sequence[Entry], is_stopped: Callable[[], bool]) -> None:
        for number, entry in enumerate(entries):
            if is_stopped():
                return
            if number < len(entries) - _MOST_ENTRIES_DRAWN:
                self._write(f"\n{printable(entry.text)}\n")
                continue
            self.say(f"\n── {entry.heading} ──", "cyan")
            self.say(f"> {entry.question}", "bold")
            for step in entry.steps:
                self.notice(step)
            self.markdown(entry.reply)

    def window(self, context: Context) -> None:
        from chatwin.frontends.drawing.window import picture

        width = min(self._console.width, _WIDEST_PICTURE)
        self.clear_progress()
        self._console.print(picture(context, width), width=width)

    def copy(self, text: str) -> None:
        import pyperclip

        text, size = printable(text), counted(len(text), "character")
        try:
            pyperclip.copy(text)
            self.notice(f"Copied {size}.")
        except pyperclip.PyperclipException:
            if not self._console.is_terminal:
                self.error("There is no clipboard here. /write FILE puts the reply in a file.")
                return
            self._write(f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\a")  # also over SSH
            self.notice(f"Sent {size} to the terminal's clipboard.")

    def progress(self, progress: Progress) -> None:
        done, total = progress.done, progress.total
        if not total:
            self.clear_progress()
            return
        filled = _BAR * done // total
        bar = "━" * filled + "─" * (_BAR - filled)
        line = f"{printable(progress.activity)} {bar} {done:,}/{total:,}{self._time_left(progress)}"
        self._write("\r\x1b[K")
        self._console.print(Text(line[: self._console.width - 1], "dim"), end="")
        self._shows_progress = True

    def _time_left(self, progress: Progress) -> str:
        now, (activity, began, first) = time.monotonic(), self._wait
        if not self._shows_progress or progress.activity != activity or progress.done < first:
            self._wait = progress.activity, now, progress.done
        elif now - began > _SECONDS_TO_ESTIMATE and progress.done > first:
            left = (now - began) * (progress.total - progress.done) / (progress.done - first)
            return f", {left / 60:.0f} min left" if left > 90 else f", {left:.0f} s left"
        return ""

    def clear_progress(self) -> None:
        if self._shows_progress:
            self._write("\r\x1b[K")
            self._shows_progress = False

    def _write(self, codes: str) -> None:
        self._stream.write(codes)
        self._stream.flush()
