"""Where chatwin keeps its files."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import platformdirs


def config_file() -> Path:
    return _folder(platformdirs.user_config_path) / "config.toml"


def data() -> Path:
    return _folder(platformdirs.user_data_path)


def cache() -> Path:
    return _folder(platformdirs.user_cache_path, under_home="cache")


def models() -> Path:
    return _from_environment("CHATWIN_MODELS") or data() / "models"


def _folder(usual: Callable[[str, Literal[False]], Path], under_home: str = "") -> Path:
    home = _from_environment("CHATWIN_HOME")
    return home / under_home if home else usual("chatwin", False)


def _from_environment(name: str) -> Path | None:
    value = os.environ.get(name)
    return expand(value).absolute() if value else None


def expand(typed: str) -> Path:
    # Unlike Path.expanduser, this leaves the ~ of an unknown user alone instead of raising.
    return Path(os.path.expanduser(typed))  # noqa: PTH111
