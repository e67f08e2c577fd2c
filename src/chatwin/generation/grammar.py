"""Turns a JSON Schema into llguidance's grammar, or says why it cannot be enforced.

The grammar has one layout, that of `json.dumps`. Models know it well, and with no choice of white
space they cannot pad, and all the text between two values is forced.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jsonschema
from llguidance import LLMatcher
from referencing.jsonschema import DRAFT202012, specification_with

from chatwin.errors import UsageError, did_you_mean

_LATEST = jsonschema.Draft202012Validator
_KEYWORDS = {*_LATEST.VALIDATORS, *jsonschema.Draft7Validator.VALIDATORS} | {
    *("then", "else", "minContains", "maxContains"),
    *("$schema", "$id", "id", "$anchor", "$comment", "$defs", "definitions"),
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("contentEncoding", "contentMediaType"),
    # OpenAPI's and Gemini's, which rule out no answer.
    *("discriminator", "example", "nullable", "propertyOrdering"),
}
_ABOUT_OTHER_KEYS = {"additionalProperties", "patternProperties", "minProperties"}
_COMBINING = {"$ref", "anyOf", "oneOf"}

type Schema = dict[str, Any]


@lru_cache(maxsize=16)
def compile_schema(text: str) -> str:
    try:
        schema = json.loads(text)
        if not isinstance(schema, dict):
            raise UsageError("The schema must be a JSON object.")
        schema.pop("x-guidance", None)  # llguidance's own options can switch enforcement off
        _check_form(schema)
        parts = list(_subschemas(schema))
    except RecursionError as error:
        raise UsageError("The schema is nested too deeply.") from error
    for part in parts:
        _check_keywords(part)
    _grammar(schema)  # closing objects could hide an overlap between the choices of a oneOf
    _close_objects(parts)
    return _grammar(schema)


def _check_form(schema: Schema) -> None:
    is_named = isinstance(schema.get("$schema"), str)
    draft: Any = jsonschema.validators.validator_for(schema, _LATEST) if is_named else _LATEST
    if draft is jsonschema.Draft3Validator:
        raise _unenforceable("draft 3 is not supported")
    try:
        draft.check_schema(schema, format_checker=None)  # Python's regexes are not JSON Schema's
    except jsonschema.SchemaError as error:
        raise UsageError(f"The schema is invalid at {error.json_path}: {error.message}.") from error


def _subschemas(schema: Schema) -> Iterator[Schema]:
    draft = specification_with(schema.get("$schema", ""), default=DRAFT202012)
    parts = [schema]
    for part in parts:
        yield part
        parts += (inner for inner in draft.subresources_of(part) if isinstance(inner, dict))


def _check_keywords(schema: Schema) -> None:
    """llguidance refuses the keywords that it knows and lacks, but passes over any other."""
    for word in schema:
        if word not in _KEYWORDS and not word.startswith("x-"):
            advice = did_you_mean(word, _KEYWORDS) or " Begin a keyword of your own with x-."
            raise UsageError(f"The schema has the unknown keyword {word!r}.{advice}")
    if schema.get("minProperties", 0) > max(1, len(schema.get("required", ()))):
        raise _unenforceable("minProperties could be met by repeating a key")


def _close_objects(parts: list[Schema]) -> None:
    """An object that lists its keys gets no others, since small models invent them without end."""
    if any("allOf" in part or ("properties" in part and _COMBINING & set(part)) for part in parts):
        return  # an object's keys may be listed in several places
    for part in parts:
        listed = part.get("properties")
        if (
            listed
            and _ABOUT_OTHER_KEYS.isdisjoint(part)
            and {*part.get("required", ())} <= {*listed}
        ):
            part["additionalProperties"] = False


def _grammar(schema: Schema) -> str:
    try:
        grammar = LLMatcher.grammar_from_json_schema(
            json.dumps(schema),
            overrides={"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False},
        )
    except ValueError as error:
        raise _unenforceable(str(error)) from error
    if problems := LLMatcher.validate_grammar_with_warnings(grammar)[1]:
        raise _unenforceable(problems[0])
    return grammar


def _unenforceable(cause: str) -> UsageError:
    cause = " ".join(cause.split()).rstrip(".")
    if "coerce_one_of" in cause:
        cause = "the choices of a oneOf may overlap. Use anyOf"
    elif "is not present in a registry" in cause:
        cause = "a $ref points outside it. Copy that part into $defs"
    return UsageError(f"The schema cannot be enforced: {cause}.")
