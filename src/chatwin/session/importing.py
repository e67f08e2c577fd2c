"""A chat from OpenAI-style messages, which is the reverse of `transcript.as_json`.

The file may be a stranger's. So only what was said is taken from it, and never a setting.
"""

import json
from dataclasses import replace
from itertools import accumulate

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange
from chatwin.errors import ChatwinError
from chatwin.options import DEFAULT_CTX, Options
from chatwin.session.history import Json, grouped

MAX_BYTES = 256 * 1024**2
_LONG_TOKEN = 8  # characters, about twice the usual


def chat_from_json(text: str, source: str, options: Options) -> Chat:
    """A new chat with these `options`, but for its own system prompt. Errors name `source`."""
    try:
        system, exchanges, _ = grouped(_messages(text))
        if not exchanges:
            raise ChatwinError("It has no message from a user or an assistant.")
    except ChatwinError as error:
        raise ChatwinError(f"Cannot import {source}. {error}") from error
    *earlier, last = exchanges
    if last.messages[-1].role == "tool":  # /continue then has the model answer
        last = replace(last, stop="interrupted")
    unanswered = last if len(last.messages) == 1 else None
    said = tuple(earlier) if unanswered else (*earlier, last)
    start = _first_that_may_fit(said, options.ctx or DEFAULT_CTX)
    return Chat(replace(options, system=system), exchanges=said, start=start, unanswered=unanswered)


def _first_that_may_fit(exchanges: tuple[Exchange, ...], ctx: int) -> int:
    """Opening the chat fits it exactly. This only spares that from tokenizing megabytes."""
    sizes = (sum(len(m.content) for m in exchange.messages) for exchange in reversed(exchanges))
    return sum(total > ctx * _LONG_TOKEN for total in accumulate(sizes))


def _messages(text: str) -> list[Json]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ChatwinError(f"It is not JSON: {error}.") from error
    match document:
        case [*messages] | {"messages": [*messages]} if all(isinstance(m, dict) for m in messages):
            return messages
    raise ChatwinError(
        'It must be a list of messages, such as [{"role": "user", "content": "Hi"}].'
    )
