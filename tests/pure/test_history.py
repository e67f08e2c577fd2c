import pytest

from chatwin import ChatwinError, History
from chatwin.chat.messages import ToolResult

CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def shape(history):
    return [[(m.role, m.text) for m in exchange.messages] for exchange in history.exchanges]


def test_speakers_are_made_to_alternate():
    parts = [{"type": "text", "text": "c"}, {"type": "text", "text": "d"}]
    messages = [say("system", "a"), say("developer", "b"), say("assistant", "Hi")]
    messages += [say("user", parts), say("system", "e"), say("assistant", "f")]
    history = History([*messages, say("assistant", "g"), say("user", "h")], system="unused")
    assert history.system == "a\n\nb" and history.sizes == [1, 4, 1]
    assert shape(history) == [
        [("user", ""), ("assistant", "Hi")],
        [("user", "c\nd\n\ne"), ("assistant", "f\n\ng")],
        [("user", "h")],
    ]
    assert History([say("user", "a")], system="default").system == "default"


def test_results_join_their_exchange_and_are_named_after_their_call():
    calling = say("assistant", " ", tool_calls=[CALL])
    (exchange,) = History([say("user", "a"), calling, say("tool", "b", tool_call_id="1")]).exchanges
    assert exchange.steps[1].parts == (ToolResult("1", "f", "b"),) and not exchange.steps[0].text


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([], "no message"),
        ([say("system", "a")], "no message"),
        ([say(["user"], "a")], "role"),
        ([say("user", 1)], "content"),
        ([say("user", [{"type": "text"}])], "part"),
        ([say("user", [{"type": "image_url", "image_url": {"url": "a.png"}}])], "image_url"),
        ([say("user", "\ud800")], "Unicode|UTF"),
        ([say("tool", "a", tool_call_id="1")], "tool_call_id"),
        ([say("assistant", None, tool_calls=1), say("user", "a")], "needs an id"),
        ([say("user", "a"), say("assistant", None, tool_calls=[CALL])], "results must follow"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(messages, cause):
    with pytest.raises(ChatwinError, match=cause):
        History(messages)
