"""Where chatwin keeps its files, and the paths that users type, drag and paste."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import platformdirs

VIEW_SOURCE = "view-source:"  # before a path, as in a browser, this asks for HTML as it is written
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")

# Unlike in a shell, a quote inside a name (Bob's) and a backslash before a letter (docs\a.md)
# stand for themselves.
_QUOTED = r"""(?<![^\s/:'"])(?:'([^']*)'|"([^"]*)")"""
_QUOTED_OR_ESCAPED = rf"{_QUOTED}|\\(\W)"
_WINDOWS_PATH = re.compile(r"""["']?([A-Za-z]:\\|\\\\\w)""")
_FILE_URL = re.compile(r"file:(?://(?:localhost)?(?=/))?(/.*)", re.IGNORECASE)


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


def from_typed(text: str) -> list[Path]:
    """The paths in `text`. Unquoted spaces part them if that finds a file or ends a glob."""
    whole = one_from_typed(text)
    several = list(map(one_from_typed, words(text)))
    if not several:
        return []
    first_is_complete = is_glob(several[0]) or str(several[0]).startswith(VIEW_SOURCE)
    is_several = first_is_complete or any(map(os.path.lexists, several))
    return several if is_several and not os.path.lexists(whole) else [whole]


def words(text: str) -> list[str]:
    """Only ASCII white space parts them: macOS names a screenshot with a narrow space."""
    return [word[0] for word in re.finditer(rf"(?:{_quoting(text)}|\S)+", text, re.ASCII)]


def is_glob(path: Path) -> bool:
    """A name that exists is that file, whatever characters it holds."""
    return bool(re.search(r"[*?]|\[.+\]", str(path))) and not os.path.lexists(path)


def one_from_typed(text: str) -> Path:
    """A path that need not exist: bare, quoted, escaped as a terminal drops it, or a file URL."""
    if os.path.lexists(literal := expand(text.strip())):
        return literal
    quoting_or_end = rf"{_quoting(text)}|\s+\Z"
    name = re.sub(quoting_or_end, lambda found: "".join(found.groups("")), text.lstrip())
    if url := _FILE_URL.fullmatch(name):
        from urllib.request import url2pathname

        # It is all a path: no part of it is a host, a query or a fragment.
        return Path(url2pathname("//" + url[1].replace("?", "%3F").replace("#", "%23")))
    return expand(name)


def _quoting(text: str) -> str:
    has_escapes = os.name != "nt" and not _WINDOWS_PATH.match(text.lstrip())
    return _QUOTED_OR_ESCAPED if has_escapes else _QUOTED


def exists(path: Path) -> bool:
    """Path.exists would take a file that is out of reach for none, and so hide it."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True
