"""Keeps the open chat saved as it changes. A failure to save never stops the chat."""

from collections.abc import Callable
from dataclasses import replace

from chatwin.chat.chat import Chat, new_id
from chatwin.store.chats import Chats, Saved
from chatwin.store.database import StoreError


class Journal:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self.chats = Chats()
        self.saved: Saved | None = None
        self._tell = tell
        self._failure: StoreError | None = None

    def holds(self, chat: Chat) -> bool:
        return self.saved is not None and self.saved.chat.id == chat.id and not self._failure

    def record(self, chat: Chat) -> str:
        """Save the chat, and return the id that it goes by from now on."""
        previous = self.saved if self.saved and self.saved.chat.id == chat.id else None
        unchanged = chat == previous.chat if previous else not (chat.exchanges or chat.unanswered)
        if unchanged or (self._failure and not self._failure.passing):
            return chat.id
        try:
            while not (saved := self.chats.write(chat, previous)):
                taken, chat, previous = chat.id, replace(chat, id=new_id()), None
                self._tell(f"Another chatwin changed chat {taken}. This one goes on as {chat.id}.")
        except StoreError as error:
            if not self._failure:
                self._tell(f"This chat is not being saved, but /export still works. {error}")
            self._failure = error
        else:
            self.saved, self._failure = saved, None
        return chat.id
