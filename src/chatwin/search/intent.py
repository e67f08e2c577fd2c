"""What a message asks for, by its meaning: a logistic regression on its embedding.

It catches wordings that `scope` has no words for, such as "Does the argument hold up?". Like the
embedder, it knows only English.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chatwin.search import scope
from chatwin.search.embedder import Embedder, Vectors

COEFFICIENTS = Path(__file__).with_name("intent.txt")


class Intent(NamedTuple):
    """Probabilities."""

    document: float = 0  # all of one
    chat: float = 0  # all of it
    lookup: float = 1  # a place in a document
    other: float = 0


def of(text: str, embedder: Embedder | None) -> Intent:
    text = text.replace("’", "'")
    if not (embedder and text.isascii() and scope.is_bare_request(text)):
        return Intent()
    return Intent(*probabilities(features(embedder, [text]), _coefficients())[0].tolist())


def features(embedder: Embedder, texts: Sequence[str]) -> Vectors:
    return np.pad(embedder.embed(texts), ((0, 0), (0, 1)), constant_values=1)


def probabilities(inputs: Vectors, coefficients: Vectors) -> Vectors:
    odds = np.exp(np.einsum("nd,dk->nk", inputs, coefficients))
    shares: Vectors = odds / odds.sum(axis=1, keepdims=True)
    return shares


@cache
def _coefficients() -> Vectors:
    return np.loadtxt(COEFFICIENTS, np.float32)
