import pytest

from dev.evaluation.tools import Answer, is_right

ACCEPTED = {"city": ["New York"], "days": ["", 1], "range": ["", {"min": [1], "max": [[2, 3]]}]}


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ({"city": "new-york"}, True),
        ({"city": "New York", "days": 1.0, "range": {"min": 1, "max": [2, 3]}}, True),
        ({}, False),
        ({"city": "York"}, False),
        ({"city": "New York", "days": True}, False),
        ({"city": "New York", "days": "1"}, False),
        ({"city": "New York", "extra": 1}, False),
        ({"city": "New York", "range": {"min": 1, "max": [2]}}, False),
    ],
)
def test_arguments_are_judged_against_the_accepted_values(arguments, verdict):
    calls = [{"name": "f", "arguments": arguments}]
    assert is_right(calls, [{"f": ACCEPTED}]) is verdict
    assert not (is_right(calls, [{"g": ACCEPTED}]) or is_right(calls, []))


def test_a_call_left_in_a_peers_answer_is_well_formed_but_not_parsed():
    text = '<tool_call>\n{"name": "g", "arguments": {}}\n</tool_call><tool_call>{</tool_call>'
    calls = [{"function": {"name": "f", "arguments": '{"a": 1}'}}]
    answer = Answer.of_peer({"content": text, "tool_calls": calls})
    assert answer.parsed == [{"name": "f", "arguments": {"a": 1}}]
    assert answer.well_formed == [*answer.parsed, {"name": "g", "arguments": {}}]
