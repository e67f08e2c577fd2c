"""Cuts files into labelled parts, each of which a model can take in at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from chatwin.chat.messages import File

Count = Callable[[str], int]

# Where to cut, best first: after a page, a paragraph, a line, a sentence or a word.
_BOUNDARIES = ("\f", "\n\n", "\n", ". ", "。", " ")
_CHARACTERS_A_TOKEN = 4.0  # a first guess
_GAP = "\n\n"
GAP_TOKENS = 2


@dataclass(frozen=True)
class Part:
    label: str
    text: str  # opens with the label
    tokens: int


def cut(file: File, limit: int, count: Count, lines: Sequence[int] = ()) -> Iterator[Part]:
    """All of `file`, in parts of at most `limit` tokens. `lines` renumbers its lines."""
    text, name = file.text, file.name
    while count(name) > limit // 4:
        name = name[len(name) // 4 + 1 :]
    unit, separator = ("page", "\f") if "\f" in text else ("line", "\n")
    numbers = lines if lines and unit == "line" else range(1, len(text) + 2)
    start = passed = 0
    reach = int(limit * _CHARACTERS_A_TOKEN)
    while start < len(text):
        piece = text[start : _boundary(text, start, reach)]
        first, last = numbers[passed], numbers[passed + piece.count(separator, 0, -1)]
        label = f"{name}, {unit} {first}" if first == last else f"{name}, {unit}s {first}-{last}"
        shown = f"{label}:\n" + piece.replace("\f", "\n").rstrip()
        tokens = count(shown)
        # Aim a little short, so that most parts are tokenized only once.
        reach = max(1, int(0.95 * len(piece) * limit / tokens))
        if tokens <= limit or len(piece) == 1:
            yield Part(label, shown, tokens)
            start, passed = start + len(piece), passed + piece.count(separator)


def packed(parts: Iterable[Part], limit: int) -> Iterator[Part]:
    """Neighbours joined, as far as `limit` allows."""
    run: list[Part] = []
    tokens = 0
    for part in parts:
        if run and tokens + part.tokens > limit:
            yield joined(run)
            run, tokens = [], 0
        run.append(part)
        tokens += part.tokens + GAP_TOKENS
    if run:
        yield joined(run)


def joined(parts: Sequence[Part]) -> Part:
    first = parts[0].label
    last = parts[-1].label.removeprefix(first.rpartition(", ")[0] + ", ")  # if in the same file
    label = f"{first} to {last}" if parts[1:] else first
    tokens = sum(part.tokens + GAP_TOKENS for part in parts) - GAP_TOKENS
    return Part(label, _GAP.join(part.text for part in parts), tokens)


def clipped(text: str, limit: int, count: Count) -> str:
    """As much of the start of `text` as `limit` allows."""
    while text and (tokens := count(text)) > limit:
        text = text[: len(text) * max(0, limit) // tokens]
    return text


def _boundary(text: str, start: int, reach: int) -> int:
    """The best place to cut in the last quarter of `reach`."""
    if (end := start + reach) >= len(text):
        return len(text)
    for mark in _BOUNDARIES:
        if (found := text.rfind(mark, end - reach // 4, end)) >= 0:
            return found + len(mark)
    return end
