"""Keeps a session's chats saved as they change. A failure to save never stops a chat.

What goes to disk is the chat without its private exchanges. While saving is off, nothing is added
to the saved chat, but what the user takes back is still erased from it. A chat that was opened with
saving off is left as it is.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

from chatwin.advice import Advice
from chatwin.chat.chat import Chat, new_id
from chatwin.chat.messages import Exchange, Message, Passage
from chatwin.events import Info, Notify
from chatwin.options import Options
from chatwin.sequences import common_length
from chatwin.store.chats import Chats, Conflict, Saved
from chatwin.store.database import StoreError


class Journal:
    def __init__(self, notify: Notify, *, saves_options: bool = True) -> None:
        """Without `saves_options`, a reopened chat keeps the options that it was saved with."""
        self._chats, self._notify, self._saves_options = Chats(), notify, saves_options
        self._saved: dict[str, Saved] = {}
        self._unsaved: dict[str, Chat] = {}  # every later save tries these again
        self._writable: set[str] = set()  # the chats for which saving has been on
        self._failure: StoreError | None = None
        self._deleted_question: Message | None = None  # its reply may still be in progress

    def read(self, id_start: str | None, defaults: Options) -> Chat:
        saved = self._chats.read(id_start, defaults)
        if unsaved := self._unsaved.get(saved.chat.id):
            return unsaved.reopened(defaults)
        self._saved[saved.chat.id] = saved
        if defaults.save:
            self._writable.add(saved.chat.id)
        return saved.chat

    def holds(self, chat: Chat) -> bool:
        """Whether all that was said in `chat` is on disk right now."""
        if (saved := self._saved.get(chat.id)) and saved.chat.exchanges == chat.exchanges:
            with suppress(StoreError):
                return self._chats.is_current(saved)
        return False

    def record(self, chat: Chat) -> Chat:
        """Save the chat, and return it as it goes on, which is under a new id after a conflict."""
        self.catch_up(besides=chat.id)
        if chat.exchanges and chat.exchanges[-1].question is self._deleted_question:
            chat = _made_private(chat, [len(chat.exchanges) - 1])
        return self._write(chat)

    def catch_up(self, besides: str = "") -> None:
        for chat in [chat for chat in self._unsaved.values() if chat.id != besides]:
            self._write(chat)

    def keep_only(self, chats: Iterable[Chat]) -> None:
        """Free the copies of chats that can no longer be written without being read again."""
        needed = {id for chat in (*chats, *self._unsaved.values()) for id in (chat.id, chat.parent)}
        self._saved = {id: saved for id, saved in self._saved.items() if id in needed}

    def close(self) -> None:
        """Raises StoreError if a chat could still not be saved."""
        self.catch_up()
        self._chats.close()
        if lost := ", ".join(self._unsaved):
            self._unsaved.clear()
            raise StoreError(
                f"The latest changes to chat {lost} could not be saved. {self._failure}"
            )

    def _write(self, chat: Chat) -> Chat:
        if chat.options.save:
            self._writable.add(chat.id)
        if chat.id not in self._writable:
            return chat
        previous, waiting = self._saved.get(chat.id), self._unsaved.pop(chat.id, None)
        stored = self._to_store(chat, waiting or (previous.chat if previous else None))
        if stored == previous.chat if previous else not stored.everything:
            return chat
        source = previous or self._saved.get(chat.parent)
        try:
            if self._failure and not self._failure.is_temporary:
                raise self._failure
            if source and not previous and self._chats.is_deleted(source):
                raise Conflict(was_deleted=True)
            self._saved[chat.id], self._failure = self._chats.write(stored, previous), None
        except Conflict as conflict:
            return self._write(self._after_conflict(chat, source, conflict.was_deleted))
        except StoreError as error:
            if not self._failure:
                advice = Advice(in_chat="/export FILE still writes the chat to a file.")
                self._tell(f"This chat is not being saved. {error} " + advice)
            self._unsaved[chat.id], self._failure = stored, error.with_traceback(None)
        return chat

    def _tell(self, text: str) -> None:
        self._notify(Info(text))

    def _to_store(self, chat: Chat, saved: Chat | None) -> Chat:
        chat = _without_private(chat)
        if not chat.options.save:
            if not saved:
                return Chat(chat.options)
            kept = common_length(chat.exchanges, saved.exchanges, lambda a, b: not _extends(a, b))
            return saved.up_to(kept)
        if saved and not self._saves_options:
            if chat.options.ctx != saved.options.ctx:
                # What left this call's smaller window should be back in the chat's own.
                pins = chat.pins | saved.up_to(len(chat.exchanges)).pins
                chat = replace(chat, start=min(saved.start, chat.start), pins=pins)
            return replace(chat, options=saved.options)
        return chat

    def _after_conflict(self, chat: Chat, previous: Saved | None, was_deleted: bool) -> Chat:
        fork = replace(chat, id=new_id(), parent="")
        if not (was_deleted and previous):
            self._tell(f"Another chatwin changed chat {chat.id}. This one goes on as {fork.id}.")
            return fork
        self._tell(
            f"Chat {previous.chat.id} has been deleted, and stays so. You can go on, and only what "
            f"you say from now on is kept, as chat {fork.id}."
        )
        public = (index for index, exchange in enumerate(chat.exchanges) if not exchange.private)
        deleted = [
            index
            for index, old in zip(public, previous.chat.everything, strict=False)
            if chat.exchanges[index].question.content == old.question.content
        ]
        self._deleted_question = chat.exchanges[deleted[-1]].question if deleted else None
        if chat.unanswered is previous.chat.unanswered:
            fork = replace(fork, unanswered=None)
        return _made_private(fork, deleted)


def _made_private(chat: Chat, indexes: list[int]) -> Chat:
    exchanges = list(chat.exchanges)
    for index in indexes:
        exchanges[index] = replace(exchanges[index], private=True)
    return replace(chat, exchanges=tuple(exchanges))


def _extends(exchange: Exchange, earlier: Exchange) -> bool:
    return exchange is earlier or exchange.extends(earlier)


def _without_private(chat: Chat) -> Chat:
    everything, length = chat.everything, len(chat.exchanges)
    if not any(map(attrgetter("private"), everything)):
        return chat
    public = [index for index, exchange in enumerate(everything) if not exchange.private]

    def stored(index: int) -> Exchange:
        """Recalled passages are left out after a private exchange, since they may quote it."""
        exchange = everything[index]
        if public[index : index + 1] == [index] or not exchange.question.all(Passage):
            return exchange
        messages = (exchange.question.without(Passage), *exchange.messages[1:])
        return replace(exchange, messages=messages)

    return replace(
        chat,
        exchanges=tuple(stored(index) for index in public if index < length),
        start=sum(index < chat.start for index in public),
        pins=frozenset(n for n, index in enumerate(public) if index in chat.pins),
        unanswered=stored(length) if length in public[-1:] else None,
    )
