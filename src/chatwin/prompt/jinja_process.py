"""The child process behind `Sandbox`: a JSON request on each line in, a JSON answer on each out.

Jinja's sandbox keeps a template away from Python, but does not bound its time or memory. Only a
process that may die can do that.
"""

import faulthandler
import json
import sys
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

_SECONDS = 4
_MEMORY = 1024**3
_MOST_ADDED = 1_000_000  # characters of output beyond those of the request


class _Generation(Extension):
    """`{% generation %}` marks text for training and changes nothing."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


@cache
def _compile(source: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _Generation]
    )
    environment.filters["tojson"] = _to_json
    return environment.from_string(source, {"raise_exception": _raise_exception})


def _answer(line: bytes) -> dict[str, str]:
    source, date, variables = json.loads(line)
    now = datetime.fromisoformat(date)
    try:
        text = _compile(source).render(variables, strftime_now=lambda form: now.strftime(form))
        if len(text) > _MOST_ADDED + 2 * len(line):
            raise MemoryError
        text.encode()
    except MemoryError:
        return {"error": "it builds a huge string"}
    except Exception as error:  # a template can raise anything
        return {"error": str(error)[:300]}
    return {"text": text}


def _serve() -> None:
    with suppress(ImportError, ValueError):  # Windows and macOS leave only the time limit
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    for line in sys.stdin.buffer:
        # This watchdog is a C thread, so it fires even inside one endless C call.
        faulthandler.dump_traceback_later(_SECONDS, exit=True)
        answer = _answer(line)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()
