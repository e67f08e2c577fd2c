"""Messages and tool definitions in the shape that a template takes, with all their text quoted."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from typing import Any

from chatwin.chat.messages import Message, ToolCall, ToolResult
from chatwin.prompt.call_learning import HERMES, ToolUse, call_turn, result_turn
from chatwin.prompt.dialects import REASONING_KEYS, Dialect
from chatwin.prompt.template import Turn

Quote = Callable[[str], str]


def function_of(tool: str) -> dict[str, Any]:
    """A definition with the optional fields that templates take for granted."""
    given = json.loads(tool)["function"]
    parameters = dict(given.get("parameters") or {"type": "object"})
    for schema in parameters.setdefault("properties", {}).values():
        # gpt-oss's template can print the default among several choices only if it is a string.
        if isinstance(schema, dict) and "default" in schema and schema.keys() & {"enum", "oneOf"}:
            schema["default"] = str(schema["default"])
    description = given.get("description") or ""
    return {"name": given["name"], "description": description, "parameters": parameters}


def definitions(tools: Sequence[str], quote: Quote) -> list[Turn]:
    return [{"type": "function", "function": _quoted(function_of(t), quote)} for t in tools]


class Steps:
    """Without `use`, as when a chat moves to a model that has no tools, steps are plain text."""

    def __init__(self, use: ToolUse | None, dialect: Dialect, quote: Quote) -> None:
        self._use, self._dialect, self._quote = use, dialect, quote

    def turns(self, steps: Sequence[Message], *, with_reasoning: bool) -> Iterator[Turn]:
        starts = [index for index, message in enumerate(steps) if message.role != "tool"]
        for start, stop in zip(starts, [*starts[1:], None], strict=True):
            said, *results = steps[start:stop]
            reasoning = self._quote(said.reasoning) if with_reasoning else None
            if self._use is None:
                yield from self._plain(said, results)
            elif self._use.renders_calls:
                yield from self._native(self._use, said, reasoning, results)
            else:
                yield from self._spelt_out(said, reasoning, results)

    def _native(
        self, use: ToolUse, said: Message, reasoning: str | None, results: list[Message]
    ) -> Iterator[Turn]:
        text = self._quote(said.text)
        if text and not use.keeps_text:
            text, reasoning = "", None if reasoning is None else f"{reasoning}\n\n{text}".strip()
        thought = "" if reasoning is None else reasoning or use.no_reasoning
        turn = {"role": "assistant", "content": text}
        turn |= dict.fromkeys(REASONING_KEYS if thought else (), thought)
        calls, answers = list(map(self._call, said.all(ToolCall))), list(map(self._result, results))
        if use.format.between:
            yield from (turn | {"tool_calls": calls}, *answers)
            return
        for call in calls:  # the template takes one call a message
            yield turn | {"tool_calls": [call]}
            yield from (answer for answer in answers if answer["tool_call_id"] == call["id"])
            turn = {"role": "assistant", "content": ""}

    def _spelt_out(
        self, said: Message, reasoning: str | None, results: list[Message]
    ) -> Iterator[Turn]:
        thought = self._dialect.opener + reasoning + self._dialect.ending if reasoning else ""
        calls = HERMES.between.join(map(self._envelope, said.all(ToolCall)))
        text = said.text and self._quote(said.text) + "\n"
        yield {"role": "assistant", "content": thought + text + HERMES.head + calls + HERMES.tail}
        yield from map(self._result, results)

    def _plain(self, said: Message, results: list[Message]) -> Iterator[Turn]:
        calls = (f"Calling {call.name} with {call.text}" for call in said.all(ToolCall))
        text = "\n".join([said.text, *calls]).strip()
        answers = (f"Result of {m.all(ToolResult)[0].name}:\n{m.prompt}" for m in results)
        yield {"role": "assistant", "content": _quoted(text, self._quote)}
        yield {"role": "user", "content": self._quote("\n\n".join(answers))}

    def _call(self, call: ToolCall) -> Turn:
        arguments = _arguments(call)
        shown = {"malformed": call.text} if arguments is None else arguments
        return call_turn(_short(call.id), *_quoted([call.name or "unknown", shown], self._quote))

    def _envelope(self, call: ToolCall) -> str:
        if (arguments := _arguments(call)) is None:
            text = call.text.removeprefix(HERMES.head.strip()).removesuffix(HERMES.tail.strip())
        else:
            text = json.dumps({"name": call.name, "arguments": arguments}, ensure_ascii=False)
        return str(_quoted(text.strip(), self._quote))

    def _result(self, message: Message) -> Turn:
        result = message.all(ToolResult)[0]
        name = _quoted(result.name or "unknown", self._quote)
        return result_turn(_short(result.id), name, self._quote(message.prompt))


def _arguments(call: ToolCall) -> dict[str, Any] | None:
    try:
        arguments = json.loads(call.text)
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def _short(identifier: str) -> str:
    """Mistral's templates demand nine letters or digits."""
    fits = re.fullmatch("[A-Za-z0-9]{9}", identifier)
    return identifier if fits else sha256(identifier.encode(errors="replace")).hexdigest()[:9]


def _quoted(value: Any, quote: Quote) -> Any:
    if isinstance(value, dict):
        return {_quoted(key, quote): _quoted(item, quote) for key, item in value.items()}
    if isinstance(value, list):
        return [_quoted(item, quote) for item in value]
    if isinstance(value, str):
        # The template's own bracket, as in `<function=NAME>`, must not complete a marker.
        return quote(value.encode(errors="replace").decode() + ">")[:-1]
    return value
