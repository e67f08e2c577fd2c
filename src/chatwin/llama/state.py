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
_STRIP = 16


class LayoutError(ChatwinError):
    def __init__(self) -> None:
        super().__init__(
            "chatwin does not know this llama.cpp's way of saving a window. Install chatwin again."
        )


@dataclass(frozen=True)
class Block:
    """Views into a state, so writing to them edits it. Cells are not in order of position."""

    positions: NDArray[np.int32]
    keys: list[Rows]
    values: list[Rows]  # none under latent attention, where the keys serve as both


def parse(state: State) -> list[Block]:
    return _Reader(state).blocks()


def lay_out_values(state: State, *, transposed: bool) -> None:
    """Edit `state` for another context. One without flash attention needs `transposed` values."""
    reader = _Reader(state)
    layers = [layer for block in reader.blocks() for layer in block.values]
    _require(all(layer.dtype == F16 for layer in layers))
    if all(state[offset] == transposed for offset in reader.flag_offsets):
        return
    state[reader.flag_offsets] = transposed
    for offset, layer in zip(reader.value_offsets, layers, strict=True):
        width = layer.shape[1]
        # Either layout's header takes 12 bytes, so nothing else moves.
        if transposed:
            struct.pack_into("<iII", state.data, offset, 1, F16.itemsize, width)
        else:
            struct.pack_into("<iQ", state.data, offset, 1, width * F16.itemsize)
        _transpose(layer if transposed else layer.T)


def _transpose(matrix: Rows) -> None:
    """In strips, which stay in the processor's cache."""
    old, new = matrix.copy(), matrix.reshape(matrix.shape[::-1])
    for row in range(0, len(old), _STRIP):
        new[:, row : row + _STRIP] = old[row : row + _STRIP].T


def floats(rows: Rows) -> NDArray[np.float32]:
    if rows.dtype == Q8_0:
        rows = rows["scale"][..., None].astype(np.float32) * rows["steps"]
    return rows.astype(np.float32).reshape(len(rows), -1)


def magnitudes(rows: Rows) -> NDArray[np.float16]:
    """The f16 numbers to multiply in order to scale `rows`."""
    return rows["scale"] if rows.dtype == Q8_0 else rows


class _Reader:
    def __init__(self, state: State) -> None:
        self._state, self._offset = state, 0
        self.flag_offsets: list[int] = []  # of each block's "values are transposed"
        self.value_offsets: list[int] = []  # of the header of each layer's values

    def blocks(self) -> list[Block]:
        self._expect("<Ii", _MAGIC, 0)
        blocks = [self._block()]
        while self._offset < len(self._state):
            blocks.append(self._block())
        return blocks

    def _block(self) -> Block:
        self._expect("<I", 1)  # streams
        (count,) = self._numbers("<I")
        cells = self._array(_CELL, count)
        if not count:
            return Block(cells["position"], [], [])
        _require(bool(np.all((cells["sequences"] == 1) & (cells["sequence"] == 0))))
        self.flag_offsets.append(self._offset)
        transposed, layers = self._numbers("<II8x")  # and the sizes of its Hadamard rotations
        _require(transposed in (0, 1))
        keys = [self._rows(count) for _ in range(layers)]
        values = []
        for _ in range(layers if self._offset < len(self._state) else 0):
            self.value_offsets.append(self._offset)
            values.append(self._columns(count) if transposed else self._rows(count))
        return Block(cells["position"], keys, values)

    def _expect(self, layout: str, *numbers: int) -> None:
        _require(self._numbers(layout) == numbers)

    def _rows(self, count: int) -> Rows:
        kind, size = self._numbers("<iQ")
        _require(kind in _TYPES and size % _TYPES[kind].itemsize == 0)
        width = size // _TYPES[kind].itemsize
        return self._array(_TYPES[kind], count * width).reshape(count, width)

    def _columns(self, count: int) -> Rows:
        """Without flash attention, values are stored one dimension after another."""
        self._expect("<iI", 1, F16.itemsize)
        (width,) = self._numbers("<I")
        return self._array(F16, width * count).reshape(width, count).T

    def _numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)).tobytes())

    def _array(self, kind: np.dtype[Any], count: int) -> NDArray[Any]:
        return self._take(count * kind.itemsize).view(kind)

    def _take(self, size: int) -> State:
        start, self._offset = self._offset, self._offset + size
        _require(self._offset <= len(self._state))
        return self._state[start : self._offset]


def _require(condition: bool) -> None:
    if not condition:
        raise LayoutError
