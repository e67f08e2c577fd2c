"""Whether a model and its window fit in memory."""

from chatwin.engine.tuning import hardware
from chatwin.engine.tuning.settings import Settings
from chatwin.errors import ChatwinError
from chatwin.llama.header import Header
from chatwin.models.local import LocalModel
from chatwin.text import byte_size


def affords_full_swa(header: Header, ctx: int, chosen: Settings) -> bool:
    return True


def should_pack(header: Header, ctx: int, chosen: Settings) -> bool:
    """Packing takes a brief copy of the cache, and flash attention skips holes by itself."""
    return not chosen.flash and hardware.usable_memory() > 2 * header.cache_bytes_per_token * ctx


def check(file: LocalModel, weights: int, header: Header, ctx: int, chosen: Settings) -> None:
    window, usable = header.cache_bytes_per_token * ctx, hardware.usable_memory()
    if weights + window > usable and not chosen.gpu_layers:
        way_out = "--ctx" if weights < usable else "model or quantisation"
        raise ChatwinError(
            f"{file.name} takes {byte_size(file.size)} and a window of {ctx:,} tokens takes "
            f"{byte_size(window)}, but only {byte_size(usable)} of memory is free. "
            f"Use a smaller {way_out}."
        )
