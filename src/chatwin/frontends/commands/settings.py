"""Showing and changing settings, for /set and /preset."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from chatwin import ChatwinError, options, paths
from chatwin.frontends.commands import peers
from chatwin.frontends.commands.arguments import unquoted
from chatwin.frontends.events import Table
from chatwin.text import first_words

if TYPE_CHECKING:
    from chatwin import Session

_FILE_SETTINGS = ("system-file", "template", "schema", "mcp", "mmproj")


def name_and_value(argument: str) -> tuple[str, str | None]:
    if (ours := peers.setting(argument)) != argument:
        raise ChatwinError(f"Here that is /set {first_words(ours, 80)}")
    name, *value = re.split(r"\s*=\s*|\s+", argument, maxsplit=1)
    return name, unquoted(value[0]) if value else None


def changes(name: str, value: str, tell: Callable[[str], None]) -> dict[str, Any]:
    if (flag := name.replace("_", "-")) in _FILE_SETTINGS:
        if not value:
            return {"system": ""} if flag == "system-file" else {flag: None}
        if _is_pipe(value):
            raise ChatwinError(f"{value} is a pipe or a device, and may never end. Name a file.")
    parsed = options.parse_setting(name, value, tell)
    return {"save": True} if parsed == {"save": None} else parsed  # such a chat saves by default


def table(session: Session, names: Iterable[str]) -> Table:
    automatic = session.automatic()

    def shown(key: str) -> str:
        if key in automatic:
            return f"auto ({options.spell(automatic[key])})"
        value = getattr(session.options, key)
        return "none" if value in (None, "") else first_words(options.spell(value), 200)

    return Table.of([(spec.name, shown(spec.key)) for spec in map(options.spec_named, names)])


def _is_pipe(name: str) -> bool:
    path = paths.expand(name)
    return path.exists() and not (path.is_file() or path.is_dir())
