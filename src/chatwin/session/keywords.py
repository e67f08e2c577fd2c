"""The options as keywords, for type checkers. A test holds this to `options.Options`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict


class ReplyKeywords(TypedDict, total=False):
    """These can also be given for one message."""

    max_tokens: int
    temp: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    presence_penalty: float
    frequency_penalty: float
    seed: int | None
    whole: bool
    schema: Mapping[str, Any] | str | Path | None
    stop: str | Sequence[str]
    max_steps: int


class Keywords(ReplyKeywords, total=False):
    preset: str | None
    model: str | Path | None
    on_full: Literal["exit", "reset", "slide"]
    system: str | None
    system_file: str | Path
    ctx: int | None
    slide_by: int | str | None
    threads: int | None
    batch: int | None
    blas: Literal["auto", "on", "off"] | bool
    flash_attn: Literal["auto", "on", "off"] | bool
    cache_type: Literal["f16", "q8_0"]
    gpu_layers: int | None
    rpc: str | Sequence[str] | None
    template: str | Path | None
    mmproj: str | Path | None
    think: Literal["on", "off", "hide"] | bool
    recall: bool
    read_ahead: bool
    speculate: bool
    mcp: str | Path | None
    allow: str | Sequence[str]
    save: bool | None
    vi: bool
    snapshot_mb: int
    verbose: bool
