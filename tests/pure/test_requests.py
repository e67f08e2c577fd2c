import json
from contextlib import suppress
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatwin.errors import ChatwinError
from chatwin.frontends import commands, json_lines


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("/exit", True),
        ("/? ", True),
        ("/exti", True),
        ("/system Be brief.\nBe kind.", True),
        ("/etc/hosts is empty", False),
        ("/tmp is full", False),
        ("/exit\nis the first line of a paste", False),
        ("// a comment", False),
        ("say /exit", False),
    ],
)
def test_what_is_a_command(line, expected):
    assert commands.is_command(line) is expected


@pytest.mark.parametrize(
    ("line", "said"),
    [("/udno", "Did you mean /undo?"), ("/undo 2", "like this: /undo"), ("/unpin", "/unpin N")],
)
def test_a_mistyped_command_gets_help(line, said):
    with pytest.raises(ChatwinError) as error:
        commands.run(None, line)
    assert said in str(error.value)


def submitted(line):
    json_lines._submit(worker := Mock(), json_lines.parse(line))
    return worker


@pytest.mark.parametrize(
    "line",
    [
        b"{",
        b"[]",
        b'{"user": 1}',
        b'{"assistant": "a"}',
        b"\xff",
        b"[" * 99999,
    ],
    ids=lambda line: repr(line[:20]),
)
def test_a_broken_json_line_is_refused(line):
    with pytest.raises(ChatwinError):
        submitted(line)


values = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.dictionaries(st.sampled_from(["user", "assistant", "command"]), inner),
)


@given(values.map(lambda value: json.dumps(value).encode()) | st.binary())
def test_any_json_line_is_a_request_or_an_error(line):
    with suppress(ChatwinError):
        assert len(submitted(line).mock_calls) == 1
