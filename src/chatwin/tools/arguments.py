"""Checks the arguments of a call, and words each mistake so that the model can correct it."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import NoReturn

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

from chatwin.tools.tool import Json, Tool, ToolError

_MOST_PROBLEMS = 5
_LONGEST_PROBLEM = 240  # characters; a validator quotes the whole of a wrong value


def parse(tool: Tool, text: str) -> Json:
    try:
        arguments = json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise misfit(tool.name, [((), f"they are not valid JSON ({error})")]) from error
    if not isinstance(arguments, dict):
        raise misfit(tool.name, [((), "they must be a JSON object")])
    if problems := _problems(tool.parameters, arguments):
        raise misfit(tool.name, problems)
    return arguments


def misfit(name: str, problems: Iterable[tuple[Iterable[str | int], str]]) -> ToolError:
    """Each problem is the path to an argument, and what is wrong there."""
    lines = []
    for path, problem in islice(problems, _MOST_PROBLEMS):
        line = f"{place}: {problem}" if (place := ".".join(map(str, path))) else problem
        half = _LONGEST_PROBLEM // 2
        lines.append(f"{line[:half]}…{line[-half:]}" if len(line) > _LONGEST_PROBLEM else line)
    return ToolError(
        f"Wrong arguments for {name}: {'; '.join(lines)}. Correct them and call again."
    )


def _problems(schema: Json, arguments: Json) -> list[tuple[Iterable[str | int], str]]:
    try:
        # With a registry of its own, the validator never fetches a remote $ref.
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        errors = [best_match([e]) for e in islice(validator.iter_errors(arguments), _MOST_PROBLEMS)]
    except Exception:
        # A broken schema is not the model's mistake, and the tool still checks what it is given.
        return []
    return [(error.absolute_path, error.message) for error in errors]


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a number")
