"""Tells a model's reasoning from its answer, wherever the stream is split.

    BETWEEN --opener--> THINKING --closer--> BETWEEN --anything else--> ANSWER

Text that may yet become a tag is held back. Once the answer has begun, tags are only text.
"""

from dataclasses import dataclass
from enum import Enum, auto


@dataclass(frozen=True)
class Dialect:
    opener: str
    closer: str
    answer: str = ""  # what stands between the closer and the answer


_THINK = Dialect("<think>", "</think>")
_HARMONY_TURN, _HARMONY_FINAL = "<|start|>assistant", "<|channel|>final<|message|>"
_HARMONY = Dialect("<|channel|>analysis<|message|>", "<|end|>", _HARMONY_TURN + _HARMONY_FINAL)
_DIALECTS = (
    _THINK,
    _HARMONY,
    Dialect("<|channel|>commentary<|message|>", "<|end|>"),
    Dialect("<|channel>thought", "<channel|>"),
    Dialect("[THINK]", "[/THINK]"),
    Dialect("<seed:think>", "</seed:think>"),
)
_CLOSERS = {dialect.opener: dialect.closer for dialect in _DIALECTS}
_SKIPPED = (_HARMONY_TURN, _HARMONY_FINAL, _THINK.closer)

TAGS = frozenset({*_CLOSERS, *_CLOSERS.values(), *_SKIPPED})


def dialect_of(template: str) -> Dialect:
    if _HARMONY_FINAL in template:
        return _HARMONY
    return next((dialect for dialect in _DIALECTS if dialect.opener in template), _THINK)


def opened_by(prompt: str) -> Dialect | None:
    """Some templates end the prompt inside the reasoning."""
    return next((d for d in _DIALECTS if prompt.rstrip().endswith(d.opener)), None)


class Part(Enum):
    BETWEEN = auto()
    THINKING = auto()
    ANSWER = auto()


class Splitter:
    def __init__(self, opened: Dialect | None = None) -> None:
        self.part = Part.THINKING if opened else Part.BETWEEN
        self.tags_seen = 0
        self._closer = opened.closer if opened else ""
        self._held = ""
        self._after_tag = opened is not None

    def feed(self, text: str) -> list[tuple[Part, str]]:
        self._held += text
        pieces: list[tuple[Part, str]] = []
        while self._held and self._step(pieces):
            pass
        return [piece for piece in pieces if piece[1]]

    def finish(self) -> list[tuple[Part, str]]:
        rest, self._held = self._held, ""
        if not rest.strip():
            return []
        if self.part is Part.THINKING:
            return [(Part.THINKING, rest.lstrip() if self._after_tag else rest)]
        return [(Part.ANSWER, rest.lstrip("\n") if self._after_tag else rest)]

    def _step(self, pieces: list[tuple[Part, str]]) -> bool:
        """Pass on what is certain. True if the part changed or a tag went, so look again."""
        if self.part is Part.BETWEEN:
            return self._between()
        if self.part is Part.THINKING:
            return self._thinking(pieces)
        pieces.append((Part.ANSWER, self._held))
        self._held = ""
        return False

    def _between(self) -> bool:
        text = self._held.lstrip()
        expected = (*_CLOSERS, *_SKIPPED)
        if tag := next((tag for tag in expected if text.startswith(tag)), None):
            self._closer = _CLOSERS.get(tag, "")
            self._pass_tag(text[len(tag) :], Part.THINKING if self._closer else Part.BETWEEN)
        elif any(tag.startswith(text) for tag in expected):
            return False
        else:
            self.part = Part.ANSWER
            self._held = self._held.lstrip("\n") if self._after_tag else self._held
        return True

    def _thinking(self, pieces: list[tuple[Part, str]]) -> bool:
        text = self._held.lstrip() if self._after_tag else self._held
        thought, closer, rest = text.partition(self._closer)
        if closer:
            pieces.append((Part.THINKING, thought.rstrip()))
            self._pass_tag(rest, Part.BETWEEN)
            return True
        doubtful = max(n for n in range(len(self._closer)) if text.endswith(self._closer[:n]))
        certain = text[: len(text) - doubtful].rstrip()
        pieces.append((Part.THINKING, certain))
        self._held = text[len(certain) :]
        self._after_tag &= not certain
        return False

    def _pass_tag(self, rest: str, part: Part) -> None:
        self._held, self.part, self._after_tag = rest, part, True
        self.tags_seen += 1
