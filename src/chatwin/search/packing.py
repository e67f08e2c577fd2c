"""From ranked chunks to the passages that fit a budget of tokens."""

from collections.abc import Callable, Iterable

from chatwin.chat.messages import Passage
from chatwin.search import chunks, wording
from chatwin.search.chunks import Chunk

Size = Callable[[str], int]

_MOST_MISFITS = 3  # to keep trying would fill the budget with poor scraps


def pack(ranked: Iterable[Chunk], query: str, budget: int, size: Size) -> tuple[Passage, ...]:
    """The best that fit, in reading order, with neighbours joined and no text twice."""
    chosen: dict[str, Chunk] = {}
    misfits = 0
    for chunk in ranked:
        if not chosen:
            chunk = _shortened(chunk, query, budget, size)
        if chunk.text in chosen:
            continue
        if (cost := size(chunk.text) + 1) <= budget:
            chosen[chunk.text], budget = chunk, budget - cost
        elif (misfits := misfits + 1) == _MOST_MISFITS:
            break
    return tuple(map(_passage, _joined(sorted(chosen.values(), key=_place))))


def _shortened(chunk: Chunk, query: str, budget: int, size: Size) -> Chunk:
    """In a small window, the part of it that has the most keywords."""
    words = set(wording.keywords(query))
    while size(text := chunk.text) >= budget and len(text) > 50:
        start, end = max(
            chunks.spans(text, len(text.encode()) * 3 // 4),
            key=lambda span: len(words.intersection(wording.keywords(text[slice(*span)]))),
        )
        line = chunk.line + text.count("\n", 0, start)
        chunk = chunk._replace(start=chunk.start + start, end=chunk.start + end, line=line)
    return chunk


def _place(chunk: Chunk) -> tuple[int, int, str, int]:
    source = chunk.source
    return source.exchange, source.message, source.name, chunk.start


def _joined(ordered: list[Chunk]) -> list[Chunk]:
    joined: list[Chunk] = []
    for chunk in ordered:
        last = joined[-1] if joined else None
        if last and last.source is chunk.source and _touch(last, chunk):
            joined[-1] = last._replace(end=chunk.end)
        else:
            joined.append(chunk)
    return joined


def _touch(first: Chunk, second: Chunk) -> bool:
    gap = first.source.text[first.end : min(second.start, first.end + 8)]
    return first.page == second.page and len(gap) < 8 and not gap.strip()


def _passage(chunk: Chunk) -> Passage:
    text, file = chunk.text, chunk.source.file
    if not file:
        return Passage(text, exchange=chunk.source.exchange + 1)
    if chunk.page:
        return Passage(text, file=file.name, page=chunk.page)
    return Passage(text, file=file.name, first_line=chunk.line, last_line=chunk.last_line)
