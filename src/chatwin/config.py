"""config.toml: the settings at its top, and the presets under `[presets.NAME]`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from chatwin import files, paths
from chatwin.errors import ChatwinError, UsageError, did_you_mean
from chatwin.options import Tell, checked, names_a_file, read_telling, silent


def read_config(tell: Tell = silent) -> dict[str, Any]:
    """The settings at the top of the file, over which goes the preset that they name, if any."""
    table = _document(tell)
    table.pop("presets", None)
    name = table.pop("preset") if isinstance(table.get("preset"), str) else None
    with _blaming_the_file():
        settings = _settings(table, tell)
    return settings if name is None else layered(settings, preset(name, tell))


def preset_names() -> list[str]:
    return list(_presets())


def preset(name: str, tell: Tell = silent) -> dict[str, Any]:
    """The change to Options that a preset asks for. Only this one is checked."""
    if name not in (presets := _presets()):
        known = f" There {'are' if len(presets) > 1 else 'is'} {', '.join(presets)}."
        way_out = known if presets else f" Add [presets.{name}] to {paths.config_file()}."
        raise UsageError(f"There is no preset {name!r}.{did_you_mean(name, presets) or way_out}")
    with _blaming_the_file(f", preset {name}"):
        return _settings(presets[name], tell)


def with_preset(values: Mapping[str, object], tell: Tell = silent) -> dict[str, Any]:
    """As `options.checked`, but `preset` may name settings for the other values to outrank."""
    others = dict(values)
    name = others.pop("preset", None)
    return layered({} if name is None else preset(str(name), tell), checked(others, tell))


def layered(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    """`upper` outranks `lower`. A projector fits one model, so it goes when that is replaced."""
    is_replaced = "model" in lower and upper.get("model", lower["model"]) != lower["model"]
    return {k: v for k, v in lower.items() if not (is_replaced and k == "mmproj")} | dict(upper)


def _document(tell: Tell = silent) -> dict[str, Any]:
    path = paths.config_file()
    with files.explaining_errors(path):
        if not paths.exists(path):
            return {}
    import tomllib

    with _blaming_the_file():
        return tomllib.loads(read_telling(path, tell))


def _presets() -> dict[str, dict[str, Any]]:
    presets = _document().get("presets", {})
    with _blaming_the_file():
        if not (isinstance(presets, dict) and all(isinstance(p, dict) for p in presets.values())):
            raise UsageError("each preset's settings go under a line [presets.NAME].")
    return presets


def _settings(table: Mapping[str, Any], tell: Tell) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, value in table.items():
        if name != "schema" and isinstance(value, dict):
            raise UsageError(f"{name} must be a single value. A preset starts with [presets.NAME].")
        if name == "preset":
            raise UsageError("preset takes a name in quotes, and one preset cannot name another.")
        if names_a_file(name, str(value)):
            value = paths.config_file().parent / paths.expand(str(value))
        settings |= checked({name: value}, tell)
    return settings


@contextmanager
def _blaming_the_file(place: str = "") -> Iterator[None]:
    try:
        yield
    except (ValueError, ChatwinError) as error:  # tomllib raises a ValueError
        raise UsageError(f"{paths.config_file()}{place}: {error}") from error
