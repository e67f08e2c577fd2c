"""A connection to one worker. Use it only on the client's thread."""

import ctypes as c
from collections.abc import Callable
from functools import partial

from chatwin.errors import ChatwinError
from chatwin.llama import rpc
from chatwin.llama.library import declare
from chatwin.llama.lifetime import Owned

_Size = c.POINTER(c.c_size_t)
_device_count = declare("ggml_backend_reg_dev_count", c.c_size_t, c.c_void_p)
_device = declare("ggml_backend_reg_dev_get", c.c_void_p, c.c_void_p, c.c_size_t)
_device_memory = declare("ggml_backend_dev_memory", None, c.c_void_p, _Size, _Size)
_buffer_type = declare("ggml_backend_dev_buffer_type", c.c_void_p, c.c_void_p)
_open = declare("ggml_backend_dev_init", c.c_void_p, c.c_void_p, c.c_char_p)
_close = declare("ggml_backend_free", None, c.c_void_p)


class Connection:
    def __init__(
        self, address: str, endpoint: str, submit: Callable[[Callable[[], None]], object]
    ) -> None:
        add_server = rpc.function("ggml_backend_rpc_add_server", c.c_void_p, c.c_char_p)

        def answered(handle: int | None) -> int:
            if not handle:
                raise ChatwinError(f"Lost the worker at {address} while connecting. Restart it.")
            return handle

        # It is never registered, so no other model takes it.
        server = answered(add_server(endpoint.encode()))
        self.address = address
        self.devices: list[int] = [_device(server, n) for n in range(_device_count(server))]
        # llama.cpp hangs up whenever no back end or buffer is using the connection.
        backends = (answered(_open(device, None)) for device in self.devices)
        self._owned = [Owned(b, lambda b: submit(partial(_close, b))) for b in backends]
        for device in self.devices:
            answered(_buffer_type(device))  # its first call holds a global lock while it asks

    def free_memory(self) -> int:
        """A worker's CPU counts all of its memory as free."""
        sizes = [(c.c_size_t(), c.c_size_t()) for _ in self.devices]
        for device, (free, total) in zip(self.devices, sizes, strict=True):
            _device_memory(device, free, total)
        return sum(free.value for free, _ in sizes)
