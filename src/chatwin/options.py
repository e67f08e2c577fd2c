"""The options, each defined once for Python, the command line, config.toml, /set and the docs."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path, PurePath
from typing import Any

from chatwin import files, paths
from chatwin.errors import ChatwinError, UsageError, did_you_mean
from chatwin.kinds import (
    AMOUNT,
    AUTO,
    FILE,
    MOST_TOKENS,
    SCHEMA,
    SWITCH,
    TEXT,
    WORKERS,
    Kind,
    one_of,
    within,
)

DEFAULT_CTX = 4096

type Tell = Callable[[str], None]  # gets a notice about a file that an option names


def _option(default: Any, kind: Kind, summary: str, *, of_chat: bool = True) -> Any:
    return field(default=default, metadata={"kind": kind, "summary": summary, "of_chat": of_chat})


@dataclass(frozen=True)
class Options:
    """None leaves the choice to chatwin, which knows the model and the machine."""

    model: str | None = _option(
        None,
        Kind("NAME", "a name", str),
        "a GGUF path, a name from `chatwin models` or its start, OWNER/REPO[:QUANT] on Hugging "
        "Face, or a safetensors folder (default: the last one used in a terminal)",
    )
    on_full: str = _option(
        "slide",
        one_of("exit", "reset", "slide"),
        "when the window is full: end the chat, empty the window, or let the oldest messages leave",
    )
    system: str | None = _option(
        None,
        TEXT,
        "the system prompt (default: the template's own, if any)",
    )
    ctx: int | None = _option(
        None,
        within(int, 64, MOST_TOKENS),
        "the window: how many tokens the model sees at once "
        f"(default: {DEFAULT_CTX}, or the model's limit if that is less)",
    )
    slide_by: str | None = _option(
        None,
        AMOUNT,
        "how much room to make at a time, in tokens or as a share of the window "
        "(default: 256; half on a model that must then read the rest again)",
    )
    max_tokens: int = _option(4096, within(int, 1, MOST_TOKENS), "the longest reply, in tokens")
    temp: float | None = _option(
        None,
        within(float, 0, 10),
        "how much replies vary; 0 takes the likeliest token (default: the model's, else 0.8)",
    )
    top_k: int | None = _option(
        None,
        within(int, 0, MOST_TOKENS),
        "keep the K likeliest tokens; 0 keeps all (default: the model's, else 40)",
    )
    top_p: float | None = _option(
        None,
        within(float, 0, 1),
        "keep the likeliest tokens, up to this total probability (default: the model's, else 0.95)",
    )
    min_p: float | None = _option(
        None,
        within(float, 0, 1),
        "drop tokens under this share of the likeliest (default: the model's, else 0.05)",
    )
    repeat_penalty: float | None = _option(
        None, within(float, 0.1, 10), "penalty on recent tokens (default: the model's, else 1)"
    )
    presence_penalty: float = _option(
        0.0, within(float, -2, 2), "make each recent token less likely, by this much"
    )
    frequency_penalty: float = _option(
        0.0,
        within(float, -2, 2),
        "make a recent token less likely, for each time that it occurred",
    )
    seed: int | None = _option(
        None, within(int, 0, 2**32 - 2), "make sampling repeatable (default: random)"
    )
    threads: int | None = _option(
        None, within(int, 1, 512), "CPU threads (default: the usable physical cores)"
    )
    batch: int | None = _option(
        None, within(int, 1, 8192), "how many tokens the model reads at a time (default: tuned)"
    )
    blas: str = _option("auto", AUTO, "use OpenBLAS to read long text")
    flash_attn: str = _option("auto", AUTO, "use flash attention, which is faster on some machines")
    cache_type: str = _option(
        "f16",
        one_of("f16", "q8_0"),
        "how precisely the window is held (the KV cache); q8_0 takes half the memory",
    )
    gpu_layers: int | None = _option(
        None,
        within(int, -1, 9999),
        "layers on the GPU or the workers; -1 is all (default: all, if there are any)",
    )
    # A reopened chat must never send its text to another machine unasked.
    rpc: str | None = _option(
        None,
        WORKERS,
        "split the model over these `chatwin rpc-server` workers",
        of_chat=False,
    )
    template: str | None = _option(None, FILE, "a Jinja chat template (default: the model's)")
    mmproj: str | None = _option(
        None,
        FILE,
        "the file that lets the model see images, its projector (default: the one beside it)",
    )
    think: str = _option(
        "on", one_of("on", "off", "hide"), "reasoning: shown, turned off, or folded away"
    )
    recall: bool = _option(
        True, SWITCH, "remind the model of what has left the window, when it is relevant"
    )
    read_ahead: bool = _option(True, SWITCH, "let the model read your message while you type")
    speculate: bool = _option(True, SWITCH, "write faster where a reply repeats earlier text")
    whole: bool = _option(
        False, SWITCH, "go through all of each document, instead of searching it", of_chat=False
    )
    schema: str | None = _option(
        None,
        SCHEMA,
        "the answer is JSON that fits this schema",
        of_chat=False,
    )
    stop: tuple[str, ...] = _option(
        (),
        replace(TEXT, repeats=True),
        "end the answer before this text; repeatable",
        of_chat=False,
    )
    # A reopened chat must never start a server or allow a tool, so neither is saved with it.
    mcp: str | None = _option(
        None, FILE, "tools from the MCP servers in this `mcpServers` file", of_chat=False
    )
    allow: tuple[str, ...] = _option(
        (),
        Kind("NAME", "a tool's name", str, repeats=True),
        "run this tool without asking; repeatable",
        of_chat=False,
    )
    max_steps: int = _option(
        20, within(int, 1, 10_000), "the most rounds of tool calls for one message", of_chat=False
    )
    save: bool | None = _option(
        None,
        SWITCH,
        "save the chat (default: on, except for a single question that reopens no chat)",
        of_chat=False,
    )
    vi: bool = _option(False, SWITCH, "vi keys in the editor", of_chat=False)
    snapshot_mb: int = _option(
        2048,
        within(int, 0, 2**24),
        "disk space for reopening chats without a wait, in MB",
        of_chat=False,
    )
    verbose: bool = _option(
        False, SWITCH, "show llama.cpp's log and each reply's speed", of_chat=False
    )

    def of_chat(self) -> dict[str, Any]:
        """The values that a saved chat reopens with."""
        return {spec.key: getattr(self, spec.key) for spec in SPECS.values() if spec.of_chat}


@dataclass(frozen=True)
class Spec:
    key: str
    default: Any
    kind: Kind
    summary: str
    of_chat: bool

    @property
    def name(self) -> str:
        return self.key.replace("_", "-")

    def parse(self, text: str) -> Any:
        try:
            return self.kind.parse(text)
        except ValueError:
            raise UsageError(f"{self.name} must be {self.kind.expected}, not {text!r}.") from None


SPECS = {
    spec.name: spec for spec in (Spec(f.name, f.default, **f.metadata) for f in fields(Options))
}


def spec_named(name: str) -> Spec:
    if not (spec := SPECS.get(_as_flag(name))):
        raise UsageError(f"There is no setting {name!r}.{did_you_mean(name, SPECS)}")
    return spec


def _as_flag(name: str) -> str:
    return name.removeprefix("--").replace("_", "-")


def silent(notice: str) -> None:
    pass


def read_telling(path: Path, tell: Tell) -> str:
    decoded = files.read(path)
    if decoded.notice:
        tell(decoded.notice)
    return decoded.text


def names_a_file(name: str, text: str) -> bool:
    """Whether `text` is a path, as the value of the setting with this name."""
    if (flag := _as_flag(name)) == "schema":
        return "{" not in text
    return flag == "system-file" or (flag in SPECS and SPECS[flag].kind is FILE and text != "auto")


def parse_setting(name: str, text: str, tell: Tell = silent) -> dict[str, Any]:
    """The change to Options that a name and value ask for, spelled as on the command line."""
    if _as_flag(name) == "system-file":
        return {"system": read_telling(paths.expand(text), tell).strip()}
    negations = {f"no-{spec.name}": spec for spec in SPECS.values() if spec.kind is SWITCH}
    if negated := negations.get(_as_flag(name)):
        return {negated.key: not negated.parse(text)}
    spec = spec_named(name)
    if spec.kind.repeats:
        return {spec.key: (spec.parse(text),) if text else ()}
    back_to_default = text == "auto" and spec.default is None and spec.key != "system"
    return {spec.key: None if back_to_default else spec.parse(text)}


def checked(values: Mapping[str, object], tell: Tell = silent) -> dict[str, Any]:
    """The change to Options that Python values ask for. None stands for the default."""
    settings: dict[str, Any] = {}
    for name, value in values.items():
        if value is None:
            settings[spec_named(name).key] = spec_named(name).default
        elif isinstance(value, str | int | float | PurePath):
            settings |= parse_setting(name, spell(value), tell)
        elif isinstance(value, Mapping) and name == "schema":
            settings |= parse_setting(name, _as_json(value))
        elif isinstance(value, list | tuple) and name == "rpc":
            settings |= parse_setting(name, ",".join(map(str, value)))
        elif isinstance(value, list | tuple) and name in SPECS and SPECS[name].kind.repeats:
            settings[name] = tuple(one for item in value for one in checked({name: item})[name])
        else:
            raise UsageError(f"{name} must be a single value.")
    return settings


def _as_json(schema: Mapping[str, Any]) -> str:
    import json

    try:
        return json.dumps(schema)
    except (TypeError, ValueError) as error:
        raise UsageError(f"The schema is not JSON: {error}.") from error


def known_settings(values: Mapping[str, object]) -> dict[str, Any]:
    """Leaves out the names and values that only another release of chatwin has."""
    settings: dict[str, Any] = {}
    for name, value in values.items():
        with suppress(ChatwinError):
            settings |= checked({name: value})
    return settings


def spell(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ", ".join(map(repr, value)) or "none"
    return "auto" if value is None else str(value)
