"""Advice names a setting as its reader would change it, and leaves all other text alone."""

import ast
import copy
import re

import pytest

from chatwin import options
from chatwin.advice import ASK_AGAIN, Advice, worded
from chatwin.errors import WindowFull
from dev.harness import ROOT

SOURCE = ROOT / "src" / "chatwin"


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("chat", "/set on-full slide"),
        ("shell", "--on-full slide"),
        ("python", "on_full='slide'"),
        ("http", "`chatwin serve --on-full slide`"),
    ],
)
def test_only_the_advice_is_reworded(place, expected):
    cause = "Cannot read my --ctx 5 {on_full} {.txt. "
    error = WindowFull(64, cause + Advice("Use {on_full}.", on_full="slide"))
    whole = f"The window of 64 tokens is full. {cause}Use {{}}."
    assert worded(error.message, place) == whole.replace("{}", expected)
    assert str(error) == copy.deepcopy(error.message) == whole.replace("{}", "on_full='slide'")
    assert worded(cause, place) == cause


def test_commands_are_named_only_in_a_chat():
    assert worded(ASK_AGAIN, "chat") == "/retry asks again."
    assert worded(ASK_AGAIN, "shell") == worded(ASK_AGAIN, "http") == ASK_AGAIN == "Ask again."


def test_all_advice_names_real_settings_and_fills_each_field():
    calls = [
        node
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if path.name != "advice.py"
        and isinstance(node, ast.Call)
        and ast.unparse(node.func) == "Advice"
    ]
    assert calls
    for call in calls:
        settings = {keyword.arg for keyword in call.keywords} - {"in_chat"}
        fields = set(re.findall(r"{(\w+)}", "".join(map(ast.literal_eval, call.args))))
        assert fields == settings <= {spec.key for spec in options.SPECS.values()}
