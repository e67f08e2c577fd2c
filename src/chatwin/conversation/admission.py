"""What may enter a window. Anything too large is refused whole, with the sizes and the way out."""

from dataclasses import replace

from chatwin import files
from chatwin.chat import policy
from chatwin.chat.chat import Chat, Exchange
from chatwin.engine.slot import Slot
from chatwin.errors import ChatwinError

TALK_ROOM = 48  # a role and its pins must leave at least this for an exchange
_REPLY_ROOM = 16  # a message must leave at least this for its reply
_SAMPLE = 32_000  # characters; enough to tell that a text is far too long


def check_role(engine: Slot, chat: Chat) -> None:
    _refuse_far_too_long(engine, "role", chat.options.system or "")
    tokens = engine.prompter.size(chat.window.emptied())
    if tokens + TALK_ROOM > engine.ctx:
        raise _too_large(engine, "role", f"{tokens:,}", tokens + TALK_ROOM)


def check_message(engine: Slot, chat: Chat, exchange: Exchange, what: str = "message") -> None:
    _refuse_far_too_long(engine, what, files.require_unicode(exchange.user))
    if (needed := least_window(engine, chat, exchange)) > engine.ctx:
        raise _too_large(engine, what, f"{estimate(engine, exchange.user):,}", needed)


def check_pins(engine: Slot, chat: Chat) -> None:
    kept = engine.prompter.size(policy.reset(chat).window)
    if kept + max(TALK_ROOM, engine.ctx // 8) > engine.ctx:
        raise ChatwinError(
            f"The role and the pins would take {kept:,} of the window's {engine.ctx:,} tokens "
            "and leave no room to talk. /unpin another, or /set ctx higher."
        )


def fitted(engine: Slot, chat: Chat, given: Exchange) -> Exchange:
    """Under slide, a given reply too long for the window keeps its tail, as any other does."""
    alone, length, exchange = policy.reset(chat), len(given.reply), given
    surplus = length - _SAMPLE - 16 * engine.ctx
    if chat.options.on_full != "slide":
        _refuse_far_too_long(engine, "exchange", given.reply)
    elif surplus > 0 and estimate(engine, given.reply) > 2 * engine.ctx:
        exchange = replace(given, cut=surplus)
    while (size := engine.prompter.size(alone.adding(exchange).window)) > engine.ctx:
        if chat.options.on_full != "slide" or exchange.cut == length:
            tokens = estimate(engine, given.user + given.reply)
            raise _too_large(engine, "exchange", f"{tokens:,}", max(size, tokens))
        exchange = replace(exchange, cut=(exchange.cut + length + 1) // 2)
    return exchange


def least_window(engine: Slot, chat: Chat, exchange: Exchange) -> int:
    return len(engine.prompter.prompt(policy.reset(chat).window, exchange)) + _REPLY_ROOM


def estimate(engine: Slot, text: str) -> int:
    """Tokens in `text`, scaled up from its start if that alone overfills the window."""
    count, sample = engine.prompter.tokenizer.count, text[: max(_SAMPLE, 8 * engine.ctx)]
    if len(sample) < len(text) and count(sample) > engine.ctx:
        return count(sample) * len(text) // len(sample)
    return count(text)


def _refuse_far_too_long(engine: Slot, what: str, text: str) -> None:
    """Rendering and tokenizing megabytes would take seconds."""
    if len(text) > _SAMPLE and (tokens := estimate(engine, text)) > 2 * engine.ctx:
        raise _too_large(engine, what, f"about {tokens:,}", tokens * 11 // 10)


def _too_large(engine: Slot, what: str, size: str, needed: int) -> ChatwinError:
    roomy = -(-(needed + 128) // 256) * 256
    trained = engine.engine.header.trained_length or roomy
    way_out = f"--ctx {min(roomy, trained)} would hold it"
    if needed > trained:
        way_out = f"It would take --ctx {roomy}, and this model stops at {trained:,}"
    return ChatwinError(
        f"The {what} is {size} tokens, which leaves no room to talk in a window of "
        f"{engine.ctx:,}. {way_out}."
    )
