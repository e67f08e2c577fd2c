"""How an image appears among tokens, so that it is counted, matched and shifted as text is.

The encoder turns an image, or each of its tiles, into embeddings that take a cell each. In a list
of tokens they are a run of negative numbers: a head that says which embeddings, and then filler.
A run enters and leaves the cache whole.
"""

from collections.abc import Sequence

_FILLER = -1
_POSITION_BITS = 20


def run(key: int, cells: int, positions: int) -> list[int]:
    """Under M-RoPE a run takes fewer `positions` than `cells`."""
    return [~(key << _POSITION_BITS | positions), *[_FILLER] * (cells - 1)]


def is_head(token: int) -> bool:
    return token < _FILLER


def text_of(tokens: Sequence[int]) -> list[int]:
    return [token for token in tokens if token >= 0]


def position(tokens: Sequence[int], length: int) -> int:
    """The position that follows the first `length` tokens."""
    taken = [~token % 2**_POSITION_BITS for token in tokens[:length] if token < 0]
    return length - len(taken) + sum(taken)


def whole(tokens: Sequence[int], length: int) -> int:
    """The greatest length, up to this one, that cuts no run."""
    while length < len(tokens) and tokens[length] == _FILLER:
        length -= 1
    return length


def batch_end(tokens: Sequence[int], start: int, at_most: int) -> int:
    """A batch is either text or one run, however long that is."""
    if is_head(tokens[start]):
        return next((n for n in range(start + 1, len(tokens)) if tokens[n] != _FILLER), len(tokens))
    return next((n for n, token in enumerate(tokens[start:at_most], start) if token < 0), at_most)
