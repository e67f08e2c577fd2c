"""Comparing sequences at C speed."""

from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import ne
from typing import Any


def common_length(
    first: Sequence[Any], second: Sequence[Any], differ: Callable[[Any, Any], bool] = ne
) -> int:
    return next(compress(count(), map(differ, first, second)), min(len(first), len(second)))
