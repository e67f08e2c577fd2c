"""Asks llama.cpp what a context would take, without loading weights or allocating a cache.

Which layers have a sliding window, share their keys or keep recurrent state is written in
llama.cpp's code for each architecture, not in the file. Its C API gives the sizes only in its log.
"""

import ctypes
import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from chatwin.llama.context import MAX_OUTPUTS
from chatwin.llama.library import api

_MEMORY = re.compile(rb"^llama_(?:kv_cache|memory|dsv4)\w*: .*\bsize = +([\d.]+) MiB", re.M)
_SCRATCH = re.compile(rb"compute buffer size = +([\d.]+) MiB")
_logs: dict[int, bytearray] = {}  # by thread


def context_bytes(path: Path, size: int, batch: int, flash: bool, cache_type: str) -> list[int]:
    """With the smallest cache for sliding-window layers, then with a full one. Empty on failure."""
    params = api.llama_model_default_params()
    params.no_alloc, params.load_mode = True, api.LLAMA_LOAD_MODE_NONE
    params.n_gpu_layers, params.use_extra_bufts = 0, False
    with _captured_log() as log, ExitStack() as stack:
        if not (model := api.llama_model_load_from_file(os.fsencode(path), params)):
            return []
        stack.callback(api.llama_model_free, model)
        params = api.llama_context_default_params()
        params.n_ctx, params.n_batch, params.n_ubatch = size, batch, batch
        params.n_outputs_max = min(batch, MAX_OUTPUTS)
        params.flash_attn_type, params.op_offload = int(flash), False
        params.type_k = getattr(api, f"GGML_TYPE_{cache_type.upper()}")
        params.type_v = params.type_k if flash else api.GGML_TYPE_F16
        sizes = []
        for params.swa_full in (False, True):
            log.clear()
            if not (context := api.llama_init_from_model(model, params)):
                return []
            lines = b"\n".join(line for line in log.splitlines() if b"buffer" not in line)
            mebibytes = _MEMORY.findall(lines) + _SCRATCH.findall(log)
            sizes.append(round(sum(map(float, mebibytes)) * 2**20))
            api.llama_free(context)
        return sizes


@contextmanager
def _captured_log() -> Iterator[bytearray]:
    log = _logs[threading.get_ident()] = bytearray()
    try:
        yield log
    finally:
        del _logs[threading.get_ident()]


def _capture(level: int, text: bytes, data: object) -> None:
    if (log := _logs.get(threading.get_ident())) is None:
        _usual_callback(level, text, data)
    else:
        log += text


_usual_callback, _callback = api.llama_log_callback(), api.llama_log_callback(_capture)
api.llama_log_get(ctypes.byref(_usual_callback), ctypes.byref(ctypes.c_void_p()))
api.llama_log_set(_callback, None)
