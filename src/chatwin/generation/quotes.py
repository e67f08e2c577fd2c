"""The lines of a text that bear on a request so plainly that it takes no model to find them."""

import re
from collections.abc import Sequence

from chatwin.generation.parts import Count, Part
from chatwin.search import scope

_LONG_LINE = 300  # characters; a longer line is prose, and is quoted by the sentence
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
_STEM = 5  # characters
_FAILURE = re.compile(
    r"\b(ERROR|FATAL|CRITICAL|PANIC|FAIL(ED)?)\b|\b(error|fatal|panic): |^[\w.]*(Error|Exception): "
)


def bearing_on(request: str, found: Sequence[Part], limit: int, count: Count) -> list[Part]:
    """The lines with every topic of `request`; or, if it has none, those that report a failure.

    There are none if they exceed `limit` tokens, since some of them would pass for all.
    """
    stems = [topic.removesuffix("s")[:_STEM] for topic in scope.topics(request)]
    patterns = [re.compile(rf"(?<![a-z]){re.escape(stem)}") for stem in stems]

    def bears(line: str) -> bool:
        if not patterns:
            return bool(_FAILURE.search(line))
        words = scope.folded(line)
        return all(pattern.search(words) for pattern in patterns)

    lines: list[str] = []
    for part in found:
        lines += filter(bears, _lines(part))
        if len(lines) > limit:
            return []
    text = "\n".join(["Quoted from the text:", *lines])
    return [Part("", text, tokens)] if lines and (tokens := count(text)) <= limit else []


def _lines(part: Part) -> list[str]:
    lines = part.text.split("\n")[1:]  # the first is the label
    return [
        piece
        for line in lines
        for piece in (_SENTENCE_END.split(line) if len(line) > _LONG_LINE else [line])
    ]
