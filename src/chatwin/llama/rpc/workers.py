"""The workers that share a model's layers, each in proportion to its memory."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial

from chatwin.errors import UsageError
from chatwin.llama import rpc
from chatwin.llama.placement import Placement
from chatwin.llama.rpc.client import Client

_MOST_DEVICES = 14  # ggml's scheduler takes 16, with this machine's CPU and BLAS


class Workers(Placement):
    too_small = "It does not fit the workers. Add one, or use a smaller window or model."

    def __init__(self, addresses: Sequence[str]) -> None:
        rpc.require()
        self.addresses, self._client = tuple(addresses), Client.current()
        self._connections = [self._client.connect(address) for address in addresses]
        devices = [device for each in self._connections for device in each.devices]
        if len(set(devices)) < len(devices):
            raise UsageError("rpc names the same worker twice. Name each once.")
        if len(devices) > _MOST_DEVICES:
            raise UsageError(f"llama.cpp can split a model over at most {_MOST_DEVICES} devices.")
        self._devices = (ctypes.c_void_p * (len(devices) + 1))(*devices)
        self.devices = ctypes.addressof(self._devices)

    @property
    def is_lost(self) -> bool:
        return self._client.is_lost

    def call[Result](self, context: int | None, work: Callable[[], Result]) -> Result:
        return self._client.call(context, work)

    def free(self, function: Callable[[int], None], handle: int) -> None:
        self._client.submit(partial(function, handle))

    def free_memory(self) -> int:
        return sum(self.call(None, each.free_memory) for each in self._connections)
