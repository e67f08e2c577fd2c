"""Tells a model's reasoning from its answer, wherever the stream is split.

    BETWEEN --opener--> THINKING --closer--> BETWEEN --anything but a tag--> ANSWER

Text that may yet become a tag is held back. Once the answer has begun, tags are only text, except
for a footer at its very end.
"""

from enum import Enum, auto

from chatwin.chat.messages import ToolCall
from chatwin.prompt.dialects import COMMON, HARMONY, THINK, Dialect, ends_in

# A Harmony header may hold more than its channel, as in `<|channel|>final <|constrain|>json`.
CHANNEL, FINAL, MESSAGE = "<|channel|>", "<|channel|>final", "<|message|>"
_LONGEST_HEADER = 120


class Part(Enum):
    BETWEEN = auto()
    THINKING = auto()
    ANSWER = auto()


type Pieces = list[tuple[Part, str]]


class Splitter:
    def __init__(self, dialect: Dialect = THINK, prompt: str = "") -> None:
        """`prompt` is what the reply follows. Some templates end it inside the reasoning."""
        self._openers = {known.opener.strip(): known for known in (*COMMON, dialect)}
        opened = next((d for tag, d in self._openers.items() if ends_in(prompt, tag)), None)
        self.dialect = opened or dialect
        self.part = Part.THINKING if opened else Part.BETWEEN
        self.tags_seen = 0
        self.held = ""
        self.calls: list[ToolCall] = []  # only a CallSplitter finds any
        self._has_header = ends_in(prompt, dialect.header)
        self._has_reasoned = bool(opened) or self._has_header or ends_in(prompt, dialect.closer)
        self._after_tag = self._has_reasoned

    @property
    def holds_call(self) -> bool:
        """Whether the held text is a tool call, or may become one."""
        return False

    def to_reasoning(self) -> str:
        """The text that leads from the prompt into the reasoning."""
        return "" if self.part is Part.THINKING else self.dialect.opener

    def to_answer(self, *, reasoned: bool) -> str:
        """The text that leads from the prompt into the answer, leaving any reasoning empty."""
        if self.part is Part.THINKING or (reasoned and not self._has_reasoned):
            return self.to_reasoning() + self.dialect.ending
        return "" if self._has_header else self.dialect.header

    def expects(self, text: str) -> bool:
        """Whether `text` is part of a tag that would mean something here."""
        return any(text in tag for tag in self._expected())

    def feed(self, text: str, *, is_marker: bool = False) -> Pieces:
        """`is_marker`: the text is that of one special token."""
        self.held += text
        pieces: Pieces = []
        steps = {
            Part.BETWEEN: self._between,
            Part.THINKING: self._thinking,
            Part.ANSWER: self._answer,
        }
        while self.held and steps[self.part](pieces):
            pass
        return [piece for piece in pieces if piece[1]]

    def finish(self, *, cut_short: bool = False) -> Pieces:
        """Release what is held. A reply cut short loses half a tag, which resuming regenerates."""
        rest, self.held = self.held, ""
        # A lone `<` or `[` may be all of an answer that was limited to one token.
        is_alone = len(rest) == 1 and not (self._has_reasoned or self.dialect.header)
        if (cut_short and not is_alone) or rest.strip() in ("", self._footer()):
            return []
        if self.part is Part.THINKING:
            return [(Part.THINKING, rest.lstrip() if self._after_tag else rest)]
        return [(Part.ANSWER, rest.lstrip("\n") if self._after_tag else rest)]

    def resume_answer(self) -> None:
        self.part, self.held, self._after_tag = Part.ANSWER, "", False

    def _expected(self) -> list[str]:
        dialect = self.dialect
        if self.part is Part.ANSWER:
            tags = [self._footer()]
        elif self.part is Part.THINKING:
            tags = [dialect.closer, dialect.header]
        else:
            bridge = dialect.bridge if self._has_reasoned else ""
            tags = [*self._openers, dialect.closer, bridge, dialect.header, THINK.closer]
            tags += [HARMONY.bridge, CHANNEL, MESSAGE]
        return [tag.strip() for tag in tags if tag]

    def _footer(self) -> str:
        return self.dialect.footer.strip() if self._has_reasoned or self.dialect.header else ""

    # Each step passes on what is certain, and returns true if there is more to look at.

    def _between(self, pieces: Pieces) -> bool:
        text, expected = self.held.lstrip(), self._expected()
        if text.startswith(CHANNEL):
            header, complete, _ = text[:_LONGEST_HEADER].partition(MESSAGE)
            if complete:
                self._pass_tag(text[len(header + complete) :], None if FINAL in header else HARMONY)
                return True
            if len(text) < _LONGEST_HEADER:
                return False
        elif tag := next((tag for tag in expected if text.startswith(tag)), None):
            self._pass_tag(text[len(tag) :], self._openers.get(tag))
            return True
        elif any(tag.startswith(text) for tag in expected):
            return False
        self.held = self.held.lstrip("\n") if self._after_tag else self.held
        self.part, self._after_tag = Part.ANSWER, False
        return True

    def _thinking(self, pieces: Pieces) -> bool:
        text, closers = self.held.lstrip() if self._after_tag else self.held, self._expected()
        if found := [(text.index(tag), tag) for tag in closers if tag in text]:
            start, tag = min(found)
            pieces.append((Part.THINKING, text[:start].rstrip()))
            self._pass_tag(text[start + len(tag) :], None)
            return True
        certain = min((before_tag(tag, text) for tag in closers), key=len).rstrip()
        pieces.append((Part.THINKING, certain))
        self.held = text[len(certain) :]
        self._after_tag &= not certain
        return False

    def _answer(self, pieces: Pieces) -> bool:
        certain = self.held
        if footer := self._footer():
            whole = certain.rstrip().removesuffix(footer)
            certain = min(whole, before_tag(footer, certain), key=len).rstrip()
        pieces.append((Part.ANSWER, certain))
        self.held = self.held[len(certain) :]
        return False

    def _pass_tag(self, rest: str, opened: Dialect | None) -> None:
        self.held, self._after_tag = rest, True
        self.part = Part.THINKING if opened else Part.BETWEEN
        self.dialect = opened or self.dialect
        self._has_reasoned |= bool(opened)
        self.tags_seen += 1


def before_tag(tag: str, text: str) -> str:
    """`text` without the ending that more text could turn into `tag`."""
    return text.removesuffix(
        next(tag[:n] for n in range(len(tag), -1, -1) if text.endswith(tag[:n]))
    )
