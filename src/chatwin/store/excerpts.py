"""The few words around a match, cut from a text in which a search has marked its matches."""

import re
from itertools import islice

MARK = "\ufdd0"  # a noncharacter, which goes before and after each match
_BEFORE, _AFTER = 24, 48  # characters around the start of a match
_MOST_MATCHES = 100  # that are compared


def excerpt(marked: str) -> tuple[str, ...]:
    """One line, where the most different matches lie together: plain and matching text by turns."""
    matches = list(islice(re.finditer(f"{MARK}[^{MARK}]*{MARK}", marked), _MOST_MATCHES))
    if not matches:
        return ()

    def near(first: re.Match[str]) -> list[re.Match[str]]:
        return [match for match in matches if 0 <= match.start() - first.start() < _AFTER]

    shown = max(map(near, matches), key=lambda group: len({match[0].lower() for match in group}))
    start, end = shown[0].start(), shown[-1].end()
    before = marked[max(0, start - _BEFORE) : start].replace(MARK, "")
    after = marked[end : (stop := start + _AFTER)].replace(MARK, "")
    if start > _BEFORE:
        before = "…" + re.sub(r"^\S*\s+", "", before)
    if max(end, stop) < len(marked):
        after = re.sub(r"\s+\S*$", "", after) + "…"
    return tuple(" ".join((before + marked[start:end] + after).split()).split(MARK))
