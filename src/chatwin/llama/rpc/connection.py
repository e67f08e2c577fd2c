"""A connection to one worker. Use it only on the client's thread."""

import ctypes as c
from collections.abc import Callable
from functools import partial

from chatwin.llama import rpc
from chatwin.llama.library import declare
from chatwin.llama.lifetime import Owned

_ARENA_BYTES = 4096
_F32 = 0


class _InitParams(c.Structure):
    _fields_ = (("mem_size", c.c_size_t), ("mem_buffer", c.c_void_p), ("no_alloc", c.c_bool))


_Size = c.POINTER(c.c_size_t)
_device_count = declare("ggml_backend_reg_dev_count", c.c_size_t, c.c_void_p)
_device = declare("ggml_backend_reg_dev_get", c.c_void_p, c.c_void_p, c.c_size_t)
_device_memory = declare("ggml_backend_dev_memory", None, c.c_void_p, _Size, _Size)
_buffer_type = declare("ggml_backend_dev_buffer_type", c.c_void_p, c.c_void_p)
_open = declare("ggml_backend_dev_init", c.c_void_p, c.c_void_p, c.c_char_p)
_close = declare("ggml_backend_free", None, c.c_void_p)
_compute = declare("ggml_backend_graph_compute", c.c_int, c.c_void_p, c.c_void_p)
_new_arena = declare("ggml_init", c.c_void_p, _InitParams)
_new_graph = declare("ggml_new_graph_custom", c.c_void_p, c.c_void_p, c.c_size_t, c.c_bool)
_new_tensor = declare("ggml_new_tensor_1d", c.c_void_p, c.c_void_p, c.c_int, c.c_int64)
_add_node = declare("ggml_graph_add_node", None, c.c_void_p, c.c_void_p)

_arena = _new_arena(_InitParams(_ARENA_BYTES, None, True))
_IDLE_GRAPH = _new_graph(_arena, 1, False)
_add_node(_IDLE_GRAPH, _new_tensor(_arena, _F32, 0))


class Connection:
    def __init__(
        self, address: str, endpoint: str, submit: Callable[[Callable[[], None]], object]
    ) -> None:
        add_server = rpc.function("ggml_backend_rpc_add_server", c.c_void_p, c.c_char_p)
        server = add_server(endpoint.encode())  # never registered, so no other model takes it
        self.address = address
        self.devices: list[int] = [_device(server, n) for n in range(_device_count(server))]
        # llama.cpp hangs up whenever no back end or buffer is using the connection.
        self._backends: list[int] = [_open(device, None) for device in self.devices]
        self._owned = [Owned(b, lambda b: submit(partial(_close, b))) for b in self._backends]
        for device in self.devices:
            _buffer_type(device)  # its first call holds a global lock while it asks the worker

    def free_memory(self) -> int:
        """A worker's CPU counts all of its memory as free."""
        sizes = [(c.c_size_t(), c.c_size_t()) for _ in self.devices]
        for device, (free, total) in zip(self.devices, sizes, strict=True):
            _device_memory(device, free, total)
        return sum(free.value for free, _ in sizes)

    def forget_graph(self) -> None:
        """Make the next decode send its graph.

        A worker drops its last graph when any buffer is freed, even another context's. llama.cpp
        would still ask it to run that graph again, and the worker would hang up.
        """
        for backend in self._backends:
            _compute(backend, _IDLE_GRAPH)
