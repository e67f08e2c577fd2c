"""Scores numbered texts by how near they are in meaning to a query. Any may lack a vector yet."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chatwin.search.embedder import DIMENSIONS, Vectors

_SAMPLE = 64
_FROM_PREVIOUS = 0.3  # an answer often leaves its subject to the question before it

Numbers = NDArray[np.intp]


class VectorStore:
    def __init__(self) -> None:
        self._count = 0
        self._has = np.zeros(0, bool)
        self._vectors = np.zeros((0, DIMENSIONS), np.float16)
        self._signs = np.zeros((0, DIMENSIONS // 64), np.uint64)

    @property
    def has(self) -> NDArray[np.bool]:
        return self._has[: self._count]

    def resize(self, count: int) -> None:
        if count > len(self._has):
            held = np.flatnonzero(self.has)
            self._has, self._vectors, self._signs = (
                _grown(array, held, 2 * count) for array in (self._has, self._vectors, self._signs)
            )
        self._has[count : self._count] = False
        self._count = count

    def put(self, number: int, vector: Vectors) -> None:
        self._vectors[number], self._signs[number], self._has[number] = vector, _signs(vector), True

    def get(self, number: int) -> Vectors:
        return np.array(self._vectors[number], np.float32)

    def nearest(self, query: Vectors, among: NDArray[np.bool], count: int) -> Numbers:
        """Roughly, by the signs that agree. That reads a sixteenth of the memory."""
        differing = np.bitwise_count(self._signs[: self._count] ^ _signs(query))
        agreeing = DIMENSIONS - np.einsum("nd->n", differing, dtype=np.int32)
        return best(agreeing * (self.has & among), count)

    def scores(self, query: Vectors, numbers: Numbers) -> Vectors:
        """Cosine similarity above the usual one, which is high in a language the model lacks."""
        held = np.flatnonzero(self.has)
        sample = held[:: len(held) // _SAMPLE + 1]
        usual = self._cosines(query, sample).sum() / (len(sample) + 4)  # of a few, most may match

        def above_usual(numbers: Numbers) -> Vectors:
            is_known = self.has[numbers] & (numbers >= 0)
            return np.where(is_known, self._cosines(query, numbers) - usual, 0)

        scores = above_usual(numbers)
        scores += _FROM_PREVIOUS * np.maximum(above_usual(numbers - 1), 0)
        return scores

    def _cosines(self, query: Vectors, numbers: Numbers) -> Vectors:
        # Unlike @, einsum wakes no BLAS threads, which would go on spinning against llama.cpp's.
        cosines: Vectors = np.einsum("nd,d->n", self._vectors[numbers].astype(np.float32), query)
        return cosines


def best(scores: NDArray[np.number], count: int) -> Numbers:
    """The numbers of the highest positive scores, in order. Of equals, the later comes first."""
    numbers = np.flatnonzero(scores > 0)
    if len(numbers) > count:
        numbers = numbers[scores[numbers] >= np.partition(scores[numbers], -count)[-count]]
    return numbers[np.argsort(scores[numbers], kind="stable")[::-1][:count]]


def _signs(vector: Vectors) -> NDArray[np.uint64]:
    return np.packbits(vector > 0).view(np.uint64)


def _grown(array: NDArray[Any], held: Numbers, length: int) -> NDArray[Any]:
    """Zeros take no memory until they are written to, so only the rows in use are copied."""
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[held] = array[held]
    return larger
