"""A message is a role and typed parts. An exchange is the messages that leave the window together.

Parts are joined into one string only on the way out, for a template or an export, and nothing is
ever recovered from that string.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Literal

from chatwin.text import first_words

type Role = Literal["user", "assistant", "tool"]
type Stop = Literal["end", "max_tokens", "interrupted", "max_steps", "full", "repetition"]

_SHORT_TEXT = 400  # characters


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class File:
    """A file attached to a message, under the name that the model knows it by.

    If it has pages, a form feed ends each of them.
    """

    name: str
    text: str

    @property
    def fenced(self) -> str:
        fence = "`" + max(re.findall("``+", self.text), key=len, default="``")
        return f"{self.name}:\n{fence}\n{self.text}\n{fence}"


@dataclass(frozen=True)
class Document(File):
    """A file too large for the window. The model sees its name, and what is found in it."""


@dataclass(frozen=True)
class Image(File):
    """A file that the model sees as pixels, and so has no text. Once attached it is PNG or JPEG."""

    text: str = field(default="", init=False, repr=False)
    data: bytes = field(repr=False)

    @property
    def fenced(self) -> str:
        return f"[Image: {self.name}]"


@dataclass(frozen=True)
class Passage:
    """Recalled text. The model sees it with the message, but it is not the user's words.

    It comes from an exchange, or from a file: by page if that has pages, and otherwise by lines.
    """

    text: str
    exchange: int | None = None  # these all count from 1
    file: str | None = None
    page: int | None = None
    first_line: int | None = None
    last_line: int | None = None

    @property
    def origin(self) -> str:
        if self.file is None:
            return "earlier in this chat"
        lines = f", lines {self.first_line}-{self.last_line}" if self.first_line else ""
        return f"{self.file}, page {self.page}" if self.page else self.file + lines


@dataclass(frozen=True)
class Note:
    """An instruction that chatwin adds for the model. It is not the user's words either."""

    text: str


@dataclass(frozen=True)
class Reasoning:
    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    text: str  # the arguments as a JSON object; or what the model wrote, if that is malformed


@dataclass(frozen=True)
class ToolResult:
    id: str  # that of the call
    name: str
    text: str


Part = Text | File | Document | Image | Passage | Note | Reasoning | ToolCall | ToolResult


def named(files: Sequence[File], most: int = 3) -> str:
    rest = f" and {len(files) - most:,} more" if len(files) > most else ""
    return ", ".join(file.name for file in files[:most]) + rest


@dataclass(frozen=True)
class Message:
    role: Role
    parts: tuple[Part, ...]

    @classmethod
    def user(cls, text: str, *attached: Part) -> Message:
        """Attachments come first, so that they can be prefilled while the text is being typed."""
        return cls("user", (*attached, Text(text)))

    @classmethod
    def assistant(cls, text: str, reasoning: str = "") -> Message:
        return cls("assistant", (Reasoning(reasoning), Text(text)) if reasoning else (Text(text),))

    def all[SomePart: Part](self, kind: type[SomePart]) -> tuple[SomePart, ...]:
        return tuple(part for part in self.parts if isinstance(part, kind))

    def without(self, kind: type[Part]) -> Message:
        return replace(self, parts=tuple(part for part in self.parts if not isinstance(part, kind)))

    def adding(self, *parts: Part) -> Message:
        return replace(self, parts=(*self.parts, *parts))

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text | ToolResult))

    @property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.all(Reasoning))

    @property
    def attachments(self) -> tuple[File, ...]:
        return self.all(File)

    @property
    def content(self) -> str:
        """What its author said: the files and the text."""
        return "\n\n".join([*(file.fenced for file in self.all(File)), self.text])

    @property
    def prompt(self) -> str:
        """What the model sees of it, after its images. A document is only named.

        Passages follow the text, so that what was prefilled while typing still holds. The text
        is then repeated, or a small model would answer a question in the passages instead. A long
        text is repeated only after those of a file, which are long too.
        """
        sections = [file.fenced for file in self.attachments if type(file) is File]
        if documents := self.all(Document):
            sections.append(f"[{named(documents)}]")
        sections.append(self.text)
        for origin, passages in groupby(self.all(Passage), attrgetter("origin")):
            sections.append("\n".join([f"From {origin}:", *(p.text for p in passages)]))
        is_short = len(self.text) <= _SHORT_TEXT
        if self.role == "user" and self.text and any(is_short or p.file for p in self.all(Passage)):
            sections.append(self.text)
        return "\n\n".join([*sections, *(note.text for note in self.all(Note))])

    def gist(self, limit: int = 40) -> str:
        """How it begins, with its files named instead of quoted."""
        names = named(self.attachments)
        return first_words(f"[{names}] {self.text}" if names else self.text, limit)


@dataclass(frozen=True)
class Exchange:
    """The user's message, any steps of tool calls and their results, and the reply."""

    messages: tuple[Message, ...]
    stop: Stop = "end"
    cut: int = 0  # characters at the start of a long reply that have left the window
    dropped: int = 0  # messages at the start of `steps` that have left the window
    private: bool = False  # said while saving was off, so never to be written to disk

    @classmethod
    def of(cls, question: str, reply: str | None = None) -> Exchange:
        asked = cls((Message.user(question),))
        return asked if reply is None else asked.answered(Message.assistant(reply))

    @property
    def question(self) -> Message:
        return self.messages[0]

    @property
    def reply(self) -> Message:
        """The model's answer, which is empty until it has begun."""
        last = self.messages[-1]
        return last if last.role == "assistant" else Message.assistant("")

    @property
    def steps(self) -> tuple[Message, ...]:
        """Each message of the model's that calls tools, followed by one for each result."""
        return self.messages[1 : -1 if self.messages[-1].role == "assistant" else None]

    @cached_property
    def files(self) -> tuple[File, ...]:
        """Those that have text."""
        attached = (file for message in self.messages for file in message.attachments)
        return tuple(file for file in attached if not isinstance(file, Image))

    @cached_property
    def images(self) -> tuple[Image, ...]:
        return self.question.all(Image)

    def asking(self, question: Message) -> Exchange:
        """This exchange begun anew."""
        return Exchange((question,), private=self.private)

    def answered(self, reply: Message, stop: Stop = "end", cut: int = 0) -> Exchange:
        return replace(self, messages=(self.question, *self.steps, reply), stop=stop, cut=cut)

    def with_results(self, results: Sequence[Message]) -> Exchange:
        """Its reply becomes a step, and the next one has yet to begin."""
        return replace(self, messages=(*self.messages, *results), stop="interrupted", cut=0)

    def without_oldest_step(self) -> Exchange | None:
        """A call leaves the window together with its results. The latest step always stays."""
        later = range(self.dropped + 1, len(self.steps))
        following = next((n for n in later if self.steps[n].role == "assistant"), None)
        return None if following is None else replace(self, dropped=following)

    def extends(self, earlier: Exchange) -> bool:
        """Whether all the text of `earlier` is still here, as when a reply has only grown."""
        texts = [part.text for message in self.messages for part in message.parts]
        return self.images == earlier.images and all(
            any(text.startswith(part.text) for text in texts)
            for message in earlier.messages
            for part in message.parts
        )
