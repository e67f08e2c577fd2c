"""What a user can do to a chat. A request that raises ChatwinError has changed nothing."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from chatwin import files
from chatwin.cache.kv import Pace
from chatwin.chat import policy, recall
from chatwin.chat.chat import Chat, Exchange
from chatwin.chat.passages import Passages
from chatwin.conversation import engine, events
from chatwin.conversation.attachments import Attachments
from chatwin.conversation.session import REPLY_ROOM, TALK_ROOM, Session
from chatwin.conversation.turn import Turn
from chatwin.errors import ChatwinError
from chatwin.options import DEFAULT_CTX
from chatwin.store import snapshots
from chatwin.store.chats import Saved
from chatwin.store.journal import Journal

_FULL_STATUS = 3
_EXCHANGES_SHOWN_ON_RESUME = 2
_RECALL_BUDGET = 200  # tokens, or an eighth of the window if that is less


class Conversation:
    session: Session

    def __init__(
        self, chat: Chat, saved: Saved | None, emit: events.Emit, cancelled: Callable[[], bool]
    ) -> None:
        self.emit = emit
        self.pace = Pace(cancelled, lambda done, total: emit(events.Progress(done, total)))
        self.journal = Journal(lambda text: emit(events.Info(text)))
        self.attachments = Attachments()
        self.passages = Passages()
        self.last_reply: events.Reply | None = None
        self.exit_status: int | None = None
        self._retries = 0
        self._enter(chat, None, saved)

    @property
    def chat(self) -> Chat:
        return self.session.chat

    @property
    def last(self) -> Exchange:
        if not self.chat.exchanges:
            raise ChatwinError("There is no exchange yet. Send a message first.")
        return self.chat.exchanges[-1]

    def status(self) -> events.Ready:
        session, chat = self.session, self.chat
        return events.Ready(
            ctx=session.ctx,
            used=session.used,
            role_tokens=session.role_tokens,
            slide=session.way_of_sliding,
            chat=chat.id,
            model=session.engine.file.name,
            threads=session.engine.settings.threads,
            backend=session.engine.settings.backend,
            options=chat.options,
        )

    # Talking

    def send(self, text: str) -> None:
        began = time.perf_counter()
        exchange = Exchange(self.attachments.before(text))
        if not exchange.user.strip():
            raise ChatwinError("The message is empty.")
        self._check_fits(exchange)
        self.detach()
        self._retries = 0
        self._commit(replace(self.chat, unanswered=exchange.user))
        if not self._answer(self._with_recall(exchange), began) and self.exit_status is None:
            self.emit(events.Returned(exchange.user))

    def add(self, user: str, reply: str, *, pinned: bool = False) -> None:
        """Add an exchange that was not written here."""
        session, on_full = self.session, self.chat.options.on_full
        exchange = Exchange(
            files.require_unicode(user), files.require_unicode(reply), pinned=pinned
        )
        self._check_fits(exchange)
        if pinned:
            self._check_pins(self.chat.adding(exchange))
        elif on_full != "exit":
            exchange = self._shortened_to_fit(exchange)
        while (over := self._size_with(exchange) - session.ctx) > 0:
            if on_full == "exit" or not session.drop_history(over):
                self._stop_full()
                return
        self._close_turn(exchange)

    def retry(self) -> None:
        self._retries += 1
        self._answer_again(replace(self.last, reply="", thinking="", cut=0))

    def rewrite(self, text: str) -> None:
        """Replace the last message. Its old exchange stays until the new reply begins."""
        self._retries = 0
        self._answer_again(Exchange(text, pinned=self.last.pinned))

    def carry_on(self) -> None:
        if self.last.stop == "end":
            raise ChatwinError("The last reply is finished. Send a message to ask for more.")
        self._answer_again(self.last)

    def undo(self) -> Exchange:
        undone = self.last
        self._commit(self.chat.without_last())
        return undone

    def attach(self, path: Path) -> int:
        """Put a file before the next message, and return its size in tokens."""
        attachments = self.attachments.adding(path)
        self._check_fits(Exchange(attachments.before("")), f"file {path.name}")
        self.attachments = attachments
        return self.session.prompter.tokenizer.count(attachments.texts[-1])

    def detach(self) -> None:
        self.attachments = Attachments()

    def pin(self, index: int, pinned: bool) -> None:
        changed = self.chat.pinning(index, pinned)
        if pinned:
            self._check_pins(changed)
        self.session.evict(changed)  # an old pin leaves as soon as it is let go
        self._commit(changed)
        self.session.fit()  # a pin may bring back an exchange that had left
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

    def _answer_again(self, exchange: Exchange) -> None:
        began, whole = time.perf_counter(), self.chat
        self.session.chat = whole.without_last()
        written = False
        try:
            self._check_fits(exchange)
            is_new = exchange.user != whole.exchanges[-1].user
            written = self._answer(self._with_recall(exchange) if is_new else exchange, began)
        finally:
            if not written:
                self.session.chat = whole

    def _close_turn(self, exchange: Exchange) -> None:
        self._commit(replace(self.chat.adding(exchange), unanswered=self.chat.unanswered))
        self._keep_headroom()

    def _keep_headroom(self) -> None:
        self.session.keep_headroom()
        self._commit(self.chat)

    def _stop_full(self) -> None:
        advice = "Run again with --on-full slide, or with a larger --ctx."
        if self.journal.holds(self.chat):
            advice = f"To go on: chatwin --resume {self.chat.id} --on-full slide"
        self.emit(events.Full(self.session.ctx, advice))
        self.exit_status = _FULL_STATUS

    def _with_recall(self, exchange: Exchange) -> Exchange:
        if not self.recalls:
            return exchange
        session = self.session
        budget = min(_RECALL_BUDGET, session.ctx // 8)
        passages = recall.look_up(
            self.passages, self.chat, exchange.user, budget, session.prompter.tokenizer.count
        )
        helped = replace(exchange, recalled=passages)
        if not passages or self._least_window(helped) + budget > session.ctx:
            return exchange
        self.emit(events.Recalled(passages))
        return helped

    @property
    def recalls(self) -> bool:
        options = self.chat.options
        return options.recall and options.on_full == "slide" and self.chat.start > 0

    # Sizes

    def _least_window(self, exchange: Exchange) -> int:
        prompt = self.session.prompter.prompt(policy.reset(self.chat).window, exchange)
        return len(prompt) + REPLY_ROOM

    def _check_fits(self, exchange: Exchange, what: str = "message") -> None:
        session = self.session
        session.refuse_far_too_long(what, files.require_unicode(exchange.user))
        if (needed := self._least_window(exchange)) > session.ctx:
            raise session.too_large(what, session.prompter.tokenizer.count(exchange.user), needed)

    def _check_pins(self, chat: Chat) -> None:
        session = self.session
        kept = session.size(policy.reset(chat))
        if kept + max(TALK_ROOM, session.ctx // 8) > session.ctx:
            raise ChatwinError(
                f"The role and the pins would take {kept:,} of the window's {session.ctx:,} tokens "
                "and leave no room to talk. /unpin another, or /set ctx higher."
            )

    def _size_with(self, exchange: Exchange) -> int:
        history = self.session.prompter.history(self.chat.adding(exchange).window)
        return self.session.cache.size_for(history)

    def _shortened_to_fit(self, exchange: Exchange) -> Exchange:
        """Under slide, a given reply too long for the window keeps its tail, as any other does."""
        session, alone = self.session, policy.reset(self.chat)
        count = session.prompter.tokenizer.count
        shortened = exchange
        while (size := session.size(alone.adding(shortened))) > session.ctx:
            if self.chat.options.on_full != "slide" or shortened.cut == len(exchange.reply):
                raise session.too_large("exchange", count(exchange.user + exchange.reply), size)
            shortened = replace(shortened, cut=(shortened.cut + len(exchange.reply) + 1) // 2)
        if shortened.cut:
            self.emit(events.Dropped("slide", 0, count(exchange.reply[: shortened.cut])))
        return shortened

    # Changing the settings or the chat

    def configure(self, changes: dict[str, Any]) -> None:
        chat = self.chat
        self._enter(replace(chat, options=chat.options.changing(changes)), self.session)
        self._commit(self.chat)

    def clear(self) -> None:
        self._switch(Chat(self.chat.options), None)

    def resume(self, id_start: str) -> None:
        saved = self.journal.chats.read(id_start, self.chat.options)
        self._switch(saved.chat, saved)

    def leave(self) -> None:
        self._snapshot()
        self.journal.chats.close()

    def _switch(self, chat: Chat, saved: Saved | None) -> None:
        self._snapshot()
        self._enter(chat, self.session, saved)
        self.detach()

    def _snapshot(self) -> None:
        if self.journal.holds(self.chat):
            self.session.snapshot_chat()

    def _enter(self, chat: Chat, old: Session | None, saved: Saved | None = None) -> None:
        """Nothing changes until the chat is known to open with its options."""
        loaded = engine.load(chat.options, old.engine if old else None)
        chat = replace(chat, options=replace(chat.options, model=str(loaded.file.path)))
        session = Session(chat, loaded, self.emit)
        session.size(chat)  # the template may refuse what another has written

        earlier_ctx = loaded.ctx
        if saved:
            earlier_ctx = saved.chat.options.ctx or DEFAULT_CTX
            self.journal.saved = saved
            latest = chat.exchanges[-_EXCHANGES_SHOWN_ON_RESUME:]
            self.emit(events.Reopened(chat.id, len(chat.exchanges), latest))
        if old and old.chat.id == chat.id and not saved:
            earlier_ctx = old.ctx
            session.take_over(old)
        else:
            loaded.cache.drop_shifted()
        if loaded.ctx > earlier_ctx:
            room = loaded.ctx - session.limits.headroom
            session.chat = policy.refill(session.chat, session.size, room)
        if saved:
            session.restore(snapshots.chat_name(chat.id))
        session.fit()
        self.session = session
        if saved and chat.unanswered:
            self.emit(events.Returned(chat.unanswered))

    # Saving

    def _commit(self, chat: Chat) -> None:
        self.session.chat = chat
        self._save(chat)

    def _save(self, chat: Chat) -> None:
        if chat.options.save and (saved_as := self.journal.record(chat)) != chat.id:
            self.session.chat = replace(self.chat, id=saved_as)
