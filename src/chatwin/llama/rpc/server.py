"""A worker. It runs whatever it is sent, and asks for no password, so it stays on loopback."""

import ctypes as c
import os
import socket
import threading
from collections.abc import Callable

import psutil

from chatwin.errors import ChatwinError
from chatwin.llama import library, rpc

_HOST = "127.0.0.1"
_POLL_SECONDS = 0.01


def serve(port: int, threads: int, on_listening: Callable[[str], None]) -> None:
    """Offer this machine's GPUs, or else its CPU, until the process ends. Port 0 is any."""
    rpc.require()
    start = rpc.function(
        "ggml_backend_rpc_start_server", None, *[c.c_char_p] * 2, *[c.c_size_t] * 2, c.c_void_p
    )
    address = f"{_HOST}:{_free(port)}"
    devices = library.GPUS or library.devices_of(library.CPU)
    array = (c.c_void_p * len(devices))(*devices)
    arguments = address.encode(), None, threads, len(devices), array
    server = threading.Thread(target=start, args=arguments, daemon=True)
    server.start()
    while server.is_alive() and not _is_listening():
        server.join(_POLL_SECONDS)
    if server.is_alive():
        on_listening(address)
    server.join()
    raise ChatwinError(f"llama.cpp could not go on listening on {address}.")


def _free(port: int) -> int:
    """llama.cpp would not say why it cannot listen."""
    try:
        with socket.create_server((_HOST, port)) as trial:
            return int(trial.getsockname()[1])
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise ChatwinError(
            f"Cannot listen on {_HOST}:{port}: {reason}. Choose another with --port."
        ) from error


def _is_listening() -> bool:
    return any(ours.status == psutil.CONN_LISTEN for ours in psutil.Process().net_connections())
