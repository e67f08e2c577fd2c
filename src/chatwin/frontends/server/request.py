"""The body of a request for a chat completion.

Only the fields that are named here reach a session, and none of them can stand for a file, or for
a URL to fetch.
"""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field, JsonValue, ValidationError

from chatwin import History
from chatwin.frontends.server.refusal import Refusal
from chatwin.options import checked

_SEEDS = 2**32 - 1
# These would change the answer, so each is refused unless it has a value that changes nothing.
_UNSUPPORTED: dict[str, list[object]] = {
    "n": [1],
    "logprobs": [False],
    "top_logprobs": [0],
    "logit_bias": [{}, []],
    "modalities": [["text"]],
    "audio": [],
    "functions": [[]],
    "function_call": ["none"],
    "reasoning_effort": [],
    "verbosity": ["medium"],
    "web_search_options": [],
    "grammar": [""],
}

Object = dict[str, JsonValue]


class _Named(BaseModel):
    name: str


class _Choice(BaseModel):
    function: _Named


class _Schema(BaseModel):
    definition: Object = Field({}, alias="schema")


class _Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Body(BaseModel, extra="allow"):
    messages: list[dict[str, Any]]
    tools: list[Object] | None = None
    tool_choice: Literal["auto", "none", "required"] | _Choice | None = None
    parallel_tool_calls: bool | None = None
    response_format: _Format | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    stop: str | list[str] | None = Field(None, max_length=1000)
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repeat_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None


@dataclass(frozen=True)
class Request:
    history: History
    options: dict[str, Any]  # for Session.complete
    stream: bool
    include_usage: bool
    parallel_calls: bool

    @property
    def is_chat(self) -> bool:
        """Clients ask for a title, tags or follow-ups in one message, which they do not stream."""
        return self.stream or sum(self.history.sizes) > 1


def parse(data: bytes, system: str | None) -> Request:
    """Raises Refusal or ChatwinError."""
    try:
        body = _Body.model_validate_json(data)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        param = place.partition(".")[0] or None
        message = f"{place or 'The body'}: {problem['msg']}."
        raise Refusal(400, "invalid_request", message, param) from None
    for name, harmless in _UNSUPPORTED.items():
        if (body.model_extra or {}).get(name) not in [None, *harmless]:
            raise Refusal(400, "unsupported_parameter", f"{name} is not supported.", name)

    tools = [] if body.tool_choice == "none" else body.tools or []
    return Request(
        History(body.messages, tools, system),
        {**_options(body), "must_call": _must_call(body)},
        stream=bool(body.stream),
        include_usage=bool(body.stream_options and body.stream_options.include_usage),
        parallel_calls=body.parallel_tool_calls is not False,
    )


def _options(body: _Body) -> dict[str, Any]:
    """Other local servers take -1 for no limit, no top-k and a random seed, so clients send it."""
    most = body.max_tokens if body.max_completion_tokens is None else body.max_completion_tokens
    penalties = {"repeat_penalty", "presence_penalty", "frequency_penalty"}
    options = body.model_dump(include={"top_p", "min_p", "stop", *penalties}) | {
        "temp": body.temperature,
        "max_tokens": None if most == -1 else most,
        "top_k": 0 if body.top_k == -1 else body.top_k,
        "seed": None if body.seed is None or body.seed == -1 else body.seed % _SEEDS,
        "schema": _schema(body.response_format),
    }
    given = {key: value for key, value in options.items() if value is not None}
    checked(given)  # a wrong value should not have to wait in the queue
    return given


def _schema(wanted: _Format | None) -> Object | None:
    if not wanted or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return {"type": "object"}
    if not wanted.json_schema:
        raise Refusal(400, "invalid_request", "json_schema is missing.", "response_format")
    return wanted.json_schema.definition


def _must_call(body: _Body) -> str | bool:
    choice = body.tool_choice
    return choice.function.name if isinstance(choice, _Choice) else choice == "required"
