"""Learns how a template shows tool calls, by having it render trial calls.

A format counts only if its parser reads back what the template renders.
"""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from chatwin.prompt.call_format import TAG, TRIAL_IDS, CallFormat, Envelope, Named, Tagged, atoms
from chatwin.prompt.dialects import ANSWER, REASONING, REASONING_KEYS, THINK
from chatwin.prompt.template import TRIAL_SYSTEM, Template, Turn

# For a template that asks for calls in this form, but never renders them.
HERMES = CallFormat(
    "<tool_call>\n",
    Envelope("name", "arguments"),
    "\n</tool_call>\n<tool_call>\n",
    "\n</tool_call>",
    ('<tool_call>\n{"name": "', '", "arguments": '),
)

_NAMES = "trial_first", "trial_second"
_PLAIN = {"key_one": "ValueOne", "key_two": "ValueTwo"}
_AWKWARD = {"key_one": "a \"b\" 'c'\\\n<é>", "key_three": [1.5, {"d": "e"}, True, None]}
_QUESTION, _RESULT, _DESCRIPTION = "Trial question?", "Trial result.", "Trial description."
_LONGEST_TRIAL = 2000  # characters; a hostile template must not make learning slow
_PROPERTIES = {
    **{key: {"type": "string", "description": "Text."} for key in _PLAIN},
    "key_three": {"type": "array", "description": "A list."},
}
_TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": _DESCRIPTION,
            "parameters": {"type": "object", "properties": _PROPERTIES, "required": []},
        },
    }
    for name in _NAMES
]


class ToolUse(NamedTuple):
    format: CallFormat
    renders_calls: bool = True
    keeps_text: bool = True  # what the model says before a call is rendered there
    keeps_system: bool = True  # Mistral Nemo drops the system prompt after a result
    tags_results: bool = True  # if not, we do: SmolLM3 takes a bare result for a new request
    no_reasoning: str = ""  # what makes it render the empty reasoning that a prompt ends in


def call_turn(identifier: str, name: str, arguments: dict[str, Any]) -> Turn:
    function = {"name": name, "arguments": arguments}
    return {"id": identifier, "type": "function", "function": function}


def result_turn(identifier: str, name: str, content: str) -> Turn:
    return {"role": "tool", "tool_call_id": identifier, "name": name, "content": content}


def learn(template: Template) -> ToolUse | None:
    prompt = _render(template)
    if _DESCRIPTION not in prompt:
        return None
    step = _render(template, _PLAIN)
    if _RESULT not in step:
        return None
    if _PLAIN["key_one"] not in step:
        use = ToolUse(HERMES, renders_calls=False, tags_results="response>" in step)
        return use if HERMES.head + '{"name"' in prompt else None

    def generated(*arguments: dict[str, Any]) -> str:
        return _generated(template, prompt, _render(template, *arguments))

    try:
        found = _format(generated(_PLAIN), generated(_PLAIN, _PLAIN))
    except ValueError:
        return None
    trials: list[list[Turn]] = [[_AWKWARD, {}]] if found.between else [[_AWKWARD], [{}]]
    for trial in trials:
        calls, malformed, _ = found.read(generated(*trial), dict.fromkeys(_NAMES, _PROPERTIES))
        if malformed or [call[:2] for call in calls] != list(zip(_NAMES, trial, strict=False)):
            return None
    worded = _render(template, _PLAIN, text=ANSWER, reasoning=REASONING)
    is_restored = _render(template, _PLAIN, reasoning="\n").startswith(prompt)
    return ToolUse(
        found,
        keeps_text=ANSWER in worded.partition(_PLAIN["key_one"])[0],
        keeps_system=TRIAL_SYSTEM in step,
        no_reasoning="\n" if is_restored and not step.startswith(prompt) else "",
    )


def _render(
    template: Template, *arguments: dict[str, Any], text: str = "", reasoning: str = ""
) -> str:
    """A question and, for each of `arguments`, a call and its result. Nothing if it refuses."""
    chat: list[Turn] = [{"role": "user", "content": _QUESTION}]
    if trials := list(zip(TRIAL_IDS, _NAMES, arguments, strict=False)):
        calls = [call_turn(*trial) for trial in trials]
        thought = dict.fromkeys(REASONING_KEYS if reasoning else (), reasoning)
        chat.append({"role": "assistant", "content": text, "tool_calls": calls, **thought})
        chat += [result_turn(identifier, name, _RESULT) for identifier, name, _ in trials]
    return template.attempt(chat, _TOOLS)


def _generated(template: Template, prompt: str, step: str) -> str:
    """The calls in `step`: what follows the header of the reply and any empty reasoning."""
    prompt, step = (text.partition(_QUESTION)[2][:_LONGEST_TRIAL] for text in (prompt, step))
    step = step.partition(_RESULT)[0]
    parts = filter(None, map(str.strip, (*template.dialect, *THINK)))
    reasoning = rf"(?:\s|{'|'.join(map(re.escape, parts))})*"
    header = re.sub(rf"{reasoning}\Z", "", prompt)
    return re.sub(rf"\A{reasoning}", "", step[len(header) :]) if step.startswith(header) else ""


def _format(one: str, two: str) -> CallFormat:
    """From the renderings of one call and of two. Raises ValueError if they fit no form."""
    name = one.index(_NAMES[0])
    start, body, arguments = _body(one, name)
    head = one[:start]
    tail = one[body.read(one, start, {}).end :]
    between = ""
    if two.count(_PLAIN["key_one"]) == 2:
        end = body.read(two, start, {}).end
        second = two.index(_NAMES[1], end)
        between = two[end : two.rindex("{", end, second) if start < name else second]
    # GigaChat 3 ends the turn and calls in a message of another role, which is never generated.
    if head and tail.startswith(atoms(head)[0]) and re.match(TAG, head):
        raise ValueError("the call is not part of the reply")
    return CallFormat(
        head, body, between, tail, (one[:name], one[name + len(_NAMES[0]) : arguments])
    )


def _body(text: str, name: int) -> tuple[int, Envelope | Named | Tagged, int]:
    """Where the call begins, its kind, and where its arguments begin."""
    (key, value), (next_key, last_value) = _PLAIN.items()
    with suppress(ValueError, KeyError):
        start = text.rindex("{", 0, name)
        keys = {str(v): k for k, v in json.JSONDecoder().raw_decode(text, start)[0].items()}
        return start, Envelope(keys[_NAMES[0]], keys[str(_PLAIN)]), text.index("{", name)
    if found := re.compile(rf'\{{\s*"?{key}"?:\s*(\S+?){value}').search(text, name):
        return name, Named(found[1]), found.start()

    slots = "(.*?)".join([_NAMES[0], key, value, next_key, last_value])
    found = re.search(rf"{slots}(.*)", text, re.DOTALL)
    closing = found and re.match(rf"\s*(?:{TAG})", found[3])
    if not found or not closing:
        raise ValueError("no known form")
    before_key = found[3][closing.end() :].strip()
    after_name = found[1].removesuffix(before_key)
    closer = "".join(atoms(found[5].removeprefix(closing[0]))[:1])
    tagged = Tagged(after_name, before_key, found[2], closing[0], closer)
    return name, tagged, found.start(1) + len(after_name)
