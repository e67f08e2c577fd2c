"""Tool definitions and steps in the shape that a template takes, with all their text quoted."""

import json
import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

from chatwin.chat.messages import Message, ToolCall, ToolResult
from chatwin.prompt.call_learning import HERMES, ToolUse, call_turn, learn, result_turn
from chatwin.prompt.call_splitter import CallSplitter
from chatwin.prompt.dialects import REASONING_KEYS
from chatwin.prompt.template import Template, Turn
from chatwin.prompt.tokenizer import Tokenizer


class ToolPrompter:
    def __init__(self, template: Template, tokenizer: Tokenizer) -> None:
        self.use = learn(template)
        self._dialect, self._tokenizer, self._quote = template.dialect, tokenizer, tokenizer.quote

    def definitions(self, tools: Sequence[str]) -> list[Turn]:
        return [{"type": "function", "function": self._quoted(_function(tool))} for tool in tools]

    def splitter(self, tools: Sequence[str], prompt: str) -> CallSplitter:
        assert self.use
        schemas = {f["name"]: f["parameters"]["properties"] for f in map(_function, tools)}
        markers = self._tokenizer.markers_among(self.use.format.tags)
        return CallSplitter(self._dialect, prompt, self.use.format, schemas, markers)

    def turns(self, steps: Sequence[Message], *, with_reasoning: bool) -> Iterator[Turn]:
        starts = [index for index, message in enumerate(steps) if message.role != "tool"]
        for start, stop in zip(starts, [*starts[1:], None], strict=True):
            said, *results = steps[start:stop]
            reasoning = self._quote(said.reasoning) if with_reasoning else None
            if self.use is None:
                yield from self._plain(said, results)
            elif self.use.renders_calls:
                yield from self._native(self.use, said, reasoning, results)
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
        """For a template that ignores `tool_calls`, the step is put back as it was generated."""
        thought = self._dialect.opener + reasoning + self._dialect.ending if reasoning else ""
        calls = HERMES.between.join(map(self._envelope, said.all(ToolCall)))
        text = said.text and self._quote(said.text) + "\n"
        yield {"role": "assistant", "content": thought + text + HERMES.head + calls + HERMES.tail}
        yield from map(self._result, results)

    def _plain(self, said: Message, results: list[Message]) -> Iterator[Turn]:
        """For a chat that has moved to a model without tools."""
        calls = (f"Calling {call.name} with {call.text}" for call in said.all(ToolCall))
        text = "\n".join([said.text, *calls]).strip()
        answers = (f"Result of {m.all(ToolResult)[0].name}:\n{m.prompt}" for m in results)
        yield {"role": "assistant", "content": self._quoted(text)}
        yield {"role": "user", "content": self._quote("\n\n".join(answers))}

    def _call(self, call: ToolCall) -> Turn:
        arguments = _arguments(call)
        shown = {"malformed": call.text} if arguments is None else arguments
        return call_turn(_short(call.id), *self._quoted([call.name or "unknown", shown]))

    def _envelope(self, call: ToolCall) -> str:
        if (arguments := _arguments(call)) is None:
            text = call.text.removeprefix(HERMES.head.strip()).removesuffix(HERMES.tail.strip())
        else:
            text = json.dumps({"name": call.name, "arguments": arguments}, ensure_ascii=False)
        return str(self._quoted(text.strip()))

    def _result(self, message: Message) -> Turn:
        result = message.all(ToolResult)[0]
        name = self._quoted(result.name or "unknown")
        text = self._quote(message.prompt)
        if self.use and not self.use.tags_results:
            text = f"<tool_response>\n{text}\n</tool_response>"
        return result_turn(_short(result.id), name, text)

    def _quoted(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._quoted(key): self._quoted(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._quoted(item) for item in value]
        if isinstance(value, str):
            # The template's own bracket, as in `<function=NAME>`, must not complete a marker.
            return self._quote(value.encode(errors="replace").decode() + ">")[:-1]
        return value


def _function(tool: str) -> dict[str, Any]:
    """A definition with the optional fields that templates take for granted."""
    given = json.loads(tool)["function"]
    parameters = dict(given.get("parameters") or {"type": "object"})
    for schema in parameters.setdefault("properties", {}).values():
        # gpt-oss's template can print the default among several choices only if it is a string.
        if isinstance(schema, dict) and "default" in schema and schema.keys() & {"enum", "oneOf"}:
            schema["default"] = str(schema["default"])
    description = given.get("description") or ""
    return {"name": given["name"], "description": description, "parameters": parameters}


def _arguments(call: ToolCall) -> dict[str, Any] | None:
    try:
        arguments = json.loads(call.text)
    except ValueError, RecursionError:
        return None
    return arguments if isinstance(arguments, dict) else None


def _short(identifier: str) -> str:
    """Mistral's templates demand nine letters or digits."""
    fits = re.fullmatch("[A-Za-z0-9]{9}", identifier)
    return identifier if fits else sha256(identifier.encode(errors="replace")).hexdigest()[:9]
