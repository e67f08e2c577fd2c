"""The options as keywords, for type checkers. A test holds this to `options.Options`."""

from pathlib import Path
from typing import Literal, TypedDict


class Keywords(TypedDict, total=False):
    model: str | Path | None
    on_full: Literal["exit", "reset", "slide"]
    system: str | None
    system_file: str | Path
    ctx: int | None
    slide_by: int | str | None
    max_tokens: int
    temp: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    seed: int | None
    threads: int | None
    batch: int | None
    blas: Literal["auto", "on", "off"] | bool
    flash_attn: Literal["auto", "on", "off"] | bool
    cache_type: Literal["f16", "q8_0"]
    gpu_layers: int | None
    template: str | Path | None
    think: Literal["on", "off", "hide"] | bool
    recall: bool
    read_ahead: bool
    speculate: bool
    save: bool | None
    vi: bool
    snapshot_mb: int
    verbose: bool
