"""What is on this machine, for those who have no session open. None of it loads llama.cpp."""

from contextlib import closing

from chatwin.models.local import LocalModel, all_models
from chatwin.store.chats import Chats, SavedChat


def saved_chats(words: str = "", most: int | None = None) -> list[SavedChat]:
    """The latest first. With `words`, those whose title, or one exchange, has them all."""
    with closing(Chats()) as chats:
        return chats.search(words, most) if words else chats.recent(most or -1)


def recent_messages() -> list[str]:
    """What the user typed in saved chats, the latest first."""
    with closing(Chats()) as chats:
        return chats.prompts()


def local_models() -> list[LocalModel]:
    return list(all_models())
