"""What a conversation starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chatwin.chat.chat import Chat
from chatwin.store.chats import Saved


@dataclass(frozen=True)
class Start:
    chat: Chat
    saved: Saved | None = None  # the chat as it is stored, if it is being reopened
    files: tuple[Path, ...] = ()
    given: Mapping[str, Any] = field(default_factory=dict)  # these outrank a reopened chat's own
