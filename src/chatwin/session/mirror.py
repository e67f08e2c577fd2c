"""Keeps a session's chat equal to a `History`, so that a turn prefills only what is new.

Where the two agree, the session keeps its own exchanges: they have the reasoning, white space and
recalled passages that are in the KV cache, and that the caller strips or never saw.

That is safe when they agree from the start, since all that is kept then derives from text which the
caller has just sent. But a caller may drop its oldest exchanges, and a shifted cache still reflects
those. From then on an overlap must prove that this is the same chat: it must span two exchanges,
with more generated text than stock replies have. Without proof, the window is prefilled afresh.
"""

import zlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from chatwin.advice import Advice
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange, Note
from chatwin.errors import ChatwinError, WindowFull
from chatwin.events import Reply
from chatwin.prompt.sandbox import TemplateError
from chatwin.sequences import common_length
from chatwin.session.history import History, Key, key_of
from chatwin.session.opening import check_tools
from chatwin.session.relay import Stream
from chatwin.window import admission
from chatwin.window.manager import WindowManager

_PROOF = 200  # bytes of generated text once compressed, so that repetition proves nothing


@dataclass(frozen=True)
class _Overlap:
    dropped: int  # exchanges at the start of the session's chat that the history lacks
    same: int  # exchanges after those, on which the two agree
    is_trusted: bool = False
    knows_more: bool = False  # the cache may reflect text that the history lacks


class Mirror:
    def __init__(self) -> None:
        self._generated: set[str] = set()  # the replies of the chat that the session generated
        self._knows_more = False
        self._sizes: list[int] = []

    def share(self, chat: Chat, history: History) -> float:
        """How much of `chat` goes on in `history`, from 0 to 1."""
        overlap = self._overlap(chat, history)
        held = chat.exchanges[overlap.dropped :]
        if overlap.same:
            return overlap.same / len(held)
        agreed = held and common_length(key_of(held[0]), history.keys[0])
        return 1 / (1 + len(held)) if agreed else 0

    def left_out(self, chat: Chat) -> int:
        """The messages of the latest history that are outside the window."""
        return sum(self._sizes[: chat.start]) + sum(e.dropped for e in chat.exchanges[chat.start :])

    def follow(self, window: WindowManager, history: History) -> tuple[WindowManager, Exchange]:
        """A window on all but the last exchange of `history`, and that exchange."""
        chat, overlap = window.chat, self._overlap(window.chat, history)
        held = chat.exchanges[overlap.dropped :]
        kept = overlap.same if overlap.is_trusted else 0
        given = list(history.exchanges[kept:])
        is_extended = 0 < kept == len(held)
        if overlap.is_trusted and kept < len(held):
            given[0] = _grafted(held[kept], given[0])
            is_extended = given[0].messages[: len(held[kept].messages)] == held[kept].messages
        *new, asked = given

        options = replace(chat.options, system=history.system)
        fresh = Chat(options, exchanges=(*held[:kept], *new), tools=history.tools)
        _admit(window, fresh, asked)
        is_in_sight = is_extended or overlap.dropped + kept > chat.start
        if overlap.is_trusted and is_in_sight and not _overflow(window, new):
            window.evict(chat.starting_at(max(chat.start, overlap.dropped)))
            start = min(kept, window.chat.start - overlap.dropped)
            window.update(replace(fresh, id=chat.id, date=chat.date, start=start))
        else:
            window = _afresh(window, fresh)

        self._knows_more, self._sizes = overlap.is_trusted and overlap.knows_more, history.sizes
        self._generated &= {_reply(exchange) for exchange in history.exchanges}
        return window, asked

    def noting(self, events: Stream) -> Stream:
        with closing(events):
            for event in events:
                if isinstance(event, Reply):
                    self._generated.add(event.text.strip())
                yield event

    def _overlap(self, chat: Chat, history: History) -> _Overlap:
        ours, theirs = list(map(key_of, chat.exchanges)), history.keys[:-1]
        dropped, same = 0, common_length(ours, theirs)
        lacks_question = False
        for offset, key in enumerate(ours if theirs else ()):
            if len(ours) - offset <= same:
                break
            if key == theirs[0] or _is_end_of(key, history.exchanges[0]):
                length = 1 + common_length(ours[offset + 1 :], theirs[1:])
                if length > max(1, same):
                    dropped, same, lacks_question = offset, length, key != theirs[0]

        knows_more = self._knows_more or dropped > 0 or lacks_question
        replies = map(_reply, chat.exchanges[dropped : dropped + same])
        generated = "".join(reply for reply in replies if reply in self._generated)
        is_proven = same > 1 and len(zlib.compress(generated.encode())) >= _PROOF
        opens_alike = (chat.options.system, chat.tools) == (history.system, history.tools)
        return _Overlap(dropped, same, opens_alike and (is_proven or not knows_more), knows_more)


def _reply(exchange: Exchange) -> str:
    return exchange.reply.text.strip()


def _is_end_of(key: Key, given: Exchange) -> bool:
    """A client that drops single messages may have kept a reply without its question."""
    tail = () if given.question.text else key_of(given)[1:]
    return bool(tail) and key[-len(tail) :] == tail


def _grafted(own: Exchange, given: Exchange) -> Exchange:
    """`given`, with the session's own messages as far as they agree."""
    same = common_length(key_of(own), key_of(given))
    messages = [*own.messages[:same], *given.messages[same:]]
    if len(messages) == 1:  # it is asked again, perhaps under another schema
        messages[0] = messages[0].without(Note)
    return Exchange(tuple(messages), dropped=own.dropped if same == len(own.messages) else 0)


def _admit(window: WindowManager, chat: Chat, asked: Exchange) -> None:
    check_tools(window.slot, chat)
    if any(exchange.images for exchange in (*chat.exchanges, asked)):
        window.require_sight()
    try:
        admission.check_system(window.slot, chat)
        admission.check_message(window.slot, chat, asked.asking(asked.question))
    except TemplateError:
        raise
    except ChatwinError as error:
        raise WindowFull(window.ctx, error.message) from error


def _overflow(window: WindowManager, exchanges: Sequence[Exchange]) -> int:
    """How many of the first exchanges cannot fit, going by what was said alone.

    The policy does the rest. This only spares it from rendering a chat of megabytes.
    """
    tokens = 0
    for index in reversed(range(len(exchanges))):
        texts = (part.text for message in exchanges[index].messages for part in message.parts)
        tokens += sum(admission.estimate(window.slot, text) for text in texts)
        tokens += sum(map(len, window.prompter.image_tokens(exchanges[index].images)))
        if tokens > window.ctx:
            return index + 1
    return 0


def _afresh(old: WindowManager, chat: Chat) -> WindowManager:
    start = _overflow(old, chat.exchanges)
    if start and old.policy.ends_chat:
        raise WindowFull(old.ctx, Advice("Send fewer messages, or use {on_full}.", on_full="slide"))
    if start and not old.policy.slides:
        start = len(chat.exchanges)
    window = WindowManager(chat.starting_at(start), old.slot, old.notify, old.control.cancelled)
    window.forget_evicted()
    return window
