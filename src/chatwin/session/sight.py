"""A slot loads its projector only when it must. These load it for images that are already there."""

from collections.abc import Iterable

from chatwin.chat.messages import File, Image
from chatwin.errors import Cancelled, ChatwinError
from chatwin.events import Info
from chatwin.window.manager import WindowManager


def any_image(files: Iterable[File]) -> bool:
    return any(isinstance(file, Image) for file in files)


def offer(window: WindowManager) -> None:
    """A model that cannot see goes on with the chat, and the user is told what it misses."""
    try:
        window.require_sight()
    except Cancelled:
        raise
    except ChatwinError as error:
        kept = "This chat's images are kept, but the model gets only their names."
        window.notify(Info(f"{kept} " + error.message))
