"""`Session.complete`, for a chat that the caller keeps."""

import json

import pytest

from chatwin import History, UsageError, WindowFull, events
from chatwin.llama.sampler import Sampler
from dev.harness import models
from tests.conftest import template_folder
from tests.talk import Talk, of, reply_in

MARKUP = 24  # tokens of the template around a message
SQUARE = {"type": "function", "function": {"name": "square"}}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def ask(talk, messages, text, **options):
    """Add a message and its reply to `messages`."""
    messages.append(user(text))
    reply = reply_in(talk.complete(History(messages), seed=len(talk.held) + len(text), **options))
    messages.append(assistant(reply.text))
    return reply


@pytest.fixture
def talk(tmp_path):
    """Its model has a token for each byte, and never ends a reply."""
    talker = models.tiny(tmp_path / "talker.gguf", ends_turns=False)
    with Talk(talker, ctx=768, max_tokens=100, temp=1.5, save=False) as talk:
        yield talk


def test_a_caller_that_sends_everything_is_slid_for(talk):
    messages = [{"role": "system", "content": "Be brief."}]
    replies = [ask(talk, messages, f"Question {n}") for n in range(14)]
    assert max(reply.read_tokens for reply in replies[1:]) < 11 + MARKUP
    assert talk.left_out == 2 * talk.chat.start > 10 and talk.messages == messages
    assert "Be brief." in talk.held and "Question 0" not in talk.held


@pytest.mark.parametrize("at_once", [1, 2])
def test_a_caller_that_drops_old_messages_gets_a_shift(talk, at_once):
    messages = []
    for n in range(12):
        while len(messages) > 6 + n % 2 * (at_once == 1):
            del messages[:at_once]
        reply = ask(talk, messages, f"Question {n}")
        assert reply.read_tokens < 11 + MARKUP
    assert len(talk.exchanges) <= 5 and "Question 6" not in talk.held and not talk.left_out


def test_short_replies_add_up_to_a_proof_of_the_same_chat(talk):
    messages = [message for n in range(9) for message in (user(f"Q{n}"), assistant(f"A{n}"))]
    prefilled = []
    for n in range(9):
        del messages[:2]
        prefilled.append(ask(talk, messages, f"Question {n}", max_tokens=40).read_tokens)
    assert prefilled[1] > 200 and prefilled[-1] < 11 + MARKUP


def test_an_edit_or_a_regeneration_rewinds(talk):
    messages = []
    for n in range(3):
        ask(talk, messages, f"Question {n}")
    assert ask(talk, messages[:4], "Question 2").read_tokens == 1
    assert ask(talk, messages[:2], "Another").read_tokens < 7 + MARKUP
    assert len(talk.exchanges) == 2 and "Question 1" not in talk.held


def test_an_edit_of_what_has_left_the_window_brings_back_what_came_before_it(talk):
    messages = []
    for n in range(9):
        ask(talk, messages, f"Question {n}")
    ask(talk, messages[:4], "Another")
    assert "Question 0" in talk.held and talk.distance_from_fresh_read() < 1e-4


@pytest.mark.parametrize("overlap", [1, 2])
def test_small_talk_in_common_does_not_make_two_chats_one(talk, overlap):
    messages = []
    ask(talk, messages, "The code is 7319. " * 12)
    for _ in range(overlap):
        ask(talk, messages, "Thanks", max_tokens=20)
    other = messages[2:]
    assert ask(talk, other, "What is the code?").reused_tokens < 10
    assert talk.messages == other and talk.distance_from_fresh_read() < 1e-4
    assert "7319" not in str(talk.recall("The code is 7319"))


def test_a_chat_that_begins_as_a_trimmed_one_now_does_gets_nothing_of_it(talk):
    messages = []
    for text in ["The code is 7319. " * 8, "Thanks", "More", "More"]:
        ask(talk, messages, text)
    assert ask(talk, messages[2:], "Go on").read_tokens < 5 + MARKUP
    assert talk.distance_from_fresh_read() > 1e-3  # the shifted cache still reflects the code
    assert ask(talk, messages[2:4], "What is the code?").reused_tokens < 10
    assert talk.distance_from_fresh_read() < 1e-4


def test_white_space_that_a_client_adds_costs_nothing(talk):
    messages = []
    ask(talk, messages, "Hello")
    messages[1]["content"] = f"\n{messages[1]['content']} "
    assert ask(talk, messages, "More").read_tokens < 4 + MARKUP


def test_a_last_message_of_the_models_is_continued(talk):
    found = list(talk.complete(History([user("Hello"), assistant("Well,")]), max_tokens=4))
    new = "".join(event.text for event in of(events.Text, found))
    assert len(new) == 4 and reply_in(found).text == "Well," + new


def test_a_chat_of_megabytes_is_never_rendered_whole_nor_gone_through(tiny):
    messages = [m for n in range(300) for m in (user(f"Q{n}"), assistant("word " * 20))]
    messages[1]["content"] *= 10_000
    with Talk(tiny, ctx=768, recall=True, whole=True, save=False) as talk:
        found = list(talk.complete(History([*messages, user("Summarise our whole chat.")])))
        assert not of(events.Whole, found) and "Q299" in talk.held and talk.left_out > 580


def test_what_does_not_fit_is_refused_and_the_chat_stays(tiny):
    with Talk(tiny, ctx=256, on_full="exit") as talk:
        ask(talk, messages := [], "Hello")
        for too_much in ([user("a" * 300)], [user("a" * 150), assistant("b" * 150), user("c")]):
            with pytest.raises(WindowFull):
                list(talk.complete(History(too_much)))
        assert talk.messages == messages


def test_calls_come_back_unrun_and_their_results_are_all_that_is_prefilled(smol, monkeypatch):
    def square(n: int):
        raise AssertionError

    template = template_folder() / "Qwen-Qwen2.5-7B-Instruct.jinja"
    talk = Talk(smol, template=template, tools=[square], ctx=768, max_tokens=60, speculate=False)
    replies = ['<tool_call>\n{"name": "square", "arguments": {"n": 12}}\n</tool_call>', "A.", "B."]
    encode, end = talk.prompter.tokenizer.encode, talk.slot.engine.model.eos
    script = (token for reply in replies for token in [*encode(reply, after=-1), end])
    monkeypatch.setattr(Sampler, "sample", lambda *_: next(script))

    messages = [user("Square 12.")]
    found = list(talk.complete(History(messages, [SQUARE])))
    (call,) = reply_in(found).calls
    assert len(of(events.Text, found)) >= reply_in(found).reply_tokens  # a server can pause
    function = {"name": call.name, "arguments": json.dumps(json.loads(call.text), indent=1)}
    messages.append({"role": "assistant", "tool_calls": [{"id": call.id, "function": function}]})
    messages.append({"role": "tool", "tool_call_id": call.id, "content": "144"})
    assert reply_in(talk.complete(History(messages, [SQUARE]))).read_tokens < 35
    messages[-1]["content"] = "It is a large number.\n" * 150
    assert reply_in(talk.complete(History(messages, [SQUARE]))).text == "B."
    with pytest.raises(UsageError, match="not among"):
        talk.complete(History(messages, [SQUARE]), must_call="cube")
