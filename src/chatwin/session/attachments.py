"""From what a caller names to the files of a message."""

import os
from collections.abc import Iterable

from chatwin.chat.messages import File, Image
from chatwin.events import Info
from chatwin.session import sight
from chatwin.window.manager import WindowManager

type Attachable = str | os.PathLike[str] | File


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
    contents = iter(selection.contents)
    attached: list[File] = []
    for source in sources:
        if isinstance(source, Image):
            from chatwin.documents import images

            attached.append(Image(source.name, images.cleaned(source.data, source.name)))
        elif isinstance(source, File):
            attached.append(source)
        else:
            attached += (_file(label, content) for label, content in next(contents))
    if sight.any_image(attached):
        window.require_sight()
    return tuple(attached)


def _file(label: str, content: str | bytes) -> File:
    return (
        Image(label, content) if isinstance(content, bytes) else File(label, content.rstrip("\n"))
    )


def described(attached: tuple[File, ...]) -> str:
    return f"file {attached[0].name}" if len(attached) == 1 else "message with these files"
