"""Folds a log, most of whose lines repeat others but for their numbers.

A line's *shape* is what remains without its *values*, the words that hold a digit. Of a common
shape we keep the first line, with a count, and the last. We also keep each line in which a value
is new: a status of 500 after thousands of 200s, or a duration with more digits than any before.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from chatwin.errors import Cancelled

_VALUE = re.compile(r"(?<![\w.:-])(?=[\w.:-]*\d)[\w.:-]+")
_COMMON = 20  # lines of one shape; fewer are all kept
_FEW_VALUES = 8  # a field with more is a time, an id or a measure
_LEAST_GAIN = 4  # a text that folds less than this is no log


@dataclass
class _Shape:
    lines: list[int] = field(default_factory=list)
    # For each field, the first line with each of its values, and with each length of value.
    values: dict[int, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    lengths: dict[tuple[int, int], int] = field(default_factory=dict)

    def add(self, line: int, values: list[str]) -> None:
        self.lines.append(line)
        for place, value in enumerate(values):
            self.lengths.setdefault((place, len(value)), line)
            if len(seen := self.values[place]) <= _FEW_VALUES:
                seen.setdefault(value, line)

    def kept(self) -> set[int]:
        if len(self.lines) < _COMMON:
            return set(self.lines)
        few = (seen.values() for seen in self.values.values() if len(seen) <= _FEW_VALUES)
        return {self.lines[0], self.lines[-1]}.union(self.lengths.values(), *few)


def folded(text: str, cancelled: Callable[[], bool]) -> dict[int, str] | None:
    """The lines to read, by their numbers from 1. None if the text is not that repetitive."""
    lines, shapes = text.split("\n"), defaultdict[str, _Shape](_Shape)
    for number, line in enumerate(lines, 1):
        if number % 1000 == 0 and cancelled():
            raise Cancelled
        shapes[_VALUE.sub("0", line)].add(number, _VALUE.findall(line))
    kept: dict[int, str] = {}
    for shape in shapes.values():
        kept |= {number: lines[number - 1] for number in shape.kept()}
        if len(shape.lines) >= _COMMON and kept[shape.lines[0]].strip():
            kept[shape.lines[0]] += f" [{len(shape.lines):,} lines like this]"
    if sum(map(len, kept.values())) * _LEAST_GAIN > len(text):
        return None
    return dict(sorted(kept.items()))
