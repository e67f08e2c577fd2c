"""A projector, which turns pixels into embeddings for a model: llama.cpp's mtmd."""

import ctypes
import os
import threading
from collections.abc import Callable
from importlib import import_module
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chatwin import waiting
from chatwin.advice import Advice
from chatwin.errors import Cancelled, ChatwinError, never
from chatwin.llama import library
from chatwin.llama.context import Context
from chatwin.llama.library import api, failure, with_callbacks
from chatwin.llama.lifetime import Owned, guarded
from chatwin.llama.model import Model

try:
    mtmd = library.Api(import_module("llama_cpp.mtmd_cpp"))
except (OSError, RuntimeError) as error:
    raise ChatwinError(
        f"This build of chatwin has no mtmd, which images need. {library.how_to_build()}"
    ) from error
mtmd.mtmd_helper_log_set(library.log_callback, None)

type Embeddings = NDArray[np.float32]

_NAME_ANOTHER = Advice("Name this model's own with {mmproj}.", mmproj="FILE")
_NODES_A_STEP = 16  # of the encoder's graph, between chances to abort


class Tile:
    """As much of an image as is encoded at once, which may be all of it."""

    def __init__(self, handle: int, owner: Owned) -> None:
        self.handle, self._owner = handle, owner
        self.cells: int = mtmd.mtmd_input_chunk_get_n_tokens(handle)
        self.positions: int = mtmd.mtmd_input_chunk_get_n_pos(handle)


class Projector:
    """Threads may share one."""

    @guarded
    def __init__(
        self, path: Path, model: Model, *, threads: int, on_gpu: bool, most_cells: int | None
    ) -> None:
        """`most_cells` overrules the projector's own limit for an image, if it has one."""
        self._lock, self._steps = threading.Lock(), _Steps()
        params = mtmd.mtmd_context_params_default()
        params.n_threads, params.warmup, params.image_max_tokens = threads, False, most_cells or -1
        params.use_gpu, params.device = on_gpu, library.GPUS[0] if on_gpu else None
        params.cb_eval = self._on_node = api.ggml_backend_sched_eval_callback(self._steps)
        library.forget_errors()
        self._handle = with_callbacks(
            mtmd.mtmd_init_from_file, os.fsencode(path), model.handle, params
        )
        if not self._handle:
            raise failure(f"Cannot load {path}, which lets the model see images", _NAME_ANOTHER)
        self._owned = Owned(self._handle, mtmd.mtmd_free, needs=model)
        self.width: int = api.llama_model_n_embd_inp(model.handle)

    @guarded
    def split(self, size: tuple[int, int], pixels: bytes | None = None) -> list[list[int] | Tile]:
        """An image's tiles, and the tokens around them. Only with `pixels` can they be encoded."""
        chunks = mtmd.mtmd_input_chunks_init()
        owner = Owned(chunks, mtmd.mtmd_input_chunks_free)
        bitmap = mtmd.mtmd_bitmap_init(*size, ctypes.cast(pixels, ctypes.POINTER(ctypes.c_uint8)))  # type: ignore[arg-type]
        marker = mtmd.mtmd_default_marker()
        text = mtmd.mtmd_input_text(marker, len(marker), False, True)
        try:
            bitmaps = (ctypes.c_void_p * 1)(bitmap)
            if mtmd.mtmd_tokenize(self._handle, chunks, ctypes.byref(text), bitmaps, 1):
                raise failure("The model cannot take this image", "Crop or scale it.")
        finally:
            mtmd.mtmd_bitmap_free(bitmap)
        numbers = range(mtmd.mtmd_input_chunks_size(chunks))
        return [_piece(mtmd.mtmd_input_chunks_get(chunks, n), owner) for n in numbers]

    @guarded
    def encode(self, tile: Tile, cancelled: Callable[[], bool]) -> Embeddings:
        with waiting.holding(self._lock, cancelled):
            self._steps.cancelled, self._steps.has_stopped = cancelled, False
            try:
                status = with_callbacks(mtmd.mtmd_encode_chunk, self._handle, tile.handle)
            finally:
                self._steps.cancelled = never
            if self._steps.has_stopped:
                raise Cancelled
            if status:
                raise failure("The model failed to read the image", "Try a smaller one.")
            output = mtmd.mtmd_get_output_embd(self._handle)
            return np.ctypeslib.as_array(output, (tile.cells * self.width,)).copy()

    def decode(
        self,
        context: Context,
        tile: Tile,
        embeddings: Embeddings,
        position: int,
        abort: Callable[[], bool] | None,
    ) -> bool:
        """Append a tile's cells to the context. False if aborted."""
        batch = context.batch
        if mtmd.mtmd_decode_use_non_causal(self._handle, tile.handle):
            context.widen(batch := tile.cells)  # they see each other, so they must be one batch
        values = embeddings.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
        following, no_callback = ctypes.c_int32(), mtmd.mtmd_helper_post_decode_callback()
        arguments = tile.handle, values, position, 0, batch, ctypes.byref(following), no_callback
        decode = mtmd.mtmd_helper_decode_image_chunk
        return context.run(lambda handle: decode(self._handle, handle, *arguments, None), abort)


class _Steps:
    """ggml's `cb_eval`, which is the only way to stop the encoder."""

    def __init__(self) -> None:
        self.cancelled: Callable[[], bool] = never
        self.has_stopped, self._nodes = False, count()

    def __call__(self, _node: int, is_asking: bool, _data: object) -> bool:
        if is_asking:  # whether to pause after this node
            return self.has_stopped or next(self._nodes) % _NODES_A_STEP == 0
        self.has_stopped = self.has_stopped or self.cancelled()
        return not self.has_stopped


def _piece(chunk: int, owner: Owned) -> list[int] | Tile:
    if mtmd.mtmd_input_chunk_get_type(chunk) != mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
        return Tile(chunk, owner)
    length = ctypes.c_size_t()
    tokens = mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(length))
    # mtmd gives -1 for a token that it wants and the vocabulary lacks.
    if min(found := list(tokens[: length.value])) < 0:
        raise ChatwinError("The mmproj file was made for another model. " + _NAME_ANOTHER)
    return found
