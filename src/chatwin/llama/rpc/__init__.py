"""llama.cpp's RPC back end, which puts a model's layers on other machines."""

import ctypes
from typing import Any

from chatwin.errors import ChatwinError
from chatwin.llama import library

_look_up = library.declare(
    "ggml_backend_reg_get_proc_address", ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p
)


def require() -> None:
    if not library.HAS_RPC:
        raise ChatwinError(
            f"This build of chatwin has no RPC, which workers need. {library.how_to_build()}"
        )


def function(name: str, result: Any, *arguments: Any) -> Any:
    """A function of the back end, whose library only some builds have."""
    address = _look_up(library.backend_named(b"RPC"), name.encode())
    return ctypes.CFUNCTYPE(result, *arguments)(address)
