"""A loaded model, which any number of chats share. It is freed with the last of them."""

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from chatwin import files
from chatwin.engine.tuning.settings import Settings
from chatwin.errors import Cancelled, ChatwinError
from chatwin.llama.header import Header
from chatwin.llama.model import Model
from chatwin.llama.sampler import Sampling
from chatwin.models.local import LocalModel
from chatwin.options import Options

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Engine:
    file: LocalModel
    identity: tuple[str, ...]  # of the files as they were loaded, whatever has become of them
    header: Header
    model: Model

    def sampling(self, options: Options) -> Sampling:
        chosen: dict[str, Any] = {
            "temp": options.temp,
            "top_k": options.top_k,
            "top_p": options.top_p,
            "min_p": options.min_p,
            "penalty_repeat": options.repeat_penalty,
        }
        advised = Sampling.advised(self.header.values)
        return replace(advised, **{k: v for k, v in chosen.items() if v is not None})


_loaded: weakref.WeakValueDictionary[object, Engine] = weakref.WeakValueDictionary()
_loading = threading.Lock()


def identify(file: LocalModel) -> tuple[str, ...]:
    try:
        return tuple(map(files.fingerprint, file.parts))
    except OSError as error:
        raise ChatwinError(f"Cannot read the model {error.filename}: {error.strerror}.") from error


def find(file: LocalModel, identity: tuple[str, ...], chosen: Settings) -> Engine | None:
    return _loaded.get((file.path, identity, chosen.blas, chosen.gpu_layers))


def load(
    file: LocalModel,
    identity: tuple[str, ...],
    header: Header,
    chosen: Settings,
    cancelled: Callable[[], bool],
) -> Engine:
    """Load the weights, unless another chat already has."""
    while not _loading.acquire(timeout=_POLL_SECONDS):
        if cancelled():
            raise Cancelled
    try:
        if engine := find(file, identity, chosen):
            return engine
        model = Model(
            file.path, blas=chosen.blas, gpu_layers=chosen.gpu_layers, cancelled=cancelled
        )
        if identify(file) != identity:
            raise ChatwinError(f"{file.path} has changed on disk. Open it again with /model.")
        if not (model.writes_text and header.is_causal):
            raise ChatwinError(f"{file.name} is not a chat model. `chatwin models` suggests some.")
        engine = Engine(file, identity, header, model)
        _loaded[file.path, identity, chosen.blas, chosen.gpu_layers] = engine
        return engine
    finally:
        _loading.release()
