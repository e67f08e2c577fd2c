"""Takes a session from one chat to another, and sees that none is lost on the way.

A chat is on disk if it can be. One that a fork leaves behind unsaved is held in memory instead.
"""

from collections.abc import Callable
from contextlib import suppress

from chatwin.chat.chat import Chat
from chatwin.errors import ChatwinError
from chatwin.store.journal import Journal
from chatwin.window.manager import WindowManager


class Keeper:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._held: dict[str, Chat] = {}

    def save(self, window: WindowManager) -> None:
        window.update(self._journal.record(window.chat))

    def change_to(self, window: WindowManager, chat: Chat) -> None:
        """Go on with another version of the window's chat, or with a fork of it."""
        if is_fork := chat.id != window.chat.id:
            self._hold_if_unsaved(window.chat)
        window.update(chat)
        if is_fork and chat.start == len(chat.exchanges):
            window.refill()
        window.fit()
        self.save(window)

    def leave(self, window: WindowManager) -> None:
        self._journal.catch_up()
        if self._journal.holds(window.chat):
            with suppress(ChatwinError):  # it is only a cache
                window.save_snapshot()

    def resume(
        self, window: WindowManager, id_start: str, reopen: Callable[[Chat], WindowManager]
    ) -> WindowManager:
        options = window.chat.options
        held = [chat for chat in self._held.values() if id_start and chat.id.startswith(id_start)]
        chat = held[0].reopened(options) if held else self._journal.read(id_start, options)
        self.leave(window)
        left, reopened = window.chat, reopen(chat)
        if self._held.pop(chat.id, None):
            self._hold_if_unsaved(left)
        self.forget_others(reopened)
        return reopened

    def forget_others(self, window: WindowManager) -> None:
        """Free the saved chats that were left for this one."""
        self._journal.keep_only([window.chat, *self._held.values()])

    def _hold_if_unsaved(self, chat: Chat) -> None:
        if not self._journal.holds(chat):
            self._held[chat.id] = chat
