"""Writes styled text that wraps at words.

What is written is final, so it reaches scrollback once, never flickers and survives a resize.
The one thing ever erased is a preview of held-back text, which stays within the cursor's row.
"""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TextIO

from rich.cells import cell_len
from rich.color import ColorSystem
from rich.style import Style

Run = tuple[str, str]  # text, and its style in rich's words

# Chinese and Japanese may wrap before any of these.
_IDEOGRAPHS = "\u3041-\u30fa\u3400-\u9fff"
_PIECES = re.compile(rf"\s+|[{_IDEOGRAPHS}]?[^\s{_IDEOGRAPHS}]*")
IDEOGRAPH = re.compile(f"[{_IDEOGRAPHS}]")


class Pen:
    def __init__(self, stream: TextIO, gutter: Run = ("", "")) -> None:
        """`gutter` starts every row."""
        self._stream, self._gutter = stream, gutter
        self._output: list[str] = []
        self._column = self._previewed = 0
        self._space = ""
        self._margin: Run = ("", "")
        self.width = terminal_width(stream)

    def begin_line(self, marker: Sequence[Run] = (), margin: Run = ("", "")) -> None:
        """`margin` starts each row that the line wraps onto."""
        self._margin = margin
        self.verbatim(marker)

    def end_line(self) -> None:
        self._start_row()
        self._output.append("\n")
        self._column, self._space = 0, ""

    def words(self, runs: Sequence[Run]) -> None:
        for word in _words(runs):
            text = "".join(piece for piece, _ in word)
            if text.isspace():
                self._space += text.expandtabs(4)
                continue
            indent = len(self._gutter[0] + self._margin[0])
            if self._column > indent and self._column + cell_len(self._space + text) > self.width:
                self.end_line()
                self.verbatim([self._margin])
            self.verbatim([(self._space, ""), *word])
            self._space = ""

    def verbatim(self, runs: Sequence[Run]) -> None:
        """The terminal wraps what is too long, and so copies it back out as one line."""
        self._start_row()
        for text, style in runs:
            self._output.append(styled(text, style))
            self._column += cell_len(text)
        if self._column > self.width:
            self._column = (self._column - 1) % self.width + 1

    def flush(self, preview: str = "", style: str = "") -> None:
        erase = f"\x1b[{self._previewed}D\x1b[K" if self._previewed else ""
        self.width = terminal_width(self._stream)
        if preview:
            self._start_row()
        room = self.width - self._column - 2
        preview = (self._space + preview[-self.width :]).expandtabs(4) if preview else ""
        while preview and (over := cell_len(preview) - room) > 0:
            preview = preview[(over + 1) // 2 :]
        self._stream.write("".join([erase, *self._output, styled(preview, style)]))
        self._stream.flush()
        self._output.clear()
        self._previewed = cell_len(preview)

    @property
    def room(self) -> int:
        """The width of a row, less its gutter."""
        return self.width - len(self._gutter[0])

    def _start_row(self) -> None:
        if self._gutter[0] and not self._column:
            self._output.append(styled(*self._gutter))
            self._column = len(self._gutter[0])


def terminal_width(stream: TextIO) -> int:
    return (stream.isatty() and os.get_terminal_size(stream.fileno()).columns) or 80


def styled(text: str, style: str) -> str:
    if not style:
        return text
    parsed = _style(style, plain=bool(os.environ.get("NO_COLOR")))
    return parsed.render(text, color_system=ColorSystem.STANDARD)


@cache
def _style(words: str, *, plain: bool) -> Style:
    style = Style.parse(words)
    return style.without_color if plain else style


def _words(runs: Sequence[Run]) -> Iterator[list[Run]]:
    """Regroup runs into spaces and words. One word may have several styles."""
    word: list[Run] = []
    for text, style in runs:
        for piece in filter(None, _PIECES.findall(text)):
            if word and (piece.isspace() or word[-1][0].isspace() or IDEOGRAPH.match(piece)):
                yield word
                word = []
            word.append((piece, style))
    if word:
        yield word
