"""The process-wide parts of llama.cpp: its log, its back ends and its quantiser."""

import atexit
import ctypes
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

# This spares numpy's OpenBLAS a thread pool, which only slows the start. ggml sets the threads of
# its own before each product.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("GGML_NO_BACKTRACE", "1")

import llama_cpp
from llama_cpp._ctypes_extensions import load_shared_library

from chatwin.advice import Advice
from chatwin.errors import ChatwinError
from chatwin.llama import lifetime
from chatwin.text import printable


class Api:
    """A module of the binding, with each call of a C function guarded against exit."""

    def __init__(self, module: object) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._module, name)
        is_function = callable(found) and not isinstance(found, type)
        vars(self)[name] = found = lifetime.guarded(found) if is_function else found
        return found

    def __dir__(self) -> list[str]:
        return dir(self._module)


# The binding's annotations disagree with what ctypes accepts, so they stop here.
api: Any = Api(llama_cpp)
unguarded: Any = llama_cpp  # for a hot loop that is guarded as a whole

QUANTS = ("Q8_0", "Q6_K", "Q5_K_M", "Q5_1", "Q5_0", "Q4_K_M", "Q4_1", "Q4_0", "F16", "F32")
_LOG_ERROR = 4  # ggml's number; the binding's own table has it wrong
_errors: deque[str] = deque(maxlen=8)
CPU, _GPU, _INTEGRATED_GPU = range(3)  # ggml's kinds of device
_REGISTRY = {
    f"ggml_backend_{name}" for name in ("reg_by_name", "register", "unload", "dev_count", "dev_get")
}
_verbose = False
_transcript: list[str] | None = None
_backends_lock = threading.Lock()


def declare(name: str, result: Any, *arguments: Any) -> Any:
    """A ggml function that the binding does not wrap."""
    function = getattr(_library(library_of(name)), name)
    function.restype, function.argtypes = result, arguments
    return function


def library_of(symbol: str) -> str:
    return "ggml" if symbol in _REGISTRY else "ggml-base"


@cache
def _library(name: str) -> ctypes.CDLL:
    """Windows finds a symbol only in the library that defines it.

    Other systems also search a library's dependencies, which gives the very copy that llama.cpp
    uses. A wheel holds several copies of each, so opening one by name could load a second.
    """
    binding = unguarded.llama_cpp
    library: ctypes.CDLL = (
        load_shared_library(name, binding._base_path) if sys.platform == "win32" else binding._lib
    )
    return library


def _log(level: int, text: bytes, _: object) -> None:
    line = printable(text.decode(errors="replace"))
    if level == _LOG_ERROR:
        _errors.append(line)
    if _transcript is not None:
        _transcript.append(line)
    if _verbose:
        sys.stderr.write(line)


log_callback = api.llama_log_callback(_log)
api.llama_log_set(log_callback, None)
api.llama_backend_init()

backend_named = declare("ggml_backend_reg_by_name", ctypes.c_void_p, ctypes.c_char_p)
_register = declare("ggml_backend_register", None, ctypes.c_void_p)
_unload = declare("ggml_backend_unload", None, ctypes.c_void_p)
_device_count = declare("ggml_backend_dev_count", ctypes.c_size_t)
_device = declare("ggml_backend_dev_get", ctypes.c_void_p, ctypes.c_size_t)
_device_kind = declare("ggml_backend_dev_type", ctypes.c_int, ctypes.c_void_p)
_blas = backend_named(b"BLAS")


def devices_of(*kinds: int) -> list[int]:
    devices = map(_device, range(_device_count()))
    return [device for device in devices if _device_kind(device) in kinds]


GPUS = devices_of(_GPU, _INTEGRATED_GPU)  # llama_supports_gpu_offload counts RPC as one
HAS_BLAS, HAS_GPU, HAS_RPC = bool(_blas), bool(GPUS), bool(backend_named(b"RPC"))
BUILD = f"{llama_cpp.__version__} {api.llama_print_system_info().decode()} blas={HAS_BLAS}"

atexit.register(lifetime.close, patience=10 if HAS_GPU else 0.2)  # only Metal insists on it


def set_verbose(verbose: bool) -> None:
    global _verbose
    _verbose = verbose


def forget_errors() -> None:
    _errors.clear()


def failure(what: str, advice: str, *, if_out_of_memory: str = "") -> ChatwinError:
    """An error with llama.cpp's reason, which it gives only in its log."""
    reason = _errors[0].strip().rpartition("error loading model: ")[2] if _errors else ""
    if if_out_of_memory and any("allocate" in error for error in _errors):
        advice = if_out_of_memory
    forget_errors()
    return ChatwinError(f"{what}: {reason.split(': ', 1)[-1] or 'no reason given'}. " + advice)


def how_to_build(needs: str = "a C++ compiler", arguments: str = "") -> str:
    """The way to a feature that this build lacks, as a prebuilt wheel may."""
    command = f"make install {arguments}".rstrip()
    return (
        f"To get it, install {needs}, and run `{command}` in a clone of chatwin, without PREBUILT."
    )


@contextmanager
def backends(*, blas: bool) -> Iterator[list[str]]:
    """Make a model or context in this block, as each takes the back ends then registered.

    Yields what llama.cpp logs meanwhile.
    """
    global _transcript
    if blas and not HAS_BLAS:
        raise ChatwinError(
            "This build of chatwin has no OpenBLAS. "
            f"{how_to_build('a C++ compiler, OpenBLAS and pkg-config')} "
            + Advice("{blas} does without.", blas="auto")
        )
    with _backends_lock:
        if blas != bool(backend_named(b"BLAS")):
            (_register if blas else _unload)(_blas)
        _transcript = []
        try:
            yield _transcript
        finally:
            _transcript = None


def with_callbacks(function: Any, *arguments: object) -> Any:
    """Call a function that calls back into Python, and keep those callbacks off the main thread.

    There, Ctrl-C would be raised inside a callback, where ctypes prints it and goes on.
    """
    if threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    with ThreadPoolExecutor(1) as helper:
        return helper.submit(function, *arguments).result()


def return_freed_memory() -> None:
    """glibc keeps freed blocks of up to 32 MB, so each old context would stay resident."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def quantize(source: Path, target: Path, quant: str) -> None:
    params = api.llama_model_quantize_default_params()
    params.ftype = getattr(api, f"LLAMA_FTYPE_{'ALL' if quant == 'F32' else 'MOSTLY'}_{quant}")
    if api.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.byref(params)):
        raise failure(f"Cannot write {quant} weights", "Check the free disk space.")
