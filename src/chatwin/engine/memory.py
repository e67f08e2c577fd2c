"""Whether a model and its window fit in memory."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chatwin import files, memo
from chatwin.advice import Advice
from chatwin.engine.tuning import hardware
from chatwin.engine.tuning.settings import Settings
from chatwin.errors import ChatwinError, UsageError
from chatwin.llama import dry_run, library
from chatwin.llama.header import Header
from chatwin.models.local import LocalModel
from chatwin.text import byte_size

_CHEAP = 2**30  # bytes that are worth spending so that a sliding-window model can shift
_QUANTISED_BLOCK = 32
_LEAST_ADVISED = 512  # tokens; a smaller window leaves little room to talk


class Footprint(NamedTuple):
    """A context's bytes: its cache, and its scratch space for one batch."""

    least: int = 0
    full_swa: int = 0  # when sliding-window layers keep every token too


def footprint(header: Header, ctx: int, chosen: Settings) -> Footprint:
    """Zero if llama.cpp cannot say. The real load then goes ahead, and gives the reason."""
    shape = ctx, chosen.batch, chosen.flash, chosen.cache_type
    with suppress(OSError):
        key = memo.digest(files.fingerprint(header.path), library.BUILD, shape)
        sizes = memo.found_once("memory", key, lambda: dry_run.context_bytes(header.path, *shape))
        return Footprint(*sizes)
    return Footprint()


def affords_full_swa(header: Header, ctx: int, chosen: Settings) -> bool:
    """llama.cpp shifts a sliding-window model only if every layer has a full-size cache."""
    least, full = footprint(header, ctx, chosen)
    return 0 < full <= min(least + _CHEAP, hardware.usable_memory() // 2)


def should_pack(header: Header, ctx: int, chosen: Settings) -> bool:
    """Packing takes a brief copy of the cache, and flash attention skips holes by itself."""
    return not chosen.flash and hardware.usable_memory() > 2 * footprint(header, ctx, chosen).least


def check(file: LocalModel, weights: int, header: Header, ctx: int, chosen: Settings) -> None:
    """Refuse what llama.cpp would abort on, or the system kill. `weights`: bytes still to load."""
    odd = [size for size in header.head_sizes if size % _QUANTISED_BLOCK]
    if odd and chosen.cache_type != "f16":
        raise UsageError(
            f"{file.name} cannot hold its window as {chosen.cache_type}: its attention heads have "
            f"size {odd[0]}, which is no multiple of {_QUANTISED_BLOCK}. "
            + Advice("Use {cache_type}.", cache_type="f16")
        )
    if chosen.rpc:
        _check_workers(file, weights + footprint(header, ctx, chosen).least, ctx, chosen)
        return
    if not chosen.repack:  # mapped weights are paged in as they are used, and most experts are idle
        weights = int(weights * header.active_share)
    window, usable = footprint(header, ctx, chosen).least, hardware.usable_memory()
    if weights + window > usable and not chosen.gpu_layers:
        raise ChatwinError(
            f"{file.name} takes {byte_size(file.size)} and a window of {ctx:,} tokens takes "
            f"{byte_size(window)}, but only {byte_size(usable)} of memory is free. "
            + _what_fits(header, ctx, chosen, usable - weights)
        )


def check_projector(path: Path) -> None:
    """It is read whole, not mapped, and only once the model and its window are in memory."""
    size, usable = path.stat().st_size, hardware.usable_memory()
    if size > usable:
        raise ChatwinError(
            f"{path.name}, which lets the model see images, takes {byte_size(size)}, but only "
            f"{byte_size(usable)} of memory is free. Close other programs, or use a smaller model."
        )


def _what_fits(header: Header, ctx: int, chosen: Settings, room: int) -> str:
    while room > 0 and (ctx := ctx // 2) >= _LEAST_ADVISED:
        if footprint(header, ctx, chosen).least <= room:
            return Advice("{ctx} would fit.", ctx=ctx)
    return "Close other programs, or use a smaller model: `chatwin models` suggests some."


def _check_workers(file: LocalModel, needed: int, ctx: int, chosen: Settings) -> None:
    from chatwin.llama.rpc.workers import Workers

    usable = Workers(chosen.rpc).free_memory()
    if needed > usable and chosen.gpu_layers < 0:
        raise ChatwinError(
            f"{file.name} and a window of {ctx:,} tokens take {byte_size(needed)}, but the workers "
            f"have only {byte_size(usable)}. Add one, or use a smaller window or model."
        )
