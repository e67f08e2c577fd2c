"""The kinds of value that an option can take, and how each is parsed from text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from chatwin import files, paths
from chatwin.errors import UsageError

MOST_TOKENS = 2**24


@dataclass(frozen=True)
class Kind:
    """The values that an option takes. `parse` raises ValueError for any other."""

    metavar: str
    expected: str
    parse: Callable[[str], Any]
    choices: tuple[str, ...] = ()
    repeats: bool = False  # the option holds a tuple of such values


def within(convert: Callable[[str], float], low: float, high: float) -> Kind:
    def parse(text: str) -> float:
        if not low <= (number := convert(text)) <= high:
            raise ValueError
        return number

    metavar, noun = ("N", "a whole number") if convert is int else ("X", "a number")
    return Kind(metavar, f"{noun} from {low:,} to {high:,}", parse)


def one_of(*choices: str) -> Kind:
    def parse(text: str) -> str:
        return choices[choices.index(text.lower())]

    return Kind("|".join(choices), f"one of {', '.join(choices)}", parse, choices)


def _parse_switch(text: str) -> bool:
    return one_of("on", "true", "off", "false").parse(text) in ("on", "true")


def _parse_amount(text: str) -> str:
    if text.endswith("%"):
        return f"{within(float, 0.1, 100).parse(text[:-1]):g}%"
    return str(within(int, 1, MOST_TOKENS).parse(text))


def _parse_schema(text: str) -> str:
    import json

    is_inline = text.lstrip().startswith(("{", "["))
    source = files.require_unicode(text) if is_inline else files.read_text(paths.expand(text))
    try:
        return json.dumps(json.loads(source), ensure_ascii=False)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The schema is not JSON: {error}.") from error


def _parse_workers(text: str) -> str | None:
    if text.lower() in ("", "off"):
        return None
    addresses = [address.strip() for address in text.split(",")]
    for address in addresses:
        found = re.fullmatch(r"[\w.-]+:([0-9]+)", address)
        within(int, 1, 2**16 - 1).parse(found[1] if found else "")
    return ",".join(addresses)


SWITCH = Kind("on|off", "on or off", _parse_switch, ("on", "off"))
FILE = Kind("FILE", "a path", lambda text: str(paths.expand(text).absolute()))
AMOUNT = Kind("N|N%", "a number of tokens, or a share up to 100%", _parse_amount)
AUTO = one_of("auto", "on", "off")
TEXT = Kind("TEXT", "text", files.require_unicode)
SCHEMA = Kind("FILE|JSON", "a JSON Schema", _parse_schema)
WORKERS = Kind("HOST:PORT,...", "HOST:PORT for each worker, with commas, or off", _parse_workers)
