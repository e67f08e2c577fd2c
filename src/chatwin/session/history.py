"""A chat that the caller keeps, and sends whole with every message, as OpenAI clients do."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, takewhile
from typing import Any

from chatwin.chat.messages import Exchange, Image, Message, Role, Text, ToolCall, ToolResult
from chatwin.errors import UsageError
from chatwin.files import require_unicode
from chatwin.tools.toolbox import Toolbox

type Json = Mapping[str, Any]
type Key = tuple[tuple[object, ...], ...]

_INSTRUCTING = ("system", "developer")


class History:
    """OpenAI-style messages and tool definitions, checked and grouped into exchanges.

    Templates want speakers to alternate. So messages in a row from one speaker are joined, a system
    message after the start counts as the user's, and a greeting answers an empty message.
    `system` is the system prompt if the messages bring none.
    """

    def __init__(
        self, messages: Sequence[Json], tools: Sequence[Json] = (), system: str | None = None
    ) -> None:
        own_system, self.exchanges, self.sizes = grouped(list(map(_without_blank, messages)))
        if not self.exchanges:
            raise UsageError("There is no message to answer.")
        self.system = system if own_system is None else own_system
        self.toolbox = Toolbox([dict(tool) for tool in tools])
        self.tools = tuple(tool.definition for tool in self.toolbox.tools.values())
        self.keys = list(map(key_of, self.exchanges))
        if self.exchanges[-1].reply.all(ToolCall):
            raise UsageError("The last message calls tools, so their results must follow it.")


def grouped(messages: Sequence[Json]) -> tuple[str | None, tuple[Exchange, ...], list[int]]:
    """The system prompt, the exchanges, and how many of `messages` each exchange stands for."""
    opening = list(takewhile(lambda message: message.get("role") in _INSTRUCTING, messages))
    groups: list[list[Message]] = []
    sizes: list[int] = []
    for role, run in groupby(messages[len(opening) :], _role):
        said = list(run)
        if role == "user" or not groups:
            groups.append([] if role == "user" else [Message.user("")])
            sizes.append(0)
        groups[-1] += _results(said, groups[-1][-1]) if role == "tool" else [_merged(role, said)]
        sizes[-1] += len(said)
    system = _joined([_text(message) for message in opening]) if opening else None
    return system, tuple(Exchange(tuple(group)) for group in groups), sizes


def key_of(exchange: Exchange) -> Key:
    """What of an exchange survives the way through a client."""
    return tuple(map(_message_key, exchange.messages))


def _message_key(message: Message) -> tuple[object, ...]:
    documents = message.attachments if message.role == "tool" else ()  # a long result became one
    text = documents[0].text if documents else message.content
    calls = ((call.id, call.name, _normal(call.text)) for call in message.all(ToolCall))
    return message.role, text.strip(), *calls, *message.all(Image)


def _normal(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), sort_keys=True)
    except ValueError, RecursionError:
        return arguments


def _without_blank(message: Json) -> Json:
    """Clients put white space beside a tool call, where the model wrote none."""
    is_blank = message.get("role") == "assistant" and str(message.get("content")).isspace()
    return {**message, "content": None} if is_blank else message


def _role(message: Json) -> Role:
    match role := message.get("role"):
        case "user" | "system" | "developer":
            return "user"
        case "assistant":
            return "assistant"
        case "tool":
            return "tool"
    raise UsageError(f"A role is system, developer, user, assistant or tool, not {role!r:.40}.")


def _merged(role: Role, said: list[Json]) -> Message:
    text = Text(_joined([_text(message, may_show=role == "user") for message in said]))
    calls = (call for message in said for call in _calls(message)) if role == "assistant" else ()
    images = (image for message in said for image in _images(message))
    return Message(role, (*images, text, *calls))


def _joined(texts: list[str]) -> str:
    return texts[0] if len(texts) == 1 else "\n\n".join(filter(str.strip, texts))


def _text(message: Json, *, may_show: bool = False) -> str:
    match message.get("content"):
        case None:
            return ""
        case str(text):
            return require_unicode(text)
        case [*parts]:
            texts = (_part(part) for part in parts if not (may_show and _url(part)))
            return require_unicode("\n".join(texts))
    raise UsageError("A message's content must be text, or a list of parts.")


def _part(part: object) -> str:
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
        case {"type": "image_url"}:
            raise UsageError(
                'An image must be in a user\'s message, as {"image_url": {"url": URL}}.'
            )
        case {"type": str(kind)} if kind != "text":
            raise UsageError(
                f"Content of type {kind!r:.40} is not supported. Text and image_url are."
            )
    raise UsageError('A part of a message must be {"type": "text", "text": TEXT}.')


def _url(part: object) -> str:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return url
    return ""


def _images(message: Json) -> Iterator[Image]:
    content = message.get("content")
    for url in filter(None, map(_url, content if isinstance(content, list | tuple) else ())):
        from chatwin.documents import images

        yield Image("image", images.from_url(url))


def _calls(message: Json) -> Iterator[ToolCall]:
    calls = message.get("tool_calls") or []
    for call in calls if isinstance(calls, list) else [None]:
        match call:
            case {"id": str(call_id), "function": {"name": str(name), "arguments": given}}:
                arguments = given if isinstance(given, str) else json.dumps(given)
                yield ToolCall(*map(require_unicode, (call_id, name, arguments)))
            case _:
                raise UsageError("A tool call needs an id, and a function's name and arguments.")


def _results(said: list[Json], calling: Message) -> Iterator[Message]:
    for message in said:
        answered = (c for c in calling.all(ToolCall) if c.id == message.get("tool_call_id"))
        if not (call := next(answered, None)):
            raise UsageError("A tool message needs the tool_call_id of a call just before it.")
        yield Message("tool", (ToolResult(call.id, call.name, _text(message)),))
