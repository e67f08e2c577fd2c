"""Asks llama.cpp what a context would take, without loading weights or allocating a cache.

Which layers have a sliding window, share their keys or keep recurrent state is written in
llama.cpp's code for each architecture, not in the file. Its C API gives the sizes only in its log.
"""

import os
import re
from contextlib import ExitStack
from pathlib import Path

from chatwin.llama.context import context_params
from chatwin.llama.library import api, backends, forget_errors
from chatwin.llama.lifetime import guarded

_MEMORY = re.compile(
    r"^llama_(?:kv_cache|memory|dsv4)\w*: .*(?<!buffer )size = +([\d.]+) MiB", re.M
)
_SCRATCH = re.compile(r"compute buffer size = +([\d.]+) MiB")


@guarded
def context_bytes(path: Path, size: int, batch: int, flash: bool, cache_type: str) -> list[int]:
    """With the smallest cache for sliding-window layers, then with a full one. Empty on failure."""
    params = api.llama_model_default_params()
    params.no_alloc, params.load_mode = True, api.LLAMA_LOAD_MODE_NONE
    params.n_gpu_layers, params.use_extra_bufts = 0, False
    with backends(blas=False) as log, ExitStack() as stack:
        stack.callback(forget_errors)
        if not (model := api.llama_model_load_from_file(os.fsencode(path), params)):
            return []
        stack.callback(api.llama_model_free, model)
        params = context_params(size, batch, flash, cache_type)
        params.op_offload = False
        sizes = []
        for params.swa_full in (False, True):
            log.clear()
            if not (context := api.llama_init_from_model(model, params)):
                return []
            mebibytes = _MEMORY.findall(text := "".join(log)) + _SCRATCH.findall(text)
            sizes.append(round(sum(map(float, mebibytes)) * 2**20))
            api.llama_free(context)
        return sizes
