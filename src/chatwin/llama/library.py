"""The process-wide parts of llama.cpp: its log, its back ends and its quantiser."""

import ctypes
import os
import sys
from collections import deque
from pathlib import Path
from typing import Any

# chatwin asks no linear algebra of numpy, whose own thread pool only slows the start.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("GGML_NO_BACKTRACE", "1")

import llama_cpp
from llama_cpp._ggml import libggml

from chatwin.errors import ChatwinError
from chatwin.text import printable

# The binding's annotations disagree with what ctypes accepts, so they stop here.
api: Any = llama_cpp

QUANTS = ("Q8_0", "Q6_K", "Q5_K_M", "Q5_1", "Q5_0", "Q4_K_M", "Q4_1", "Q4_0", "F16", "F32")
_LOG_ERROR = 4  # ggml's number; the binding's own table has it wrong
_errors: deque[str] = deque(maxlen=8)
_verbose = False


def declare(name: str, result: Any, *arguments: Any) -> Any:
    """A ggml function that the binding does not wrap."""
    function = getattr(libggml, name)
    function.restype, function.argtypes = result, arguments
    return function


def _log(level: int, text: bytes, _: object) -> None:
    line = printable(text.decode(errors="replace"))
    if level == _LOG_ERROR:
        _errors.append(line)
    if _verbose:
        sys.stderr.write(line)


_log_callback = api.llama_log_callback(_log)
api.llama_log_set(_log_callback, None)
api.llama_backend_init()

_backend_named = declare("ggml_backend_reg_by_name", ctypes.c_void_p, ctypes.c_char_p)
_register = declare("ggml_backend_register", None, ctypes.c_void_p)
_unload = declare("ggml_backend_unload", None, ctypes.c_void_p)
_blas = _backend_named(b"BLAS")

HAS_BLAS = bool(_blas)
HAS_GPU = bool(api.llama_supports_gpu_offload())
BUILD = f"{llama_cpp.__version__} {api.llama_print_system_info().decode()} blas={HAS_BLAS}"


def set_verbose(verbose: bool) -> None:
    global _verbose
    _verbose = verbose


def forget_errors() -> None:
    _errors.clear()


def failure(what: str, advice: str) -> ChatwinError:
    """An error with llama.cpp's reason, which it gives only in its log."""
    reason = _errors[0].strip().rpartition("error loading model: ")[2] if _errors else ""
    forget_errors()
    return ChatwinError(f"{what}: {reason.split(': ', 1)[-1] or 'no reason given'}. {advice}")


def use_blas(wanted: bool) -> None:
    """Models and contexts take whichever back ends are registered when they are made."""
    if wanted and not HAS_BLAS:
        raise ChatwinError(
            "This build of llama.cpp has no OpenBLAS. Use --blas auto, or install OpenBLAS "
            "and pkg-config and run make again."
        )
    if wanted != bool(_backend_named(b"BLAS")):
        (_register if wanted else _unload)(_blas)


def return_freed_memory() -> None:
    """glibc keeps freed blocks of up to 32 MB, so each old context would stay resident."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def quantize(source: Path, target: Path, quant: str) -> None:
    params = api.llama_model_quantize_default_params()
    params.ftype = getattr(api, f"LLAMA_FTYPE_{'ALL' if quant == 'F32' else 'MOSTLY'}_{quant}")
    if api.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.byref(params)):
        raise failure(f"Cannot write {quant} weights", "Check the free disk space.")
