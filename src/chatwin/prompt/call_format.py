"""How a model writes tool calls, and the parser for that. A run of calls has this form:

    head  CALL  between  CALL  tail

and a CALL is one of:

    Envelope    {"name": "add", "arguments": {"a": 1}}
    Named       add[ARGS]{"a": 1}
    Tagged      add><parameter=a>1</parameter>

The text around the calls comes from a rendering of trial calls. Matching it ignores white space.
"""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

TRIAL_IDS = "trialid01", "trialid02"
TAG = r"</?[^<>\s]+>|\[/?[A-Z_]+\]"

_NAME = re.compile(r"""\s*([^\s<>\[\]{}()"':,]+)""")
# After a call, this shows that its brackets closed early, so that arguments may be missing.
_STRAY = re.compile(r"\s*[],}]")
# What a template prints differently for each call: its id, its index, the type of a value.
_VARYING = re.compile("|".join([*TRIAL_IDS, r"\d+", "true", "string"]))
_DECODER = json.JSONDecoder(strict=False)  # models write raw line breaks in strings
_JSON_TYPES = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},
    str: {"string"},
    list: {"array"},
    dict: {"object"},
}

type Schemas = Mapping[str, Mapping[str, Any]]  # for each tool, the schema of each parameter


class Call(NamedTuple):
    name: str
    arguments: Any
    end: int


@dataclass(frozen=True)
class Envelope:
    name_key: str
    arguments_key: str

    def read(self, text: str, start: int, schemas: Schemas) -> Call:
        found, end = _DECODER.raw_decode(text, start)
        if not isinstance(found, dict) or not isinstance(name := found.get(self.name_key), str):
            raise ValueError("no name")
        keys = [key for key in (self.arguments_key, "arguments", "parameters") if key in found]
        if not keys and name not in schemas:
            raise ValueError("no arguments")
        del found[self.name_key]
        arguments: Any = found[keys[0]] if keys else found  # some models put them beside the name
        with suppress(ValueError, TypeError):
            arguments = _DECODER.decode(arguments)  # or in a string, as OpenAI's API does
        return Call(name, {} if arguments is None else arguments, end)


@dataclass(frozen=True)
class Named:
    quote: str = '"'  # Gemma has a token for it, and writes its keys bare

    def read(self, text: str, start: int, schemas: Schemas) -> Call:
        name = _match(_NAME, text, start)
        start = _match(r"[^{]{0,100}(?=\{)", text, name.end()).end()
        decode = _DECODER.raw_decode if self.quote == '"' else self._decode
        return Call(name[1], *decode(text, start))

    def _decode(self, text: str, position: int) -> tuple[Any, int]:
        quote = re.escape(self.quote)
        lexeme = rf"\s*(?:{quote}(.*?){quote}|([][{{}},:])|([^][{{}},:]+)(?=(:?)))"
        as_json, depth = "", 0
        while depth or not as_json:
            found = _match(lexeme, text, position)
            string, sign, word, is_key = found.groups()
            if word and not is_key:
                as_json += word.replace("None", "null")
            else:
                as_json += sign or json.dumps(word.strip() if word else string)
            depth += (sign in ("{", "[")) - (sign in ("}", "]"))
            position = found.end()
        return json.loads(as_json), position


@dataclass(frozen=True)
class Tagged:
    """Values are bare text, so only the tool's schema tells 1 from "1"."""

    after_name: str
    before_key: str
    before_value: str
    after_value: str
    closer: str  # the first tag after the last argument

    def read(self, text: str, start: int, schemas: Schemas) -> Call:
        name = _match(_NAME, text, start)
        position = _match(_loosely(self.after_name), text, name.end()).end()
        # Only the template's own padding is removed, since a value may begin or end in a newline.
        left = re.escape(self.before_value[len(self.before_value.rstrip()) :])
        right = re.escape(self.after_value.removesuffix(self.after_value.lstrip()))
        key, closer = _loosely(self.before_key), _loosely(self.closer)
        argument = (
            rf"{key}([^<>\n]+?){_loosely(self.before_value)}(?:{left})?(.*?)(?:{right})?"
            rf"{re.escape(self.after_value.lstrip())}(?={key}|{closer})"
        )
        arguments = {}
        while not re.compile(closer).match(text, position):
            found = _match(argument, text, position)
            schema = schemas.get(name[1], {}).get(found[1].strip())
            arguments[found[1].strip()], position = _typed(found[2], schema), found.end()
        return Call(name[1], arguments, position)


@dataclass(frozen=True)
class CallFormat:
    head: str
    body: Envelope | Named | Tagged
    between: str  # empty if a message holds only one call
    tail: str  # it may run on past the end of the turn
    around_name: tuple[str, str]  # from the start of the head, and up to the arguments

    @property
    def opener(self) -> str:
        """What tells a call from an answer. It is empty if a call is bare JSON."""
        first_tag = re.match(TAG, self.head)
        return first_tag[0] if first_tag else self.head

    @property
    def tags(self) -> frozenset[str]:
        quote = self.body.quote if isinstance(self.body, Named) else ""
        return frozenset(re.findall(TAG, " ".join([*self.around_name, self.tail, quote])))

    def opening(self, name: str | None) -> str:
        before, after = self.around_name
        return before if name is None else before + name + after.rstrip(" ")

    def read(self, text: str, schemas: Schemas) -> tuple[list[Call], str, str]:
        """The calls that begin `text`, any malformed call after them, and the text that is left."""
        calls: list[Call] = []
        learned = _loosely(self.between) or "(?!)"
        adjacent = r"[\s,;]*(?=\{)" if isinstance(self.body, Envelope) else "(?!)"
        between = re.compile(rf"(?:{learned}|{adjacent})\s*")
        lead, position = re.match(rf"{_loosely(self.head)}\s*", text), 0
        with suppress(ValueError, RecursionError):
            while lead:
                call = self.body.read(text, lead.end(), schemas)
                following = between.match(text, call.end)
                if not following and _STRAY.match(text, self._past_tail(text, call.end)):
                    break
                calls.append(call)
                lead, position = following, call.end
        if calls:
            position = self._past_tail(text, position)
            if not lead:
                return calls, "", text[position:]
        malformed = text[position:].strip()
        end = malformed.find(self.opener, 1) if self.opener else -1
        return (calls, malformed, "") if end < 0 else (calls, malformed[:end], malformed[end:])

    def _past_tail(self, text: str, position: int) -> int:
        for atom in atoms(self.tail):
            if not (found := re.compile(_loosely(atom)).match(text, position)):
                break
            position = found.end()
        return position


def atoms(text: str) -> list[str]:
    return re.findall(rf"{TAG}|\w+|\S", text)


def _loosely(text: str) -> str:
    patterns = (r"[\w-]+" if _VARYING.fullmatch(atom) else re.escape(atom) for atom in atoms(text))
    return "".join(rf"\s*{pattern}" for pattern in patterns)


def _match(pattern: str | re.Pattern[str], text: str, position: int) -> re.Match[str]:
    compiled = re.compile(pattern, re.DOTALL) if isinstance(pattern, str) else pattern
    if found := compiled.match(text, position):
        return found
    raise ValueError("malformed call")


def _typed(text: str, schema: Any) -> Any:
    """Some templates print values as Python does. One that fits no type stays text."""
    types = _types(schema)
    for parse in (_DECODER.decode, ast.literal_eval) if types != {"string"} else ():
        with suppress(ValueError, SyntaxError, TypeError, MemoryError):
            value = json.loads(json.dumps(parse(text.strip())))
            if not isinstance(value, str) and (not types or types & _JSON_TYPES[type(value)]):
                return value
    return text


def _types(schema: Any) -> set[str]:
    """The JSON types that a schema allows, or none if it does not say."""
    if not isinstance(schema, dict):
        return set()
    if named := schema.get("type"):
        return {named} if isinstance(named, str) else set(named)
    if "enum" in schema:
        return {name for value in schema["enum"] for name in _JSON_TYPES[type(value)]}
    choices = [_types(choice) for choice in schema.get("anyOf") or schema.get("oneOf") or ()]
    return set().union(*choices) if all(choices) else set()
