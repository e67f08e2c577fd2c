"""What `auto` means. docs/tuning.md has the measurements behind each rule."""

from dataclasses import dataclass, replace
from typing import Any

from chatwin import memo
from chatwin.advice import Advice
from chatwin.engine.tuning import hardware
from chatwin.errors import UsageError
from chatwin.llama import library
from chatwin.llama.context import Context
from chatwin.llama.header import Header
from chatwin.llama.model import Model
from chatwin.options import DEFAULT_CTX, Options

NO_GPU = (
    "The model runs on the CPU: either there is no GPU, or this build has no support for it. "
    + library.how_to_build("a C++ compiler and the GPU's toolkit", "CMAKE_DEFINES=GGML_CUDA=ON")
    + " docs/install.md there covers other GPUs, and prebuilt wheels for them."
)

_SWITCHES = {"on": True, "off": False}
_CPU_BATCH, _LARGE_BATCH = 128, 512
# Without flash attention, a batch's scores take batch x window x heads x 4 bytes.
_LONGEST_PLAIN_WINDOW = 8192


@dataclass(frozen=True)
class Settings:
    threads: int
    batch: int
    blas: bool
    flash: bool
    gpu_layers: int
    cache_type: str = "f16"
    rpc: tuple[str, ...] = ()  # the workers that take `gpu_layers`
    repack: bool = True
    cells: int | None = None  # fewer than the window, while it is shallow
    fixed: tuple[str, ...] = ()  # what the user or `chatwin tune` chose, and the router leaves be

    @property
    def backend(self) -> str:
        if self.gpu_layers:
            return "RPC" if self.rpc else "GPU"
        return "OpenBLAS" if self.blas else "CPU"

    def context(self, model: Model, size: int, **more: Any) -> Context:
        return Context(
            model,
            size=size,
            threads=self.threads,
            batch=self.batch,
            flash=None if self.gpu_layers and "flash" not in self.fixed else self.flash,
            blas=self.blas,
            cache_type=self.cache_type,
            cells=self.cells,
            **more,
        )


def window_size(asked: int | None, header: Header, name: str) -> int:
    trained = header.trained_length
    if asked and trained and asked > trained:
        raise UsageError(
            f"A window of {asked:,} tokens is too large: {name} was trained on {trained:,}, and "
            "writes nonsense beyond them. " + Advice("Use {ctx} or less.", ctx=trained)
        )
    return asked or min(DEFAULT_CTX, trained or DEFAULT_CTX)


def choose(options: Options, identity: tuple[str, ...], ctx: int) -> Settings:
    """The user's word first, then what `chatwin tune` found, then the rules."""
    if options.rpc and options.gpu_layers == 0:
        raise UsageError(
            "With gpu-layers at 0, the workers get no part of the model. "
            + Advice("{gpu_layers} gives them all of it.", gpu_layers=-1)
        )
    asked = {
        "threads": hardware.checked_threads(options.threads),
        "batch": options.batch,
        "blas": _SWITCHES.get(options.blas),
        "flash": _SWITCHES.get(options.flash_attn),
    }
    tuned = None if options.rpc else memo.look_up("tuning", tuning_key(identity))
    fixed: dict[str, Any] = tuned or {}
    fixed |= {name: value for name, value in asked.items() if value is not None}
    # Repacked weights would bypass OpenBLAS, and a worker cannot hold them.
    repack = not (fixed.get("blas") or options.rpc)
    return replace(by_rule(options, ctx), **fixed, repack=repack, fixed=tuple(sorted(fixed)))


def by_rule(options: Options, ctx: int) -> Settings:
    asked = -1 if options.gpu_layers is None else options.gpu_layers
    gpu_layers = asked if library.HAS_GPU or options.rpc else 0
    # Ctrl-C cannot abort a worker's batch, and that worker may have only a CPU.
    wants_large_batch = (gpu_layers or options.blas == "on") and not options.rpc
    return Settings(
        threads=hardware.usable_cores(),
        batch=_LARGE_BATCH if wants_large_batch else _CPU_BATCH,
        blas=False,
        flash=bool(gpu_layers) or ctx > _LONGEST_PLAIN_WINDOW or options.cache_type != "f16",
        gpu_layers=gpu_layers,
        cache_type=options.cache_type,
        rpc=tuple(options.rpc.split(",")) if options.rpc else (),
    )


def tuning_key(identity: tuple[str, ...]) -> str:
    machine = hardware.processor(), hardware.usable_cores()
    return memo.digest(identity[0], library.BUILD, machine)
