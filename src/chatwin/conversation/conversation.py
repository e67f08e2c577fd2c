"""What a user can do to a chat. A request that raises ChatwinError has changed nothing."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from chatwin import events
from chatwin.chat.attachments import Attachments, apart
from chatwin.chat.chat import Chat, Exchange
from chatwin.conversation import admission, keeping, opening
from chatwin.conversation.start import Start
from chatwin.conversation.turn import Turn
from chatwin.engine.cache import Pace
from chatwin.engine.slot import Slot
from chatwin.errors import WINDOW_FULL, ChatwinError
from chatwin.search import recall
from chatwin.search.passages import Passages
from chatwin.store.journal import Journal

_RECALL_BUDGET = 200  # tokens, or an eighth of the window if that is less


class Conversation:
    def __init__(self, start: Start, emit: events.Emit, cancelled: Callable[[], bool]) -> None:
        self.emit = emit
        self.pace = Pace(cancelled, lambda done, total: emit(events.Progress(done, total)))
        self.journal = Journal(lambda text: emit(events.Info(text)))
        self.attachments = Attachments()
        self.passages = Passages()
        self.last_reply: events.Reply | None = None
        self.exit_status: int | None = None
        self._given, self._retries = start.given, 0

        self.journal.saved = start.saved
        if start.saved:
            self.session = opening.reopened(start.chat, start.saved.chat, None, emit)
        else:
            self.session = opening.new(start.chat, None, emit)
        for path in start.files:
            self.attach(path)

    @property
    def chat(self) -> Chat:
        return self.session.chat

    @property
    def engine(self) -> Slot:
        return self.session.engine

    @property
    def last(self) -> Exchange:
        if not self.chat.exchanges:
            raise ChatwinError("There is no exchange yet. Send a message first.")
        return self.chat.exchanges[-1]

    @property
    def recalls(self) -> bool:
        options = self.chat.options
        return options.recall and options.on_full == "slide" and self.chat.start > 0

    def status(self) -> events.Ready:
        return events.Ready(
            ctx=self.session.ctx,
            used=self.session.used,
            role_tokens=self.session.role_tokens,
            slide=self.session.way_of_sliding,
            chat=self.chat.id,
            model=self.engine.engine.file.name,
            threads=self.engine.settings.threads,
            backend=self.engine.settings.backend,
            options=self.chat.options,
        )

    # Talking

    def send(self, text: str) -> None:
        began = time.perf_counter()
        exchange = Exchange(self.attachments.before(text))
        if not exchange.user.strip():
            raise ChatwinError("The message is empty.")
        admission.check_message(self.engine, self.chat, exchange)
        self.detach()
        self._retries = 0
        self._commit(replace(self.chat, unanswered=exchange.user))
        if not self._answer(self._with_recall(exchange), began) and self.exit_status is None:
            self.emit(events.Returned(exchange.user))

    def add(self, user: str, reply: str, *, pinned: bool = False) -> None:
        """Add an exchange that was not written here."""
        session, on_full = self.session, self.chat.options.on_full
        exchange = Exchange(user, reply, pinned=pinned)
        admission.check_message(self.engine, self.chat, exchange)
        if pinned:
            admission.check_pins(self.engine, self.chat.adding(exchange))
        elif on_full != "exit":
            exchange = admission.fitted(self.engine, self.chat, exchange)
        while (over := session.size_in_cache(self.chat.adding(exchange)) - session.ctx) > 0:
            if on_full == "exit":
                return self._stop_full()
            if not session.drop_history(over):
                session.cache.rewind(0)  # pins as sampled took more cells than their text needs
        if exchange.cut:
            left = admission.estimate(self.engine, reply[: exchange.cut])
            self.emit(events.Dropped("slide", 0, left))
        self._commit(replace(self.chat.adding(exchange), unanswered=self.chat.unanswered))
        return self._keep_headroom()

    def retry(self) -> None:
        self._retries += 1
        self._answer_again(replace(self.last, reply="", thinking="", cut=0))

    def rewrite(self, text: str) -> None:
        self._retries = 0
        written = self._answer_again(Exchange(text, pinned=self.last.pinned))
        if not written and self.exit_status is None:
            self.emit(events.Returned(text, replaces_last=True))

    def carry_on(self) -> None:
        if self.last.stop == "end":
            raise ChatwinError("The last reply is finished. Send a message to ask for more.")
        self._answer_again(self.last)

    def undo(self) -> Exchange:
        undone = self.last
        self._commit(self.chat.without_last())
        keeping.discard_chat(self.chat)
        return undone

    def attach(self, path: Path) -> int:
        """Put a file before the next message, and return its size in tokens."""
        attachments = self.attachments.adding(path)
        message = Exchange(attachments.before(""))
        admission.check_message(self.engine, self.chat, message, f"file {path.name}")
        self.attachments = attachments
        return admission.estimate(self.engine, attachments.texts[-1])

    def detach(self) -> None:
        self.attachments = Attachments()

    def pin(self, index: int, pinned: bool) -> None:
        changed = self.chat.pinning(index, pinned)
        if pinned:
            admission.check_pins(self.engine, changed)
        self.session.evict(changed)  # an old pin leaves as soon as it is let go
        self.session.chat = changed
        self.session.fit()  # a new pin may bring back an exchange that had left
        self._commit(self.chat)

    def _answer(self, exchange: Exchange, began: float) -> bool:
        """False if the turn stopped before anything new was written."""
        turn = Turn(self.session, exchange, self.pace, self._retries, began)
        answered, reply = turn.run(lambda partial: self._save(self.chat.adding(partial)))
        self.session.cache.restart_tally()
        self.last_reply = reply
        if written := reply.reply_tokens > 0 or reply.stop == "end":
            self._commit(self.chat.adding(answered))
        is_full = reply.stop == "full" and self.chat.options.on_full == "exit"
        if written or not is_full:
            self.emit(reply)
        if is_full:
            self._stop_full()
        elif written:
            self._keep_headroom()
        return written

    def _answer_again(self, exchange: Exchange) -> bool:
        """The last exchange stays until its replacement has begun."""
        began, whole, written = time.perf_counter(), self.chat, False
        self.session.chat = whole.without_last()
        try:
            admission.check_message(self.engine, self.chat, exchange)
            is_new = exchange.user != whole.exchanges[-1].user
            written = self._answer(self._with_recall(exchange) if is_new else exchange, began)
        finally:
            if written:
                keeping.discard_chat(self.chat)
            else:
                self.session.chat = whole
        return written

    def _with_recall(self, exchange: Exchange) -> Exchange:
        if not self.recalls:
            return exchange
        engine, chat = self.engine, self.chat
        budget, size = min(_RECALL_BUDGET, engine.ctx // 8), engine.prompter.tokenizer.count
        _, typed = apart(exchange.user)
        passages = recall.look_up(self.passages, chat, typed, budget, size)
        helped = replace(exchange, recalled=passages)
        if not passages or admission.least_window(engine, chat, helped) + budget > engine.ctx:
            return exchange
        self.emit(events.Recalled(passages))
        return helped

    def _keep_headroom(self) -> None:
        if self.last.pinned:  # a pin that was answered again may have outgrown the window
            self.session.fit()
        self.session.keep_headroom()
        self._commit(self.chat)

    def _stop_full(self) -> None:
        advice = "Run again with --on-full slide, or with a larger --ctx."
        if self.journal.holds(self.chat):
            advice = f"To go on: chatwin --resume {self.chat.id} --on-full slide"
        self.emit(events.Full(self.session.ctx, advice))
        self.exit_status = WINDOW_FULL

    # Changing the settings or the chat

    def configure(self, changes: Mapping[str, Any]) -> None:
        self.session = opening.reconfigured(self.chat.changing(changes), self.session)
        # What is set here now outranks the command line.
        self._given = {key: value for key, value in self._given.items() if key not in changes}
        self._commit(self.chat)

    def clear(self) -> None:
        self._snapshot()
        self.session = opening.new(Chat(self.chat.options), self.session, self.emit)
        self.detach()

    def resume(self, id_start: str) -> None:
        saved = self.journal.chats.read(id_start, self.chat.options)
        self._snapshot()
        chat = saved.chat.changing(self._given)
        self.session = opening.reopened(chat, saved.chat, self.session, self.emit)
        self.journal.saved = saved
        self.detach()

    def leave(self) -> None:
        self._snapshot()
        self.journal.chats.close()

    # Saving

    def _snapshot(self) -> None:
        if self.journal.holds(self.chat):
            self.session.shed_draft()
            if len(self.engine.cache.tokens) > self.session.role_tokens:
                keeping.keep_chat(self.engine, self.chat)

    def _commit(self, chat: Chat) -> None:
        self.session.chat = chat
        self._save(chat)

    def _save(self, chat: Chat) -> None:
        if chat.options.save and (saved_as := self.journal.record(chat)) != chat.id:
            self.session.chat = replace(self.chat, id=saved_as)
