"""A chat with a local language model that never runs out of context.

Start with `Session`. Whatever is slow to import is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from chatwin.errors import Cancelled, ChatwinError, NoAnswer, UsageError, WindowFull

if TYPE_CHECKING:
    from chatwin import events
    from chatwin.chat.messages import Document, Exchange, File, Image, Message
    from chatwin.session.history import History
    from chatwin.session.listings import local_models, recent_messages, saved_chats
    from chatwin.session.session import Session
    from chatwin.store.chats import SavedChat

__version__ = "1.1.0"
__all__ = [
    "Cancelled",
    "ChatwinError",
    "Document",
    "Exchange",
    "File",
    "History",
    "Image",
    "Message",
    "NoAnswer",
    "SavedChat",
    "Session",
    "UsageError",
    "WindowFull",
    "events",
    "local_models",
    "recent_messages",
    "saved_chats",
]

_MODULES = {
    "Session": "session.session",
    "History": "session.history",
    "SavedChat": "store.chats",
    **dict.fromkeys(["Document", "Exchange", "File", "Image", "Message"], "chat.messages"),
    **dict.fromkeys(["local_models", "recent_messages", "saved_chats"], "session.listings"),
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name == "events":
            return import_module("chatwin.events")
        if name not in _MODULES:
            raise AttributeError(f"module 'chatwin' has no attribute {name!r}")
        return getattr(import_module(f"chatwin.{_MODULES[name]}"), name)
