"""A model's weights and vocabulary."""

import ctypes
import os
import re
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from chatwin.errors import Cancelled, never
from chatwin.llama.library import api, backends, failure, forget_errors, unguarded, with_callbacks
from chatwin.llama.lifetime import Owned, guarded
from chatwin.llama.placement import LOCAL, Placement

_REPACKED = re.compile(r"(CPU_REPACK|CPU_KLEIDIAI|AMX) model buffer")


class Special(NamedTuple):
    """A token that llama.cpp matches by its spelling instead of building it from parts."""

    token: int
    is_control: bool
    strips_left: bool
    strips_right: bool


class Model:
    @guarded
    def __init__(
        self,
        path: Path,
        *,
        repack: bool = True,
        gpu_layers: int = 0,
        placement: Placement = LOCAL,
        vocab_only: bool = False,
        cancelled: Callable[[], bool] = never,
    ) -> None:
        """`repack`: copy the weights into the layout of this CPU's kernels, where it has one."""
        params = api.llama_model_default_params()
        params.n_gpu_layers, params.devices = gpu_layers, placement.devices
        params.vocab_only = vocab_only
        params.use_extra_bufts = repack
        params.progress_callback = api.llama_progress_callback(lambda *_: not cancelled())
        load = partial(with_callbacks, api.llama_model_load_from_file, os.fsencode(path), params)
        with backends(blas=False) as log:
            self.handle = placement.call(None, load)
        if not self.handle and cancelled():
            forget_errors()
            raise Cancelled
        if not self.handle:
            raise failure(
                f"Cannot load {path}",
                "If the file is truncated, download it again.",
                if_out_of_memory=placement.too_small if gpu_layers else "Use a smaller model.",
            )
        self._owned = Owned(self.handle, partial(placement.free, api.llama_model_free))

        self.placement = placement
        self.gpu_layers, self.is_repacked = gpu_layers, any(map(_REPACKED.search, log))
        self.size: int = api.llama_model_size(self.handle)  # bytes
        self.layers: int = api.llama_model_n_layer(self.handle)
        self.is_recurrent = bool(
            api.llama_model_is_recurrent(self.handle) or api.llama_model_is_hybrid(self.handle)
        )
        self.attention_span: int = api.llama_model_n_swa(self.handle)  # 0: sees everything
        self.writes_text = bool(
            api.llama_model_has_decoder(self.handle)
            and not api.llama_model_has_encoder(self.handle)
            and not api.llama_model_is_diffusion(self.handle)
        )
        self._vocab = api.llama_model_get_vocab(self.handle)
        self.vocab_size: int = api.llama_vocab_n_tokens(self._vocab)
        self.bos: int = api.llama_vocab_bos(self._vocab)  # -1: there is none
        self.eos: int = api.llama_vocab_eos(self._vocab)
        self.wants_bos = self.bos >= 0 and bool(api.llama_vocab_get_add_bos(self._vocab))

    def tokenize(self, text: str) -> list[int]:
        """Never gives a control token, but does match user-defined ones."""
        data = text.encode()
        tokens = (api.llama_token * (3 * len(data) + 8))()  # SPM spells a space in three bytes
        count = api.llama_tokenize(self._vocab, data, len(data), tokens, len(tokens), False, False)
        return list(tokens[:count])

    def piece(self, token: int) -> bytes:
        size = -api.llama_token_to_piece(self._vocab, token, None, 0, 0, True)
        buffer = ctypes.create_string_buffer(size)
        api.llama_token_to_piece(self._vocab, token, buffer, size, 0, True)
        return buffer.raw

    def ends_turn(self, token: int) -> bool:
        return bool(api.llama_vocab_is_eog(self._vocab, token))

    @cached_property
    @guarded
    def specials(self) -> dict[str, Special]:
        control = api.LLAMA_TOKEN_ATTR_CONTROL | api.LLAMA_TOKEN_ATTR_UNKNOWN
        special = control | api.LLAMA_TOKEN_ATTR_USER_DEFINED
        return {
            self.piece(token).decode(errors="replace"): Special(
                token,
                bool(attributes & control),
                bool(attributes & api.LLAMA_TOKEN_ATTR_LSTRIP),
                bool(attributes & api.LLAMA_TOKEN_ATTR_RSTRIP),
            )
            for token in range(self.vocab_size)
            if (attributes := unguarded.llama_vocab_get_attr(self._vocab, token)) & special
        }

    @cached_property
    def suppressed(self) -> list[int]:
        """Tokens that the publisher says must never be sampled."""
        count = ctypes.c_int32()
        tokens = api.llama_vocab_get_suppress_tokens(self._vocab, ctypes.byref(count))
        return list(tokens[: count.value]) if count.value else []
