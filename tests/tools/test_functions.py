import asyncio
import enum
import json
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from chatwin.chat.messages import ToolCall
from chatwin.errors import Cancelled, UsageError
from chatwin.text import printable
from chatwin.tools.toolbox import MAX_RESULT, Toolbox
from tests.tools import call


class Unit(enum.Enum):
    METRIC = "metric"
    IMPERIAL = "imperial"


@dataclass
class Place:
    title: str


class Tree(BaseModel):
    children: list[Tree]


def forecast(place: Place, day: date, unit: Unit = Unit.METRIC, title: str | None = None):
    """Get the weather.

    Args:
        day: The day, which is
            at most a week away.

    Returns:
        Words.
    """
    return f"{place.title} {day:%A} {unit.name}"


def shown(function):
    (tool,) = Toolbox([function]).tools.values()
    return json.loads(tool.definition)["function"]


def run(function, /, **arguments):
    toolbox = Toolbox([function])
    return toolbox.run(call(*toolbox.tools, **arguments))


def test_a_function_is_described_compactly():
    title = {"title": {"type": "string"}}
    day = {"type": "string", "format": "date"}
    assert shown(forecast) == {
        "name": "forecast",
        "description": "Get the weather.",
        "parameters": {
            "type": "object",
            "properties": {
                "place": {"type": "object", "properties": title, "required": ["title"]},
                "day": {**day, "description": "The day, which is at most a week away."},
                "unit": {"type": "string", "enum": ["metric", "imperial"], "default": "metric"},
                **title,
            },
            "required": ["place", "day"],
        },
    }


@pytest.mark.parametrize("how", [":param n: How many.", "Parameters\n----------\nn\n    How many."])
def test_other_styles_of_docstring_are_read(how):
    def count(n): ...

    count.__doc__ = f"Count.\n\n{how}"
    assert shown(count)["description"] == "Count."
    assert shown(count)["parameters"]["properties"] == {"n": {"description": "How many."}}


def test_a_recursive_type_keeps_its_definition():
    def grow(tree: Tree):
        return len(tree.children[0].children)

    assert [*shown(grow)["parameters"]["$defs"]] == ["Tree"]
    assert run(grow, tree={"children": [{"children": []}]}) == "0"


def test_arguments_arrive_as_their_annotated_types():
    oslo = {"title": "Oslo"}
    assert run(forecast, place=oslo, day="2024-02-29", title=None) == "Oslo Thursday METRIC"
    assert run(forecast, place=oslo, day="2024-03-01", unit="imperial") == "Oslo Friday IMPERIAL"
    assert "Wrong arguments for forecast: day: " in run(forecast, place=oslo, day="soon")


def test_every_kind_of_parameter_is_passed():
    own, marker = [], object()

    def odd(a=1, b=2, /, *rest, _id: int, json=own, m=marker, n: int = Field(7, ge=0), **more):
        return [a, b, rest, _id, json is own, m is marker, n, more]

    assert [*shown(odd)["parameters"]["properties"]] == ["a", "b", "_id", "json", "m", "n"]
    assert json.loads(run(odd, b=5, _id=3)) == [1, 5, [], 3, True, True, 7, {}]
    assert "n: -1 is less than" in run(odd, _id=3, n=-1)


def test_what_a_partial_binds_is_out_of_the_models_reach():
    def read(name: str, folder: Path, lines: int = 1):
        return f"{folder}/{name}"

    confined = partial(read, folder=Path("safe"))
    assert [*shown(confined)["parameters"]["properties"]] == ["name", "lines"]
    assert run(confined, name="a") == "safe/a"
    assert "'folder' was unexpected" in run(confined, name="a", folder="/")


def test_methods_and_callable_objects_run_on_the_callers_thread():
    class Where:
        def __call__(self):
            return threading.get_ident()

        def method(self):
            return self()

    assert run(Where()) == run(Where().method) == str(threading.get_ident())


def test_an_async_function_runs_even_inside_a_loop_and_can_be_cancelled():
    began, stopped = threading.Event(), threading.Event()

    async def nap(seconds: float):
        if seconds < 0:
            sys.exit(3)
        try:
            began.set()
            return await asyncio.sleep(seconds, "rested")
        finally:
            stopped.set()

    with pytest.raises(Cancelled):
        Toolbox([nap], None, began.is_set).run(call("nap", seconds=600))
    assert stopped.wait(30)
    assert "SystemExit(3)" in run(nap, seconds=-1)

    async def application():
        return run(nap, seconds=0)

    assert asyncio.run(application()) == "rested"


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"é": [Place("x"), date(2024, 1, 2)]}, '{"é":[{"title":"x"},"2024-01-02"]}'),
        (None, "(no output)"),
        (float("inf"), '"Infinity"'),
        (range(2), '"range(0, 2)"'),
        (b"\xff\x00", "[2 bytes of binary data]"),
        ("\x1b[2Ja\r\n\tb\x9b\ud800", "a\n\tb"),
        (KeyError("k"), "Error: give raised KeyError: 'k'"),
        (SystemExit(2), "Error: give raised SystemExit: 2"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_results_and_failures_are_text(result, text):
    def give():
        if isinstance(result, BaseException):
            raise result
        return result

    assert run(give) == text


def test_a_result_is_bounded():
    def flood():
        return "x" * (MAX_RESULT + 1234)

    assert run(flood).removeprefix("x" * MAX_RESULT) == "\n[1,234 more characters were cut]"


def test_only_the_types_that_the_model_fills_in_need_exist():
    def count(day: "date", db: Unimported) -> Unimported:  # noqa: F821, UP037
        return day.year

    assert Toolbox([partial(count, db=None)]).run(call("count", day="2001-02-03")) == "2001"


def opaque(connection: socket.socket): ...
def unknown(thing: Missing): ...  # noqa: F821


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ([opaque], "opaque cannot be a tool: .*socket"),
        ([unknown], "unknown cannot be a tool: .*Missing"),
        ([lambda: 1], "no name"),
        (["forecast"], "not 'forecast'"),
        ([forecast, {"name": "forecast"}], "Two tools are named forecast"),
        ([{"type": "function", "function": {}}], 'needs a "name"'),
        ([{"name": "f", "parameters": [1]}], "an object as parameters"),
        ([{"name": "f", "parameters": {"enum": {1}}}], "must be JSON"),
    ],
)
def test_what_cannot_be_a_tool_is_refused_at_once(tools, cause):
    with pytest.raises(UsageError, match=cause):
        Toolbox(tools)


def order(size: Literal["S", "L"], counts: list[Annotated[int, Field(gt=0)]] | None = None):
    raise AssertionError("a mistaken call ran")


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("ordr", "{}", "There is no tool named ordr. Did you mean order?"),
        ("zzz", "{}", "The tools are: order."),
        ("", "{'a", "The call is malformed."),
        ("order", '{"size": "S"', "not valid JSON"),
        ("order", '{"size": NaN}', "NaN is not a number"),
        ("order", "[" * 100_000, "not valid JSON"),
        ("order", "[]", "must be a JSON object"),
        ("order", "", "not valid JSON"),
        ("order", "{}", "'size' is a required property"),
        (
            "order",
            '{"size": "M", "counts": [1, 0]}',
            "size: 'M' is not one of ['S', 'L']; counts.1",
        ),
        ("order", json.dumps({"size": "M" * 9999}), "is not one of"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_says_what_to_correct_and_nothing_runs(name, text, advice):
    toolbox, mistaken = Toolbox([order]), ToolCall("1", name, text)
    assert advice in toolbox.mistake(mistaken) and len(toolbox.mistake(mistaken)) < 400
    assert toolbox.run(mistaken) == toolbox.mistake(mistaken)


@settings(max_examples=30)
@given(st.sampled_from(["order", "\x1b[1m"]), st.text('{}[]":, size\\u01b\x1b\u202e'))
def test_any_call_gets_a_printable_answer(name, text):
    answer = Toolbox([order]).run(ToolCall("1", name, text))
    assert answer.startswith("Error: ") and printable(answer) == answer


def test_a_definition_is_shown_as_written_checked_and_never_run():
    parameters = {"title": "T", "properties": {"n": {"type": "integer"}}}
    function = {"name": "f", "description": "Dé.", "parameters": parameters}
    definition = {"type": "function", "function": function}
    toolbox = Toolbox([definition])
    assert toolbox.tools["f"].definition == json.dumps(definition, ensure_ascii=False)
    assert not toolbox.tools["f"].is_runnable
    assert toolbox.mistake(call("f", n=1)) is None
    assert "n: '1' is not of type 'integer'" in toolbox.mistake(call("f", n="1"))
    assert toolbox.run(call("f")) == "Error: f cannot be run here."


def test_a_reference_outside_the_schema_is_not_fetched(tmp_path):
    (tmp_path / "integer.json").write_text('{"type": "integer"}')
    outside = {"properties": {"n": {"$ref": (tmp_path / "integer.json").as_uri()}}}
    assert Toolbox([{"name": "f", "parameters": outside}]).mistake(call("f", n="text")) is None


@pytest.mark.parametrize("broken", [{"type": "dict"}, {"properties": [1]}, {"$ref": "#"}])
def test_a_broken_schema_is_not_the_models_mistake(broken):
    assert Toolbox([{"name": "f", "parameters": broken}]).mistake(call("f", n=1)) is None


def test_definitions_alone_import_nothing_heavy():
    program = (
        "import sys, chatwin.tools.config; from chatwin.tools.toolbox import Toolbox\n"
        "Toolbox([{'name': 'f'}]).tools['f'].definition; Toolbox().close()\n"
        "print(*{'mcp', 'pydantic', 'jsonschema', 'asyncio', 'json5'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""
