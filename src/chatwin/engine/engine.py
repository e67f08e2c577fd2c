"""A loaded model, which any number of chats share. It is freed with the last of them."""

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from chatwin import files, waiting
from chatwin.engine.tuning.settings import Settings
from chatwin.errors import Cancelled, ChatwinError
from chatwin.llama.header import Header
from chatwin.llama.model import Model
from chatwin.llama.placement import LOCAL, Placement
from chatwin.llama.sampler import Sampling
from chatwin.models.local import LocalModel
from chatwin.options import Options

type Identity = tuple[str, ...]


@dataclass(frozen=True)
class Engine:
    file: LocalModel
    identity: Identity  # of the files as they were loaded, whatever has become of them
    header: Header
    model: Model
    _loaded_with: Settings
    _weights: dict[bool, Model] = field(repr=False)  # by whether repacking was asked for

    def sampling(self, options: Options) -> Sampling:
        chosen: dict[str, Any] = {
            "temp": options.temp,
            "top_k": options.top_k,
            "top_p": options.top_p,
            "min_p": options.min_p,
            "penalty_repeat": options.repeat_penalty,
            "penalty_freq": options.frequency_penalty,
            "penalty_present": options.presence_penalty,
        }
        advised = Sampling.advised(self.header.values)
        return replace(advised, **{k: v for k, v in chosen.items() if v is not None})

    def has(self, repack: bool) -> bool:
        return not repack or True in self._weights  # mapped weights take no memory of their own

    def weights(self, repack: bool, cancelled: Callable[[], bool]) -> Model:
        """The model with its weights repacked or mapped. `model` if they cannot be had so."""
        if not self._holds(repack):
            with waiting.holding(_loading, cancelled):
                if not self._holds(repack):
                    self._weights[repack] = self._load_again(repack, cancelled)
        return self._weights[repack]

    def _holds(self, repack: bool) -> bool:
        return repack in self._weights and not self._weights[repack].placement.is_lost

    def _load_again(self, repack: bool, cancelled: Callable[[], bool]) -> Model:
        wanted = replace(self._loaded_with, repack=repack)
        if self.model.placement.is_lost:
            return _read(self.file, self.identity, wanted, cancelled)
        if not repack and not self.model.is_repacked:
            return self.model
        try:
            other = _read(self.file, self.identity, wanted, cancelled)
        except Cancelled:
            raise
        except ChatwinError:  # the file is gone or replaced, or memory is short
            return self.model
        return self.model if other.is_repacked == self.model.is_repacked else other


_loaded: weakref.WeakValueDictionary[object, Engine] = weakref.WeakValueDictionary()
_loading = threading.Lock()


def identify(file: LocalModel) -> Identity:
    try:
        return tuple(map(files.fingerprint, file.parts))
    except OSError as error:
        raise ChatwinError(f"Cannot read the model {error.filename}: {error.strerror}.") from error


def find(file: LocalModel, identity: Identity, chosen: Settings) -> Engine | None:
    return _loaded.get((file.reference, identity, chosen.gpu_layers, chosen.rpc))


def load(
    file: LocalModel,
    identity: Identity,
    header: Header,
    chosen: Settings,
    cancelled: Callable[[], bool],
) -> Engine:
    """Load the weights, unless another chat already has."""
    with waiting.holding(_loading, cancelled):
        if engine := find(file, identity, chosen):
            return engine
        with file.explaining_failure():
            model = _read(file, identity, chosen, cancelled)
        if not (model.writes_text and header.is_causal):
            raise ChatwinError(f"{file.name} is not a chat model. `chatwin models` suggests some.")
        engine = Engine(file, identity, header, model, chosen, {chosen.repack: model})
        _loaded[file.reference, identity, chosen.gpu_layers, chosen.rpc] = engine
        return engine


def _placement(chosen: Settings) -> Placement:
    if not chosen.rpc:
        return LOCAL
    from chatwin.llama.rpc.workers import Workers

    return Workers(chosen.rpc)


def _read(
    file: LocalModel, identity: Identity, chosen: Settings, cancelled: Callable[[], bool]
) -> Model:
    """Loads in a thread, as llama.cpp cannot be stopped until a cold file is read from disk."""
    abandoned = threading.Event()

    def read() -> Model:
        return Model(
            file.path,
            repack=chosen.repack,
            gpu_layers=chosen.gpu_layers,
            placement=_placement(chosen),
            cancelled=abandoned.is_set,
        )

    try:
        model = waiting.in_thread(read, cancelled, "chatwin-load")
    finally:
        abandoned.set()
    if identify(file) != identity:
        raise ChatwinError(f"{file.path} changed while it was loading. Try again.")
    return model
