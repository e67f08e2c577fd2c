"""llama.cpp's sampler chain, in its usual order."""

import math
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from chatwin.llama.context import Context
from chatwin.llama.library import api

_RANDOM_SEED = 0xFFFFFFFF


@dataclass(frozen=True)
class Sampling:
    """Named as in a GGUF's `general.sampling`, with llama.cpp's defaults."""

    temp: float = 0.8
    top_k: int = 40
    top_p: float = 0.95
    min_p: float = 0.05
    penalty_repeat: float = 1.0
    penalty_last_n: int = 64

    @classmethod
    def advised(cls, metadata: Mapping[str, Any]) -> "Sampling":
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
        weakref.finalize(self, api.llama_sampler_free, self._chain).atexit = False
        vocab_size = context.model.vocab_size
        recent = min(sampling.penalty_last_n, context.size)

        if suppressed := context.model.suppressed:
            biases = (api.llama_logit_bias * len(suppressed))(*((t, -math.inf) for t in suppressed))
            self._add(api.llama_sampler_init_logit_bias(vocab_size, len(biases), biases))
        if sampling.penalty_repeat not in (0, 1):
            penalty = sampling.penalty_repeat
            self._add(api.llama_sampler_init_penalties(vocab_size, recent, penalty, 0, 0))
            for token in history[-recent:]:
                api.llama_sampler_accept(self._chain, token)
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

    def sample(self, row: int = -1) -> int:
        """Draw from a row of the last decode. The token counts as said."""
        return int(api.llama_sampler_sample(self._chain, self._context.handle, row))

    def _add(self, member: object) -> None:
        api.llama_sampler_chain_add(self._chain, member)
