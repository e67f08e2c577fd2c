"""A cache for text. One entry may be a word or a whole file, so the bound is on bytes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable

_OVERHEAD = 300  # bytes that an entry takes, however small


class SizedCache[Key: Hashable, Value]:
    """Evicts the least recently used entries, but never the newest."""

    def __init__(self, capacity: int, size_of: Callable[[Key, Value], int]) -> None:
        self._free, self._size_of = capacity, size_of
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()

    def get(self, key: Key, compute: Callable[[], Value]) -> Value:
        entry = self._entries.pop(key, None)
        if entry is None:
            value = compute()
            entry = value, _OVERHEAD + self._size_of(key, value)
            self._free -= entry[1]
            while self._free < 0 and self._entries:
                self._free += self._entries.popitem(last=False)[1][1]
        self._entries[key] = entry
        return entry[0]
