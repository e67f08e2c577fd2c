"""From what a caller names to the files of a message."""

import os
from collections.abc import Iterable
from pathlib import Path

from chatwin import files, paths
from chatwin.chat.messages import File
from chatwin.events import Info
from chatwin.text import printable
from chatwin.window.manager import WindowManager

Attachable = str | os.PathLike[str] | File


def read(window: WindowManager, named: Iterable[Attachable]) -> tuple[File, ...]:
    sources = [named] if isinstance(named, str | os.PathLike | File) else named
    return tuple(s if isinstance(s, File) else _read(window, os.fspath(s)) for s in sources)


def described(attached: tuple[File, ...]) -> str:
    return f"file {attached[0].name}" if len(attached) == 1 else "message with these files"


def _read(window: WindowManager, name: str) -> File:
    path = paths.expand(name)
    decoded = files.read(path, cancelled=window.pace.cancelled)
    if decoded.notice:
        window.notify(Info(decoded.notice))
    home = Path.home()
    label = Path("~", path.relative_to(home)) if path.is_relative_to(home) else path
    return File(printable(str(label)), decoded.text.rstrip("\n"))
