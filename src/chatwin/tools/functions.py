"""Makes a tool of a Python function, from its signature and its docstring."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from chatwin.errors import UsageError
from chatwin.tools.arguments import misfit
from chatwin.tools.tool import Json, Tool


class _QuietSchema(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012


def describe(function: Callable[..., Any]) -> Tool:
    # The keywords that a partial binds are the caller's, so the model neither sees nor sets them.
    named, bound = (
        (function.func, function.keywords) if isinstance(function, partial) else (function, {})
    )
    name = getattr(named, "__name__", type(named).__name__)
    if not callable(function):
        raise UsageError(f"A tool is a function or an OpenAI-style dict, not {function!r}.")
    if not name.isidentifier():
        raise UsageError(f"{name} cannot be a tool, as it has no name. Define it with def.")
    try:
        docstring = docstring_parser.parse(inspect.getdoc(named) or "")
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        parameters = {
            each.name: each
            for each in signature.parameters.values()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name not in bound
        }
        types = _types(named, parameters.values())
        # Aliases allow the names that pydantic keeps for itself, such as `_id` and `model_config`.
        fields: dict[str, Any] = {
            f"field_{key}": _field(each, types.get(key, Any)) for key, each in parameters.items()
        }
        model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
        schema = model.model_json_schema(schema_generator=_QuietSchema)
    except Exception as error:
        cause = str(error).partition("\n")[0].partition(". Set `")[0].rstrip(".")
        raise UsageError(
            f"{name} cannot be a tool: {cause}. Its parameters need types that JSON can express."
        ) from error
    for documented in docstring.params:
        if documented.description and documented.arg_name in schema["properties"]:
            described = schema["properties"][documented.arg_name]
            described.setdefault("description", " ".join(documented.description.split()))

    def run(arguments: Json, cancelled: Callable[[], bool]) -> str:
        try:
            converted = model.model_validate(arguments)
        except ValidationError as error:
            raise misfit(name, [(each["loc"], each["msg"]) for each in error.errors()]) from error
        call = signature.bind_partial()
        for key, parameter in parameters.items():
            # pydantic copies defaults, so the function is left to use its own.
            if key in arguments or isinstance(parameter.default, FieldInfo):
                call.arguments[key] = getattr(converted, f"field_{key}")
        call.apply_defaults()
        result = function(*call.args, **call.kwargs)
        if inspect.isawaitable(result):
            from chatwin.tools import background

            result = background.wait(result, cancelled)
        return _as_text(result)

    return Tool(name, (docstring.description or "").strip(), schema, run)


def _types(function: Any, parameters: Iterable[inspect.Parameter]) -> dict[str, Any]:
    """Of these alone, as another annotation may name what only a type checker imports."""
    written = {
        each.name: each.annotation for each in parameters if each.annotation is not each.empty
    }
    in_module = getattr(inspect.getmodule(function), "__dict__", {})
    names = getattr(inspect.unwrap(function), "__globals__", in_module)
    return get_type_hints(SimpleNamespace(__annotations__=written), names, include_extras=True)


def _field(parameter: inspect.Parameter, kind: Any) -> tuple[Any, Any]:
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[kind, Field(alias=parameter.name)], default


def _as_text(result: object) -> str:
    match result:
        case None:
            return ""
        case str():
            return result
        case bytes():
            return f"[{len(result):,} bytes of binary data]"
    config = ConfigDict(ser_json_inf_nan="strings")
    return TypeAdapter[Any](Any, config=config).dump_json(result, fallback=str).decode()
