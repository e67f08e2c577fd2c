"""Compares token lists by what they spell, as sampled tokens need not be what text tokenizes to."""

from collections.abc import Callable
from itertools import accumulate

from chatwin.sequences import common_length

type Spelling = Callable[[int], bytes]


def align(held: list[int], target: list[int], spelling: Spelling) -> tuple[int, int]:
    """The lengths of the longest prefixes of the two lists that spell the same."""
    i = j = 0
    while True:
        same = common_length(held[i:], target[j:])
        i, j = i + same, j + same
        if not (rejoined := _rejoin(held, i, target, j, spelling)):
            return i, j
        i, j = rejoined


def _rejoin(
    held: list[int], i: int, target: list[int], j: int, spelling: Spelling
) -> tuple[int, int] | None:
    ours = theirs = b""
    while ours.startswith(theirs) or theirs.startswith(ours):
        if ours and ours == theirs:
            return i, j
        if len(ours) <= len(theirs) and i < len(held):
            ours, i = ours + spelling(held[i]), i + 1
        elif len(ours) > len(theirs) and j < len(target):
            theirs, j = theirs + spelling(target[j]), j + 1
        else:
            break
    return None


def evicted_span(
    held: list[int], before: list[int], after: list[int], spelling: Spelling
) -> range | None:
    """The run of `held`, a cache of `before`, whose removal makes it a cache of `after`."""
    have, old, new = (b"".join(map(spelling, tokens)) for tokens in (held, before, after))
    size = len(old) - len(new)
    index_at = {offset: i for i, offset in enumerate(accumulate(map(len, map(spelling, held))), 1)}
    index_at[0] = 0
    # Repeated text lets the cut lie anywhere in this range. The latest spares the system prompt.
    latest = min(common_length(old, new), common_length(have, old) - size)
    earliest = len(new) - common_length(old[::-1], new[::-1])
    for start in range(latest, earliest - 1, -1):
        if size > 0 and start in index_at and start + size in index_at:
            return range(index_at[start], index_at[start + size])
    return None
