"""Cuts a text into chunks, the units of search, at the strongest boundaries that it has."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Document, File, Role

_SENTENCE_END = r"""(?:[.!?]["'”’)]?(?=\s)|[。！？])"""
# The strongest first. A line of code or of a log is whole, unlike one of wrapped prose.
_BOUNDARIES = [
    re.compile(f".*{boundary}", re.DOTALL)
    for boundary in (
        r"\n[ \t\r]*\n",
        r"\n(?:\t|    )[^\n]*\n(?=\w)",  # the end of an indented block
        rf"{_SENTENCE_END}[ \t\r]*\n",
        r"\n(?![a-z])",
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

    @property
    def name(self) -> str:
        return self.file.name if self.file else ""

    def is_searched(self, chat: Chat) -> bool:
        return self.is_hidden(chat) and (chat.options.recall or isinstance(self.file, Document))

    def is_hidden(self, chat: Chat, offset: int = 0) -> bool:
        """Whether its text at that offset is out of the model's sight."""
        if isinstance(self.file, Document):
            return True
        if self.exchange >= len(chat.exchanges):
            return False
        exchange = chat.exchanges[self.exchange]
        return (
            (self.exchange < chat.start and self.exchange not in chat.pins)
            or 0 < self.message <= exchange.dropped
            or (self.message > len(exchange.steps) and offset < exchange.cut)
        )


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
        return f"{self.source.name}\n{self.text}"

    @property
    def last_line(self) -> int:
        return self.line + self.source.text.count("\n", self.start, self.end)

    def is_hidden(self, chat: Chat) -> bool:
        return self.source.is_hidden(chat, self.start)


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
