"""A llama.cpp context with one sequence. It has no lock: give it one owner."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chatwin.advice import Advice
from chatwin.errors import Cancelled, ChatwinError, never
from chatwin.llama.library import (
    api,
    backends,
    failure,
    forget_errors,
    return_freed_memory,
    with_callbacks,
)
from chatwin.llama.lifetime import Owned, guarded
from chatwin.llama.model import Model

MAX_OUTPUTS = 64  # rows of logits in one decode; asking for more aborts the process
_ABORTED = 2
_CACHE_TYPES = {"f16": api.GGML_TYPE_F16, "q8_0": api.GGML_TYPE_Q8_0}
_NO_CALLBACK = api.ggml_abort_callback()
_cancelled: ContextVar[Callable[[], bool]] = ContextVar("cancelled", default=never)

type State = NDArray[np.uint8]


def attended(cells: int) -> int:
    """llama.cpp rounds a context's size up to this, and so the cells that attention spans."""
    return -(-cells // 256) * 256


def stopped_by(cancelled: Callable[[], bool]) -> AbstractContextManager[object]:
    """For probes: once `cancelled`, this thread's next decode in any context raises `Cancelled`."""
    return _cancelled.set(cancelled)


def context_params(cells: int, batch: int, flash: bool | None, cache_type: str) -> Any:
    """llama.cpp's defaults, with all that decides how much memory a context takes."""
    params = api.llama_context_default_params()
    params.n_ctx = cells
    params.n_batch = params.n_ubatch = batch
    params.n_outputs_max = min(batch, MAX_OUTPUTS)
    params.flash_attn_type = api.LLAMA_FLASH_ATTN_TYPE_AUTO if flash is None else int(flash)
    # llama.cpp can quantise values only under flash attention.
    params.type_k = _CACHE_TYPES[cache_type]
    params.type_v = _CACHE_TYPES["f16" if flash is False else cache_type]
    return params


class Context:
    @guarded
    def __init__(
        self,
        model: Model,
        *,
        size: int,
        threads: int,
        batch: int,
        flash: bool | None,
        blas: bool = False,
        cache_type: str = "f16",
        full_swa: bool = True,
        cells: int | None = None,
        on_node: Callable[[int, bool, object], bool] | None = None,
    ) -> None:
        """`flash` is None for wherever the back end supports it. `cells` allocates fewer than
        `size`, for a context that will `become` a larger one. `on_node` is ggml's `cb_eval`.
        """
        params = context_params(min(size, cells or size), batch, flash, cache_type)
        params.n_threads = params.n_threads_batch = threads
        params.swa_full = full_swa
        params.op_offload = model.gpu_layers != 0
        if on_node:
            params.cb_eval = self._on_node = api.ggml_backend_sched_eval_callback(on_node)
        self.model, self.cache_type, self.flash = model, cache_type, flash is not False
        self.size = size  # llama.cpp rounds its own up
        self._params, self._blas = params, blas
        self._open()
        self.batch = self._widest

    def _open(self) -> None:
        model = self.model
        with backends(blas=self._blas):
            create = partial(with_callbacks, api.llama_init_from_model, model.handle, self._params)
            self.handle = model.placement.call(None, create)
        if not self.handle:
            raise failure(
                f"Cannot make a window of {self.size:,} tokens",
                self._smaller(),
                if_out_of_memory=model.placement.too_small if model.gpu_layers else "",
            )
        self._owned = Owned(self.handle, partial(model.placement.free, _free), needs=model)

        self._abort: object = None  # must live as long as llama.cpp may call it
        self._widest: int = api.llama_n_batch(self.handle)
        self._memory = api.llama_get_memory(self.handle)
        # Recurrent memory accepts a shift and forgets nothing.
        self.offers_shift = not model.is_recurrent and bool(
            api.llama_memory_can_shift(self._memory)
        )

    def become(self, other: Context) -> None:
        """Free this context and stand for `other`, so that samplers and caches follow."""
        vars(self).update(vars(other))

    @guarded
    def widen(self, batch: int) -> None:
        """Let `run` take a batch of this size. That may take a new context, and lose the logits."""
        if batch <= self._widest:
            return
        wider = copy(self)
        wider._params = type(self._params).from_buffer_copy(self._params)
        wider._params.n_batch = wider._params.n_ubatch = batch
        wider._open()
        if self.positions() and not wider.load(self.save()):
            raise self.failure()
        self.become(wider)

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call a function of this context that reaches the layers, wherever they are."""
        return self.model.placement.call(self.handle, partial(function, self.handle, *arguments))

    def decode(
        self,
        tokens: Sequence[int],
        *,
        position: int | None = None,
        all_logits: bool = False,
        abort: Callable[[], bool] | None = None,
    ) -> bool:
        """Append one batch, at the position after the last unless `position` is given."""
        array = (api.llama_token * len(tokens))(*tokens)
        batch = api.llama_batch_get_one(array, len(tokens))
        if position is not None:
            batch.pos = (api.llama_pos * len(tokens))(*range(position, position + len(tokens)))
        if all_logits:
            batch.logits = (ctypes.c_int8 * len(tokens))(*[1] * len(tokens))
        return self.run(lambda handle: api.llama_decode(handle, batch), abort)

    def run(self, decode: Callable[[int], int], abort: Callable[[], bool] | None) -> bool:
        """Decode with a function of the handle. False if `abort`, polled at each node, ended it."""
        if _cancelled.get()():
            raise Cancelled
        if abort or self._abort:
            self._abort = abort and api.ggml_abort_callback(lambda _: abort())
            api.llama_set_abort_callback(self.handle, self._abort or _NO_CALLBACK, None)
        status = self.call(partial(with_callbacks, _decode) if abort else _decode, decode)
        if status == _ABORTED:
            forget_errors()
        if status not in (0, _ABORTED):
            raise self.failure(status)
        return bool(status == 0)

    @guarded
    def logits(self, row: int = -1) -> NDArray[np.float32]:
        return self.logits_in_place(row).copy()

    def logits_in_place(self, row: int) -> NDArray[np.float32]:
        """These last only until the next decode."""
        pointer = self.call(api.llama_get_logits_ith, row)
        return np.ctypeslib.as_array(pointer, (self.model.vocab_size,))

    def positions(self) -> range:
        first = api.llama_memory_seq_pos_min(self._memory, 0)
        return range(max(first, 0), api.llama_memory_seq_pos_max(self._memory, 0) + 1)

    def remove(self, start: int, stop: int = -1) -> bool:
        """False if the memory cannot forget just these positions, and is unchanged."""
        return bool(api.llama_memory_seq_rm(self._memory, 0, start, stop))

    def shift(self, start: int, by: int) -> None:
        """Move positions now. RoPE is applied to the keys only in the next decode."""
        api.llama_memory_seq_add(self._memory, 0, start, -1, by)

    def clear(self) -> None:
        api.llama_memory_clear(self._memory, False)

    def pack(self) -> None:
        """Move the cells in use to the front, as nothing in llama.cpp does. Logits are kept."""
        state = self.save()
        self.clear()
        if not self.load(state):
            raise self.failure()

    def failure(self, status: int = 0) -> ChatwinError:
        """For a decode that returned `status`, or a cache that would not load."""
        code = f" (code {status})" if status else ""
        return failure(f"The model failed to read the chat{code}", self._smaller())

    def _smaller(self) -> str:
        if self.size < 1024:  # half of that would leave little room to talk
            return "Try again."
        return Advice("If memory is short, try {ctx}.", ctx=self.size // 2)

    def save(self, *, partial: bool = False) -> State:
        """The sequence's state; if `partial`, only what `remove` cannot rewind."""
        flags = api.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY if partial else 0
        state = np.empty(self.call(api.llama_state_seq_get_size_ext, 0, flags), np.uint8)
        self.call(api.llama_state_seq_get_data_ext, _pointer(state), len(state), 0, flags)
        return state

    def load(self, state: State, *, partial: bool = False) -> bool:
        flags = api.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY if partial else 0
        read = self.call(api.llama_state_seq_set_data_ext, _pointer(state), len(state), 0, flags)
        return bool(read)


def _decode(handle: int, decode: Callable[[int], int]) -> int:
    status = decode(handle)
    api.llama_synchronize(handle)  # a GPU or a worker returns at once, and callers time this
    return status


def _pointer(state: State) -> object:
    return state.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))


def _free(handle: int) -> None:
    api.llama_free(handle)
    return_freed_memory()
