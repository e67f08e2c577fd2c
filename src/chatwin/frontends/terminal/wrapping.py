"""Wraps input at words. prompt_toolkit wraps at any cell, so a row is padded to its end on screen.

The text is untouched, and the cursor steps over the padding.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache

from prompt_toolkit.formatted_text import StyleAndTextTuples, fragment_list_to_text
from prompt_toolkit.layout.processors import Processor, Transformation, TransformationInput
from prompt_toolkit.layout.screen import Char
from prompt_toolkit.utils import get_cwidth

_LONGEST = 5000  # characters; a longer line is pasted, and would slow the echo of every key
_WORD = re.compile("[^ ]* ")
_AS_DRAWN = str.maketrans(Char.display_mappings)  # a tab is drawn as ^I


class WordWrap(Processor):
    def __init__(self, margin: Callable[[], int]) -> None:
        """`margin` gives the cells that the prompt takes of each row."""
        self._margin = margin

    def apply_transformation(self, transformation_input: TransformationInput) -> Transformation:
        fragments, room = transformation_input.fragments, transformation_input.width
        line = fragment_list_to_text(fragments)
        pads = dict(padding(line, room - self._margin())) if len(line) <= _LONGEST else {}
        if not pads:
            return Transformation(fragments)

        def to_display(position: int) -> int:
            return position + sum(cells for offset, cells in pads.items() if offset <= position)

        # Only a mouse maps the other way, and the editor takes none.
        return Transformation(_padded(fragments, pads), source_to_display=to_display)


def _padded(fragments: StyleAndTextTuples, pads: dict[int, int]) -> StyleAndTextTuples:
    padded: StyleAndTextTuples = []
    offsets, start = list(pads), 0
    for style, text, *_ in fragments:
        end, done = start + len(text), 0
        for offset in offsets[bisect_left(offsets, start) : bisect_left(offsets, end)]:
            padded += [(style, text[done : offset - start]), ("", " " * pads[offset])]
            done = offset - start
        padded.append((style, text[done:]))
        start = end
    return padded


def padding(line: str, room: int) -> Iterator[tuple[int, int]]:
    """Each offset that must start a row early, and the cells that are left of the row before."""
    column = 0
    for offset, cells in _unbreakable(line, room):
        if column + cells > room:
            if column < room:
                yield offset, room - column
            column = 0
        column += cells


def _unbreakable(line: str, room: int) -> Iterator[tuple[int, int]]:
    """A word with the space or cursor after it; or the characters of one wider than a row."""
    for word in _WORD.finditer(f"{line} "):
        if (cells := _cells(word[0])) <= room:
            yield word.start(), cells
        else:
            yield from enumerate(map(_cells, word[0]), word.start())


@lru_cache(maxsize=_LONGEST)
def _cells(text: str) -> int:
    return get_cwidth(text.translate(_AS_DRAWN))
