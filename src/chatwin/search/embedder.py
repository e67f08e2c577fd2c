"""The sentence embedder, which lets search go by meaning. A process has one, or does without.

It is fetched and loaded on a thread of its own, so that only a caller that wants it has to wait.
"""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chatwin import memo, paths, waiting
from chatwin.errors import Cancelled, ChatwinError, never
from chatwin.events import Info, Notify
from chatwin.models.names import Repository
from chatwin.models.progress import Progress, silent

DIMENSIONS = 384
_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_FILES = ["onnx/model_quantized.onnx", "tokenizer.json"]
_MOST_TOKENS = 256  # the model was trained on no more
_MOST_CHARACTERS = 8 * _MOST_TOKENS
_WORTH_THREADS = 4  # texts
_MOST_THREADS = 8
_RETRY_SECONDS = 3600

Vectors = NDArray[np.float32]


class Embedder:
    def __init__(self, weights: Path, vocabulary: Path) -> None:
        # Otherwise the import alone stores a device id, and starts reporting to Microsoft.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        # A pool's idle threads would spin against llama.cpp's, so it runs on the caller's.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_file(vocabulary)
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MOST_TOKENS)
        self._tokenizer = tokenizer.compile()

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A row of unit length for each text, so that a dot product is a cosine similarity."""
        if len(texts) < _WORTH_THREADS:
            return np.array([*map(self._vector, texts)], np.float32).reshape(-1, DIMENSIONS)
        with futures.ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MOST_THREADS)) as pool:
            return np.array([*pool.map(self._vector, texts)], np.float32)

    def _vector(self, text: str) -> Vectors:
        # Activations are quantised over a whole batch, so a batch would change each text's vector.
        ids = np.array([self._tokenizer.encode(text[:_MOST_CHARACTERS]).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean: Vectors = self._session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)


class _Loader:
    def __init__(self, folder: Path) -> None:
        self._files = [folder / file for file in _FILES]
        self._outcome: futures.Future[Embedder | None] = futures.Future()
        self._lock, self._has_started, self._failure = threading.Lock(), False, ""

    @property
    def is_fetched(self) -> bool:
        return all(file.exists() for file in self._files)

    def poll(self, notify: Notify, seconds: float) -> bool:
        with self._lock:
            is_first, self._has_started = not self._has_started, True
        if is_first:
            self._start(notify)
        is_done = bool(futures.wait([self._outcome], seconds).done)
        if is_done and (failure := self._failure):
            self._failure = ""
            notify(Info(f"Searching by keywords alone. {failure}"))
        return is_done

    @property
    def embedder(self) -> Embedder | None:
        return self._outcome.result() if self._outcome.done() else None

    def _start(self, notify: Notify) -> None:
        is_fetched = self.is_fetched
        failed_at = memo.look_up("embedder", "failed") or 0
        if not is_fetched and 0 <= time.time() - failed_at < _RETRY_SECONDS:
            self._outcome.set_result(None)
            return
        # A daemon that the exit stopped inside onnxruntime would abort the process.
        threading.Thread(target=self._run, name="chatwin-embedder", daemon=False).start()
        if not is_fetched:
            notify(Info(f"Fetching {_REPOSITORY} (24 MB) once, to search by meaning."))

    def _run(self) -> None:
        embedder = None
        try:
            if not self.is_fetched:
                self._fetch()
            embedder = Embedder(*self._files)
        except Cancelled:
            pass
        except ChatwinError:
            memo.note("embedder", "failed", time.time())
            self._failure = f"{_REPOSITORY} could not be fetched, and is tried again later."
        except Exception as error:  # neither library has a base class for its errors
            self._failure = f"Cannot load {self._files[-1].parent} ({error}). Try deleting it."
        finally:
            self._outcome.set_result(embedder)

    def _fetch(self) -> None:
        from chatwin.models import hub

        until_exit = Progress(lambda: not threading.main_thread().is_alive(), silent)
        hub.fetch_files(Repository(_REPOSITORY), _FILES, until_exit)


def prepare(notify: Notify, seconds: float = 0) -> bool:
    """Start fetching and loading, and wait so long. True once it has succeeded or failed."""
    return _loader().poll(notify, seconds)


def get(
    notify: Notify, cancelled: Callable[[], bool] = never, *, wait_for_fetch: bool = True
) -> Embedder | None:
    """The embedder, or None if it cannot be had. Any wait ends in `Cancelled` when asked."""
    loader = _loader()
    is_done = loader.poll(notify, 0)
    while not is_done and (wait_for_fetch or loader.is_fetched):
        waiting.check(cancelled)
        is_done = loader.poll(notify, waiting.POLL_SECONDS)
    return loader.embedder


_loader_for = cache(_Loader)


def _loader() -> _Loader:
    return _loader_for(paths.models() / _REPOSITORY)
