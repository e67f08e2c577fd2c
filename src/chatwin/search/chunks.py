"""Cuts a text into chunks, the units of search, at the strongest boundaries that it has."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from chatwin.chat.messages import File, Role

_SENTENCE_END = r"""(?:[.!?]["'”’)]?(?=\s)|[。！？])"""
# The strongest first. A line of code or of a log is whole, unlike one of wrapped prose.
_BOUNDARIES = [
    re.compile(f".*{boundary}", re.DOTALL)
    for boundary in (
        r"\n[ \t\r]*\n",
        rf"{_SENTENCE_END}[ \t\r]*\n",
        r"\n(?=[^\sa-z])",
        _SENTENCE_END,
        r"\n",
        r"[\s，；、]",
    )
]
_LINE_WITH_TEXT = re.compile(r"(?:^[ \t]{1,40})?\S", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Source:
    """What one message says, or one of its files."""

    text: str
    exchange: int  # these count from 0
    message: int
    role: Role
    file: File | None = None


class Chunk(NamedTuple):
    source: Source
    start: int
    end: int
    page: int | None
    line: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def labelled(self) -> str:
        """With its file's name, by which a question may ask for it."""
        return f"{self.source.file.name}\n{self.text}" if self.source.file else self.text


def split(source: Source, size: int) -> Iterator[Chunk]:
    text, counted = source.text, 0
    page, line = 1 if source.file and "\f" in text else None, 1
    for start, end in spans(text, size):
        page = page and page + text.count("\f", counted, start)
        line, counted = line + text.count("\n", counted, start), start
        yield Chunk(source, start, end, page, line)


def spans(text: str, size: int) -> Iterator[tuple[int, int]]:
    """Each is within a page, and about `size` bytes at most: they follow tokens in any script."""
    end = 0
    while found := _LINE_WITH_TEXT.search(text, end):
        start = found.start()
        encoded = text[start : start + size].encode(errors="replace")
        length = len(encoded[:size].decode(errors="ignore"))
        end = max(start + length, found.end())
        if (page_end := text.find("\f", start, end)) >= 0:
            end = page_end
        elif end < len(text):
            least = max(start + length // 3, found.end())
            cuts = (boundary.match(text, least, end + 1) for boundary in _BOUNDARIES)
            end = next((cut.end() for cut in cuts if cut), end)
        yield start, start + len(text[start:end].rstrip())
