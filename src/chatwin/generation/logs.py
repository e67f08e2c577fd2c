"""Folds a log, most of whose lines repeat others but for their numbers and names.

A line's *shape* is what remains without its *values*, the words that hold a digit. Every line of
a rare shape is kept. A line of a common shape is kept only if it shows something new: two words
side by side for the first time, a status of 500 after thousands of 200s, or a duration with more
digits than any before.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise

from chatwin.errors import Cancelled

_VALUE = re.compile(r"(?<![\w.:-])((?=[\w.:-]*\d)[\w.:-]+)")
_COMMON = 20  # lines of one shape
_FEW_VALUES = 16  # a field with more is a time, an id or a measure
_FIELD_NAME = 8  # characters before a value
_LEAST_GAIN = 4  # a text that folds less than this is no log

_Field = tuple[int, str]


def folded(text: str, cancelled: Callable[[], bool]) -> dict[int, str] | None:
    """The lines to read, by their numbers from 1. None if the text is not that repetitive."""
    lines = text.removesuffix("\n").split("\n")
    shapes = defaultdict[str, list[int]](list)
    # These two give the first line on which a field has each value, and each length of value.
    values = defaultdict[_Field, dict[str, int]](dict)
    lengths: dict[tuple[_Field, int], int] = {}
    for number, line in enumerate(lines, 1):
        if number % 1000 == 0 and cancelled():
            raise Cancelled
        pieces = _VALUE.split(line)
        shapes["0".join(pieces[::2])].append(number)
        for place in range(1, len(pieces), 2):
            field, value = (place, pieces[place - 1][-_FIELD_NAME:]), pieces[place]
            lengths.setdefault((field, len(value)), number)
            if len(values[field]) <= _FEW_VALUES:
                values[field].setdefault(value, number)

    kept = {len(lines), *lengths.values()}
    kept.update(*(seen.values() for seen in values.values() if len(seen) <= _FEW_VALUES))
    known: set[tuple[str, str]] = set()
    for shape, numbers in shapes.items():
        if len(numbers) < _COMMON:
            kept.update(numbers)
        elif new := {*pairwise(["", *re.findall(r"[^\W0]+", shape)])} - known:
            known |= new
            kept.add(numbers[0])
            lines[numbers[0] - 1] += f" [{len(numbers):,} lines like this]"
    if sum(len(lines[number - 1]) for number in kept) * _LEAST_GAIN > len(text):
        return None
    return {number: lines[number - 1] for number in sorted(kept)}
