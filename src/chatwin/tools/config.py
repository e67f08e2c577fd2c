"""Reads MCP servers from a file, as Claude, Cursor, VS Code and their like save it.

Each server comes out in one of two forms: `command`, `args`, `env` and perhaps `cwd`; or `type`,
`url` and `headers`. Either may have `timeout` and `disabledTools`. Other keys are ignored, and
among them are those by which other programs approve calls.
"""

import json
import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

from chatwin import files, paths
from chatwin.errors import UsageError
from chatwin.text import printable
from chatwin.tools.tool import Json

_VARIABLE = re.compile(r"\$\{(?:env:)?((?:input:)?[\w-]+)(?::-([^}]*))?\}")
_TYPES = {"stdio": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}


def read(path: str | Path) -> dict[str, Json]:
    """The settings of each server that is not disabled, by its name."""
    import json5

    path = paths.expand(str(path))
    try:
        document = json5.loads(files.read(path).text)  # VS Code allows comments
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise UsageError(printable(f"{path} is not valid JSON: {cause}.")) from error
    match document:
        case (
            {"mcpServers": dict(entries)}
            | {"servers": dict(entries)}
            | {"mcp": {"servers": dict(entries)}}
        ):
            pass
        case _:
            raise UsageError(f'{path} has no "mcpServers" object, with a server under each name.')
    servers = {}
    for name, entry in entries.items():
        try:
            if not isinstance(entry, dict):
                raise ValueError("it must be an object")
            if not entry.get("disabled") and entry.get("enabled") is not False:
                servers[printable(name)] = _Entry(entry, path.absolute().parent).settings()
        except ValueError as error:
            raise UsageError(printable(f"{path}, server {name}: {error}.")) from error
    return servers


class _Entry:
    def __init__(self, entry: Json, folder: Path) -> None:
        self._entry = {key: value for key, value in entry.items() if value is not None}
        self._folder = folder
        workspace = folder.parent if folder.name in (".vscode", ".cursor") else folder
        self._variables = {"userHome": str(paths.expand("~")), "workspaceFolder": str(workspace)}

    def settings(self) -> Json:
        entry = self._entry
        url_key = next((key for key in ("url", "serverUrl", "httpUrl") if key in entry), None)
        written = entry.get("type", "stdio" if "command" in entry or not url_key else "http")
        kind = _TYPES.get(re.sub("[-_]", "", str(written).lower()))
        if kind is None:
            raise ValueError(f'"type" must be stdio, http or sse, not {written}')
        settings = self._process() if kind == "stdio" else self._address(kind, url_key or "url")
        if "timeout" in entry:
            if type(entry["timeout"]) not in (int, float) or not entry["timeout"] > 0:
                raise ValueError('"timeout" must be a number of seconds')
            settings["timeout"] = entry["timeout"]
        if disabled := self._list("disabledTools"):
            settings["disabledTools"] = disabled
        return settings

    def _process(self) -> Json:
        command, args = self._text("command", self._entry.get("command", "")), self._list("args")
        if not command.strip():
            raise ValueError('it needs a "command" or a "url"')
        if "envFile" in self._entry:
            raise ValueError('"envFile" is not read, so give the variables under "env"')
        is_whole_line = not args and " " in command and not shutil.which(_home(command))
        if is_whole_line and os.name != "nt":
            command, *args = shlex.split(command)
        settings = {"command": _home(command), "args": [*map(_home, args)], "env": self._map("env")}
        if "cwd" in self._entry:
            cwd = self._folder / _home(self._text("cwd", self._entry["cwd"]))
            if not cwd.is_dir():
                raise ValueError(f'its "cwd", {cwd}, is not a folder')
            settings["cwd"] = str(cwd)
        return settings

    def _address(self, kind: str, key: str) -> Json:
        url = self._text(key, self._entry.get(key, ""))
        if not re.match("https?://.", url, re.IGNORECASE):
            raise ValueError(f'"{key}" must start with http:// or https://')
        return {"type": kind, "url": url, "headers": self._map("headers")}

    def _list(self, key: str) -> list[str]:
        if not isinstance(values := self._entry.get(key, []), list):
            raise ValueError(f'"{key}" must be a list')
        return [self._text(key, value) for value in values]

    def _map(self, key: str) -> dict[str, str]:
        if not isinstance(values := self._entry.get(key, {}), dict):
            raise ValueError(f'"{key}" must be an object')
        return {name: self._text(key, each) for name, each in values.items() if each is not None}

    def _text(self, key: str, value: Any) -> str:
        if isinstance(value, int | float):  # a port or a switch, written without quotes
            return json.dumps(value)
        if not isinstance(value, str):
            raise ValueError(f'"{key}" must hold text')
        return _VARIABLE.sub(self._value, value)

    def _value(self, variable: re.Match[str]) -> str:
        name, default = variable.groups()
        if name.startswith("input:"):
            raise ValueError(f"only VS Code can ask for {variable[0]}, so use ${{env:NAME}}")
        value = self._variables.get(name, os.environ.get(name))
        if value is None and default is None:
            raise ValueError(f"the environment variable {name} is not set")
        return value or default or ""


def _home(word: str) -> str:
    """No shell stands between chatwin and a server to expand the ~."""
    return str(paths.expand("~")) + word[1:] if word == "~" or word.startswith("~/") else word
