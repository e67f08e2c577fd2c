"""Where a model's layers are: on this machine, unless `rpc.workers.Workers` stands in."""

from collections.abc import Callable

from chatwin.advice import Advice


class Placement:
    addresses: tuple[str, ...] = ()
    devices: int | None = None  # a null-terminated array; None leaves the choice to llama.cpp
    too_small: str = Advice(
        "It does not fit the GPU. Leave some layers on the CPU, as with {gpu_layers}, or use a "
        "smaller window or model.",
        gpu_layers=16,
    )

    @property
    def is_lost(self) -> bool:
        """Whether the layers are gone, and the model must be loaded again."""
        return False

    def call[Result](self, context: int | None, work: Callable[[], Result]) -> Result:
        """Make a call of llama.cpp that reaches the layers, for this context if there is one."""
        return work()

    def free(self, function: Callable[[int], None], handle: int) -> None:
        function(handle)


LOCAL = Placement()
