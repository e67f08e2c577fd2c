"""A reply in OpenAI's shapes: one object, or chunks."""

import json
import secrets
import time
from collections.abc import Iterator
from typing import Any

from chatwin.events import Text, Thinking
from chatwin.frontends.server.job import Done
from chatwin.frontends.server.request import Request

Json = dict[str, Any]

_FIELDS = {Text: "content", Thinking: "reasoning_content"}


class Completion:
    def __init__(self, request: Request, model: str) -> None:
        self._request = request
        identifier = f"chatcmpl-{secrets.token_hex(12)}"
        self._head = {"id": identifier, "created": int(time.time()), "model": model}

    def whole(self, done: Done) -> Json:
        message: Json = {"role": "assistant", "content": ""}
        for kind, name in _FIELDS.items():
            if text := "".join(piece.text for piece in done.pieces if isinstance(piece, kind)):
                message[name] = text
        if calls := self._calls(done):
            message |= {"content": message["content"] or None, "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(done)}
        body = {**self._head, "object": "chat.completion", "choices": [choice]}
        return body | {"usage": _usage(done)} | _window(done)

    def first_chunk(self) -> Json:
        return self._chunk({"role": "assistant", "content": ""})

    def chunk(self, piece: Text | Thinking) -> Json:
        return self._chunk({_FIELDS[type(piece)]: piece.text})

    def last_chunks(self, done: Done) -> Iterator[Json]:
        """Each call is whole and alone in its chunk, since some clients lose it otherwise."""
        for index, call in enumerate(self._calls(done)):
            yield self._chunk({"tool_calls": [{"index": index, **call}]})
        yield self._chunk({}, _finish_reason(done)) | _window(done)
        if self._request.include_usage:
            yield self._chunk({}) | {"choices": [], "usage": _usage(done)}

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {**self._head, "object": "chat.completion.chunk", "choices": [choice]}

    def _calls(self, done: Done) -> list[Json]:
        return [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.text}}
            for c in done.reply.calls[: None if self._request.parallel_calls else 1]
        ]


def as_event(chunk: Json) -> str:
    return f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n"


def _finish_reason(done: Done) -> str:
    if done.reply.calls:
        return "tool_calls"
    return "stop" if done.reply.stop == "end" else "length"


def _usage(done: Done) -> Json:
    reply = done.reply
    prompt = reply.reused_tokens + reply.read_tokens
    return {
        "prompt_tokens": prompt,
        "completion_tokens": reply.reply_tokens,
        "total_tokens": prompt + reply.reply_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.reused_tokens},
    }


def _window(done: Done) -> Json:
    return {"chatwin": {"messages_left_out": done.left_out}}
