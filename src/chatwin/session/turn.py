"""One turn of a chat: admit the message, recall, generate the reply, save it, and slide."""

import time
from dataclasses import replace

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange
from chatwin.chat.versions import Versions
from chatwin.errors import NoAnswer, WindowFull
from chatwin.events import Recalled, Reply
from chatwin.generation.generator import Generation
from chatwin.search.index import Index
from chatwin.session.relay import Stream
from chatwin.store.journal import Journal
from chatwin.window import admission
from chatwin.window.manager import WindowManager

_SAVE_EVERY = 2.0  # seconds
_RECALL_BUDGET = 200  # tokens, or an eighth of the window if that is less
_NO_ANSWER = {
    "end": "the model ended its reply without one. /retry asks again.",
    "max_tokens": "the reply reached max-tokens first. Allow more tokens, or turn think off.",
    "repetition": "the reply began to repeat itself first. /retry asks again.",
    "full": "the reply filled the window first. Use a larger ctx, or on-full slide.",
}


class Turn:
    def __init__(
        self, window: WindowManager, journal: Journal, index: Index, versions: Versions
    ) -> None:
        self._window, self._journal = window, journal
        self._index, self._versions = index, versions
        self._began = time.perf_counter()
        self._replaced: Chat | None = None

    def ask(self, asked: Exchange) -> Stream:
        window = self._window
        admission.check_message(window.slot, window.chat, asked)
        window.update(self._journal.record(replace(window.chat, unanswered=asked)))
        yield from self._answer(self._with_recall(asked))

    def replace_last(self, asked: Exchange, attempt: int = 0) -> Stream:
        """The last exchange stays until its replacement has begun."""
        window = self._window
        whole = self._replaced = window.chat
        admission.check_message(window.slot, whole.without_last(), asked)
        window.update(whole.without_last())
        try:
            is_new = asked.question != whole.exchanges[-1].question
            yield from self._answer(self._with_recall(asked) if is_new else asked, attempt)
        finally:
            if len(window.chat.exchanges) < len(whole.exchanges):
                window.update(whole)

    def _answer(self, asked: Exchange, attempt: int = 0) -> Stream:
        window = self._window
        generation = Generation(window, asked, attempt, self._began)
        saved_at = time.perf_counter()
        try:
            for event in generation.events():
                yield event
                if time.perf_counter() - saved_at > _SAVE_EVERY:
                    window.update(self._save(generation.exchange).without_last())
                    saved_at = time.perf_counter()
        finally:  # also when a decode fails, or the caller stops iterating
            reply = generation.summary()
            window.restart_tally()
            if generation.has_begun:
                self._keep(generation.exchange)
        ends_chat = reply.stop == "full" and window.policy.ends_chat
        if generation.has_begun or not ends_chat:
            yield reply
        if ends_chat:
            raise window_full(window, self._journal)
        if generation.has_begun:
            window.end_turn()
            window.update(self._journal.record(window.chat))
        _require_answer(reply)

    def _keep(self, answered: Exchange) -> None:
        if not self._replaced:
            self._versions.move_on()
        elif not answered.extends(self._replaced.exchanges[-1]):
            self._versions.keep(self._replaced)
        self._window.update(self._save(answered))

    def _save(self, answered: Exchange) -> Chat:
        chat = self._window.chat
        is_pinned = self._replaced is not None and len(chat.exchanges) in self._replaced.pins
        return self._journal.record(chat.adding(answered, pinned=is_pinned))

    def _with_recall(self, asked: Exchange) -> Exchange:
        window, slot, chat = self._window, self._window.slot, self._window.chat
        if not recalls(window):
            return asked
        budget, count = min(_RECALL_BUDGET, slot.ctx // 8), slot.prompter.tokenizer.count
        passages = self._index.recall(chat, asked.question, budget, count)
        helped = asked.asking(asked.question.adding(*passages))
        if not passages or admission.least_window(slot, chat, helped) + budget > slot.ctx:
            return asked
        window.notify(Recalled(tuple(passage.text for passage in passages)))
        return helped


def recalls(window: WindowManager) -> bool:
    return window.chat.options.recall and window.policy.slides and window.chat.start > 0


def window_full(window: WindowManager, journal: Journal) -> WindowFull:
    advice = "Run again with --on-full slide, or with a larger --ctx."
    if journal.holds(window.chat):
        advice = f"To go on: chatwin --resume {window.chat.id} --on-full slide"
    return WindowFull(window.ctx, advice)


def _require_answer(reply: Reply) -> None:
    if not reply.text.strip() and reply.stop != "interrupted":
        raise NoAnswer(f"There is no answer: {_NO_ANSWER[reply.stop]}")
