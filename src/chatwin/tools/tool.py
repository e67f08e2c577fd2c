"""A tool, and the definition of it that the model sees."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from chatwin.errors import UsageError
from chatwin.text import printable

type Json = dict[str, Any]
type Runner = Callable[[Json, Callable[[], bool]], str]  # takes the arguments and `cancelled`

# Colours, cursor movements and terminal titles, whose parameters would remain as litter.
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))")


def plain(text: str) -> str:
    return printable(_ESCAPE_SEQUENCE.sub("", text))


class ToolError(Exception):
    """A failed call, worded for the model."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json  # a JSON Schema, which the arguments must fit
    runner: Runner | None = None
    server: str | None = None

    @classmethod
    def from_definition(cls, definition: Json) -> Tool:
        """From OpenAI's form, with the fields under "function" or at the top."""
        try:
            function = json.loads(json.dumps(definition.get("function", definition)))
        except (TypeError, ValueError) as error:
            raise UsageError(f"A tool's definition must be JSON: {error}.") from error
        match function:
            case {"name": str(name)} if name.strip():
                description = function.get("description") or ""
                parameters = function.get("parameters") or {"type": "object", "properties": {}}
            case _:
                raise UsageError('A tool\'s definition needs a "name", under "function".')
        if not (isinstance(description, str) and isinstance(parameters, dict)):
            raise UsageError(f"The tool {name} needs text as description, an object as parameters.")
        return cls(name, description, parameters)

    @property
    def is_runnable(self) -> bool:
        """False for a bare definition, whose calls go back to the caller."""
        return self.runner is not None

    @property
    def definition(self) -> str:
        """OpenAI-style JSON. A schema that the caller wrote is shown as it was written."""
        parameters = _compact(self.parameters) if self.is_runnable else self.parameters
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return printable(json.dumps({"type": "function", "function": function}, ensure_ascii=False))


_NOISE = {"title", "$schema", "$id", "$comment"}
_MAPS_OF_SCHEMAS = {"properties", "patternProperties", "$defs", "definitions"}
_SCHEMAS = {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not"}


def _compact(root: Json) -> Json:
    """A generated schema without what costs tokens and tells the model nothing.

    Some templates show only the `type` of a parameter. So an optional one is shown without its
    null, and a definition that refers to no other is put in the place of each reference to it.
    """
    shared = root["$defs"] if isinstance(root.get("$defs"), dict) else {}
    leaves = {
        f"#/$defs/{name}": schema
        for name, schema in shared.items()
        if isinstance(schema, dict) and '"$ref"' not in json.dumps(schema)
    }

    def compact(schema: Any) -> Any:
        match schema:
            case list():
                return [compact(each) for each in schema]
            case {"anyOf": [dict(value), {"type": "null"}], "default": None, **rest}:
                return compact(value | rest)
            case {"$ref": str(reference), **rest} if reference in leaves:
                return compact(leaves[reference] | rest)
            case {"additionalProperties": False, **rest}:
                return compact(rest)
            case dict():
                return {key: inside(key, schema[key]) for key in schema if key not in _NOISE}
        return schema

    def inside(key: str, value: Any) -> Any:
        if key in _MAPS_OF_SCHEMAS and isinstance(value, dict):
            return {name: compact(schema) for name, schema in value.items()}
        return compact(value) if key in _SCHEMAS else value

    shown: Json = {"type": "object", "properties": {}} | compact(root)
    if shared:
        text, kept = json.dumps(shown), shown.pop("$defs")
        if used := {name: kept[name] for name in kept if f'"#/$defs/{name}' in text}:
            shown["$defs"] = used
    return shown
