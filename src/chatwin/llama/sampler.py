"""llama.cpp's sampler chain, in its usual order."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chatwin.llama.context import Context
from chatwin.llama.library import api
from chatwin.llama.lifetime import Owned, guarded

_RANDOM_SEED = 0xFFFFFFFF
_GROUPS = 1024
_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


@dataclass(frozen=True)
class Sampling:
    """Named as in a GGUF's `general.sampling`, with llama.cpp's defaults."""

    temp: float = 0.8
    top_k: int = 40
    top_p: float = 0.95
    min_p: float = 0.05
    penalty_repeat: float = 1.0
    penalty_last_n: int = 64
    penalty_freq: float = 0.0
    penalty_present: float = 0.0

    @classmethod
    def advised(cls, metadata: Mapping[str, Any]) -> Sampling:
        advice: dict[str, Any] = {}
        for field in fields(cls):
            value = metadata.get(f"general.sampling.{field.name}")
            if isinstance(value, int | float) and 0 <= value < 2**31:
                advice[field.name] = int(value) if field.type is int else round(value, 6)
        return cls(**advice)


class Sampler:
    def __init__(
        self, context: Context, sampling: Sampling, seed: int | None, history: Sequence[int]
    ) -> None:
        self._context = context
        self._chain = api.llama_sampler_chain_init(api.llama_sampler_chain_default_params())
        self._owned = Owned(self._chain, api.llama_sampler_free)
        vocab_size = context.model.vocab_size
        recent = min(sampling.penalty_last_n, context.size)
        suppressed = context.model.suppressed
        repeat = sampling.penalty_repeat or 1
        flat = sampling.penalty_freq, sampling.penalty_present
        penalizes = repeat != 1 or any(flat)

        # Only the likeliest few can be drawn, or as many more as the chain may mark down.
        top_k = 1 if sampling.temp == 0 else sampling.top_k
        self._contenders = top_k + len(suppressed) + (recent if penalizes else 0)
        if not top_k or repeat < 1 or min(flat) < 0:
            self._contenders = vocab_size

        if suppressed:
            biases = (api.llama_logit_bias * len(suppressed))(*((t, -math.inf) for t in suppressed))
            self._add(api.llama_sampler_init_logit_bias(vocab_size, len(biases), biases))
        if penalizes:
            self._add(api.llama_sampler_init_penalties(vocab_size, recent, repeat, *flat))
            for token in history[-recent:]:
                self.accept(token)
        if sampling.temp == 0:
            self._add(api.llama_sampler_init_greedy())
            return
        self._add(api.llama_sampler_init_top_k(sampling.top_k))
        self._add(api.llama_sampler_init_top_p(sampling.top_p, 1))
        self._add(api.llama_sampler_init_min_p(sampling.min_p, 1))
        self._add(api.llama_sampler_init_temp(sampling.temp))
        self._add(
            api.llama_sampler_init_dist(_RANDOM_SEED if seed is None else seed % _RANDOM_SEED)
        )

    @guarded
    def sample(self, row: int = -1, allowed: NDArray[np.bool_] | None = None) -> int:
        """Draw from a row of the last decode. The penalties count the token as generated."""
        logits = self._context.logits_in_place(row)
        if allowed is None:
            shortlist = _likeliest(logits, self._contenders)
        else:
            shortlist = np.flatnonzero(allowed)
            shortlist = shortlist[_likeliest(logits[shortlist], self._contenders)]
        candidates = np.zeros(len(shortlist), _CANDIDATE)
        candidates["id"], candidates["logit"] = shortlist, logits[shortlist]
        pointer = candidates.ctypes.data_as(api.llama_token_data_p)
        array = api.llama_token_data_array(pointer, len(candidates), -1, False)
        api.llama_sampler_apply(self._chain, ctypes.byref(array))
        token: int = array.data[array.selected].id
        self.accept(token)
        return token

    def accept(self, token: int) -> None:
        """Count a token that was not drawn, for the penalties."""
        api.llama_sampler_accept(self._chain, token)

    def _add(self, member: object) -> None:
        api.llama_sampler_chain_add(self._chain, member)


def _likeliest(logits: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """The `count` likeliest tokens and a few more, in two passes and with no sorting of them all.

    If that many groups have a logit of at least some height, then so have that many tokens.
    """
    if not count < _GROUPS < len(logits):
        return np.arange(len(logits))
    peaks = logits[: len(logits) // _GROUPS * _GROUPS].reshape(-1, _GROUPS).max(axis=0)
    return np.flatnonzero(~(logits < np.partition(peaks, -count)[-count]))  # never none, if NaN
