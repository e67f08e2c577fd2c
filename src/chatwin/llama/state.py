"""The layout of a saved sequence, which llama.cpp does not promise to keep.

After a magic number and the sequence id comes one block for each attention cache: sliding-window
models have two. A block lists its cells, then every layer's keys, then every layer's values.
Anything else, such as recurrent state or M-RoPE's extra positions, raises `LayoutError`.
"""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chatwin.errors import ChatwinError
from chatwin.llama.context import State

Rows = NDArray[Any]  # one row for each cell, of F16 numbers or Q8_0 blocks

F16 = np.dtype("<f2")
Q8_0 = np.dtype([("scale", F16), ("steps", np.int8, 32)])
_TYPES: dict[int, np.dtype[Any]] = {1: F16, 8: Q8_0}  # by ggml's numbers
_CELL = np.dtype([("position", "<i4"), ("sequences", "<u4"), ("sequence", "<i4")])
_MAGIC = 0xAF143CD8


class LayoutError(ChatwinError):
    def __init__(self) -> None:
        super().__init__("llama.cpp saved its cache in a form that chatwin does not know.")


@dataclass(frozen=True)
class Block:
    """Views into a state, so writing to them edits it. Cells are not in order of position."""

    positions: NDArray[np.int32]
    keys: list[Rows]
    values: list[Rows]  # none under latent attention, where the keys serve as both


def parse(state: State) -> list[Block]:
    reader = _Reader(state)
    reader.expect("<Ii", _MAGIC, 0)
    blocks = [reader.block()]
    while reader.offset < len(state):
        blocks.append(reader.block())
    return blocks


def serialize(blocks: list[Block], *, transposed: bool) -> State:
    """The inverse of `parse`. A context without flash attention needs `transposed` values."""

    def rows(layer: Rows) -> list[bytes | Rows]:
        kind = next(number for number, kind in _TYPES.items() if kind == layer.dtype)
        return [struct.pack("<iQ", kind, layer[0].nbytes), layer]

    def columns(layer: Rows) -> list[bytes | Rows]:
        _require(layer.dtype == F16)
        return [struct.pack("<iII", 1, F16.itemsize, layer.shape[1]), layer.T]

    parts: list[bytes | Rows] = [struct.pack("<Ii", _MAGIC, 0)]
    for block in blocks:
        cells = np.zeros(len(block.positions), _CELL)
        cells["position"], cells["sequences"] = block.positions, 1
        parts += [struct.pack("<II", 1, len(cells)), cells]
        if len(cells):
            parts.append(struct.pack("<II", transposed, len(block.keys)))
        for layer in block.keys:
            parts += rows(layer)
        for layer in block.values:
            parts += columns(layer) if transposed else rows(layer)
    flat = (part if isinstance(part, bytes) else part.ravel() for part in parts)
    return np.concatenate([np.frombuffer(part, np.uint8) for part in flat])


def floats(rows: Rows) -> NDArray[np.float32]:
    if rows.dtype == Q8_0:
        rows = rows["scale"][..., None].astype(np.float32) * rows["steps"]
    return rows.astype(np.float32).reshape(len(rows), -1)


def magnitudes(rows: Rows) -> NDArray[np.float16]:
    """The f16 numbers to multiply in order to scale `rows`."""
    return rows["scale"] if rows.dtype == Q8_0 else rows


class _Reader:
    def __init__(self, state: State) -> None:
        self._state, self.offset = state, 0

    def block(self) -> Block:
        self.expect("<I", 1)  # streams
        (count,) = self._numbers("<I")
        cells = self._array(_CELL, count)
        if not count:
            return Block(cells["position"], [], [])
        _require(bool(np.all((cells["sequences"] == 1) & (cells["sequence"] == 0))))
        transposed, layers = self._numbers("<II")
        _require(transposed in (0, 1))
        keys = [self._rows(count) for _ in range(layers)]
        read = self._columns if transposed else self._rows
        values = [read(count) for _ in range(layers if self.offset < len(self._state) else 0)]
        return Block(cells["position"], keys, values)

    def expect(self, layout: str, *numbers: int) -> None:
        _require(self._numbers(layout) == numbers)

    def _rows(self, count: int) -> Rows:
        kind, size = self._numbers("<iQ")
        _require(kind in _TYPES and size % _TYPES[kind].itemsize == 0)
        width = size // _TYPES[kind].itemsize
        return self._array(_TYPES[kind], count * width).reshape(count, width)

    def _columns(self, count: int) -> Rows:
        """Without flash attention, values are stored one dimension after another."""
        self.expect("<iI", 1, F16.itemsize)
        (width,) = self._numbers("<I")
        return self._array(F16, width * count).reshape(width, count).T

    def _numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)).tobytes())

    def _array(self, kind: np.dtype[Any], count: int) -> NDArray[Any]:
        return self._take(count * kind.itemsize).view(kind)

    def _take(self, size: int) -> State:
        start, self.offset = self.offset, self.offset + size
        _require(self.offset <= len(self._state))
        return self._state[start : self.offset]


def _require(condition: bool) -> None:
    if not condition:
        raise LayoutError
