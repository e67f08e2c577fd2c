"""Images that are dragged into the terminal, which types their paths."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from chatwin import Cancelled, ChatwinError, events, paths
from chatwin.frontends import commands, requests
from chatwin.frontends.events import Event

if TYPE_CHECKING:
    from chatwin import Session

_LONGEST_LINE = 4000  # characters; a pasted log that names an image does not mean it


def is_only_images(text: str) -> bool:
    return _may_name_one(text) and all(map(_is_image, paths.from_typed(text)))


def images_in(text: str) -> list[Path]:
    words = paths.words(text) if _may_name_one(text) else []
    named = (paths.one_from_typed(word.rstrip(".,;:?!")) for word in words if _may_name_one(word))
    return list(filter(_is_image, named))


def send(session: Session, text: str, images: list[Path]) -> Iterator[Event]:
    """The message may be about the path itself, so it goes even if the images cannot."""
    try:
        yield events.Info(commands.handlers.attach(session, images))
    except Cancelled:
        raise
    except ChatwinError as error:
        yield events.Info("The message goes without the image. " + error.message)
    yield from requests.send(session, text)


def _may_name_one(text: str) -> bool:
    """A bare name, as in "what could logo.png be for?", is only a word."""
    is_line = len(text) <= _LONGEST_LINE and not {"\n", "\0"} & set(text.strip())
    return is_line and ("/" in text or os.sep in text)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in paths.IMAGE_SUFFIXES and path.is_file()
