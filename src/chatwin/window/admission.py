"""What may enter a window. Anything too large is refused whole, with the sizes and the way out."""

from collections.abc import Sequence
from dataclasses import replace

from chatwin import files
from chatwin.advice import Advice
from chatwin.chat import policy
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Document, Exchange, File, Image, Message
from chatwin.engine.slot import Slot
from chatwin.errors import ChatwinError

TALK_ROOM = 48  # the system prompt and the pins must leave at least this for an exchange
_REPLY_ROOM = 16  # a message must leave at least this for its reply
_SAMPLE = 32_000  # characters; enough to tell that a text is far too long


def check_system(slot: Slot, chat: Chat) -> None:
    _refuse_far_too_long(slot, "system prompt", chat.options.system or "")
    tokens = slot.prompter.size(chat.window.emptied())
    if tokens + TALK_ROOM > slot.ctx:
        what = "system prompt with its tools" if chat.tools else "system prompt"
        raise _too_large(slot, what, f"{tokens:,}", tokens + TALK_ROOM)


def check_message(slot: Slot, chat: Chat, exchange: Exchange, what: str = "message") -> None:
    _refuse_far_too_long(slot, what, files.require_unicode(exchange.question.prompt))
    if (needed := least_window(slot, chat, exchange)) > slot.ctx:
        raise _too_large(slot, what, f"{message_size(slot, exchange.question):,}", needed)


def with_documents(slot: Slot, chat: Chat, message: Message) -> Message:
    """If its files do not fit with room for a reply, they become documents."""
    if not message.attachments or fits(slot, chat, message):
        return message
    parts = (Document(p.name, p.text) if type(p) is File else p for p in message.parts)
    return replace(message, parts=tuple(parts))


def fits(slot: Slot, chat: Chat, message: Message) -> bool:
    room = slot.ctx - min(256, slot.ctx // 8)
    if message_size(slot, message) > room:
        return False
    return least_window(slot, chat, Exchange((message,))) <= room


def check_pins(slot: Slot, chat: Chat) -> None:
    kept = slot.prompter.size(policy.reset(chat).window)
    if kept + max(TALK_ROOM, slot.ctx // 8) > slot.ctx:
        raise ChatwinError(
            f"With this pin, what the model always sees would take {kept:,} of the window's "
            f"{slot.ctx:,} tokens and leave no room to talk. "
            + _way_out(slot, kept * 8 // 7 + TALK_ROOM)
        )


def fitted(slot: Slot, chat: Chat, given: Exchange, *, may_cut: bool) -> Exchange:
    """A given reply that is too long for the window keeps its tail, as a generated one does."""
    alone, reply, exchange = policy.reset(chat), given.reply.text, given
    surplus = len(reply) - _SAMPLE - 16 * slot.ctx
    if not may_cut:
        _refuse_far_too_long(slot, "exchange", reply)
    elif surplus > 0 and estimate(slot, reply) > 2 * slot.ctx:
        exchange = replace(given, cut=surplus)
    while (size := slot.prompter.size(alone.adding(exchange).window)) > slot.ctx:
        if not may_cut or exchange.cut == len(reply):
            tokens = estimate(slot, given.question.prompt + reply)
            raise _too_large(slot, "exchange", f"{tokens:,}", max(size, tokens))
        exchange = replace(exchange, cut=(exchange.cut + len(reply) + 1) // 2)
    return exchange


def least_window(slot: Slot, chat: Chat, exchange: Exchange) -> int:
    return len(slot.prompter.prompt(policy.reset(chat).window, exchange)) + _REPLY_ROOM


def message_size(slot: Slot, message: Message) -> int:
    images = slot.prompter.image_tokens(message.all(Image))
    return estimate(slot, files.require_unicode(message.prompt)) + sum(map(len, images))


def file_size(slot: Slot, file: File, among: Sequence[File]) -> int:
    """The images of a message share its room."""
    if not isinstance(file, Image):
        return estimate(slot, file.text)
    images = [other for other in among if isinstance(other, Image)]
    return len(slot.prompter.image_tokens(images)[images.index(file)])


def estimate(slot: Slot, text: str) -> int:
    """Tokens in `text`, scaled up from its start if that alone overfills the window."""
    count, sample = slot.prompter.tokenizer.count, text[: max(_SAMPLE, 8 * slot.ctx)]
    if len(sample) < len(text) and count(sample) > slot.ctx:
        return count(sample) * len(text) // len(sample)
    return count(text)


def _refuse_far_too_long(slot: Slot, what: str, text: str) -> None:
    """Rendering and tokenizing megabytes would take seconds."""
    if len(text) > _SAMPLE and (tokens := estimate(slot, text)) > 2 * slot.ctx:
        raise _too_large(slot, what, f"about {tokens:,}", tokens * 11 // 10)


def _too_large(slot: Slot, what: str, size: str, needed: int) -> ChatwinError:
    return ChatwinError(
        f"The {what} is {size} tokens, which leaves no room to talk in a window of {slot.ctx:,}. "
        + _way_out(slot, needed)
    )


def _way_out(slot: Slot, needed: int) -> str:
    roomy = -(-(needed + max(512, needed // 2)) // 256) * 256
    trained = slot.engine.header.trained_length or roomy
    if needed > trained:
        return (
            f"It would take {needed:,}, and this model stops at {trained:,}. "
            "Shorten it, or use a model with a larger window."
        )
    if roomy > trained:
        return Advice("{ctx} would hold it, and is this model's largest window.", ctx=trained)
    return Advice("{ctx} would hold it, with room to go on talking.", ctx=roomy)
