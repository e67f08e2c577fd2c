"""From what a caller names to the files of a message."""

import os
from collections.abc import Iterable

from chatwin.chat.messages import File
from chatwin.events import Info
from chatwin.window.manager import WindowManager

Attachable = str | os.PathLike[str] | File


def read(window: WindowManager, named: Iterable[Attachable]) -> tuple[File, ...]:
    """The files that these paths, folders and globs stand for, each once and in their order."""
    sources = [named] if isinstance(named, str | os.PathLike | File) else list(named)
    if not sources:
        return ()
    from chatwin.documents.selection import Selection

    names = [os.fspath(source) for source in sources if not isinstance(source, File)]
    selection = Selection(names, window.control.cancelled)
    if notice := selection.notice:
        window.notify(Info(notice))
    texts = iter(selection.texts)
    attached: list[File] = []
    for source in sources:
        if isinstance(source, File):
            attached.append(source)
        else:
            attached += (File(label, text.rstrip("\n")) for label, text in next(texts))
    return tuple(attached)


def described(attached: tuple[File, ...]) -> str:
    return f"file {attached[0].name}" if len(attached) == 1 else "message with these files"
