"""What undo, retry and edit have replaced, for restore. It is held in memory alone."""

from dataclasses import replace

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange
from chatwin.errors import ChatwinError


class Versions:
    def __init__(self) -> None:
        self._earlier: list[Chat] = []
        self._has_moved_on = False

    def keep(self, chat: Chat) -> None:
        """The last exchange of `chat` is about to be taken back or replaced."""
        if self._has_moved_on or not self._belongs_to(chat):
            self._earlier, self._has_moved_on = [], False
        self._earlier.append(chat)

    def move_on(self) -> None:
        """A new exchange has been added."""
        self._has_moved_on = True

    def latest(self, current: Chat) -> Exchange:
        """The exchange that `restore` would bring back."""
        if not self._belongs_to(current):
            raise ChatwinError(
                "There is nothing to restore, as no undo, retry or edit came before."
            )
        return self._earlier[-1].exchanges[-1]

    def restore(self, current: Chat) -> Chat:
        """The latest version. It is a fork of `current` if that has exchanges that would be lost.

        A reply that makes way goes to the back of the line, so restoring again visits each in turn.
        """
        exchange, version = self.latest(current), self._earlier.pop()
        last = len(version.exchanges) - 1
        is_swap = not self._has_moved_on and last < len(current.exchanges)
        is_pinned = last in (current if is_swap else version).pins
        restored = current.up_to(last).adding(exchange, pinned=is_pinned)
        if self._has_moved_on or len(current.exchanges) > len(version.exchanges):
            self._earlier.clear()
            return restored.forked()
        if len(current.exchanges) == len(version.exchanges):
            self._earlier.insert(0, current)
        return replace(restored, unanswered=current.unanswered)

    def _belongs_to(self, chat: Chat) -> bool:
        return bool(self._earlier) and self._earlier[-1].id == chat.id
