"""The three policies, on real llama.cpp."""

import random
import re

import pytest

from chatwin import events
from chatwin.errors import ChatwinError
from chatwin.frontends.events import Full, Returned
from tests.talk import Talk, of, reply_in

ROLE = "Be brief."


def expected_text(chat):
    turns = [("system", chat.options.system)]
    for exchange in chat.window.exchanges:
        turns += [
            ("user", exchange.question.content),
            ("assistant", exchange.reply.text[exchange.cut :]),
        ]
    rendered = "".join(f"<|im_start|>{who}\n{text}<|im_end|>\n" for who, text in turns)
    return f"<s>{rendered}<|im_start|>user\n"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("policy", ["slide", "reset", "exit"])
@pytest.mark.parametrize("kind", ["plain", "hybrid"])
def test_random_chats_keep_the_invariants(tiny_of, kind, policy, seed):
    chance = random.Random(seed)
    talk = Talk(
        tiny_of(kind),
        system=ROLE,
        on_full=policy,
        ctx=chance.choice([200, 256, 400]),
        batch=chance.choice([7, 64, 512]),
        slide_by=chance.choice([None, "1", "20%"]),
        max_tokens=chance.choice([5, 40, 300]),
    )
    for _ in range(40):
        message = "".join(chance.choices("abc é茶", k=chance.randint(1, 90))) + "?"
        line = chance.choice([message] * 8 + ["/undo", "/retry", "/continue", "/pin", "/context"])
        before = talk.chat
        try:
            found = talk.do(line)
        except ChatwinError:
            assert talk.chat == before
            continue
        if talk.exit_status:
            assert policy == "exit" and talk.chat.start == 0 and of(Full, found)
            return
        talk.check()
        assert talk.held == expected_text(talk.chat)[: len(talk.held)]
        if line == message and len(talk.chat.exchanges) > len(before.exchanges):
            left = len(before.visible) + 1 - len(talk.chat.visible)
            assert sum(drop.exchanges for drop in of(events.Dropped, found)) == left
            assert "".join(text.text for text in of(events.Text, found)) == reply_in(found).text
    assert policy != "exit", "the window should have filled"


@pytest.mark.parametrize("policy", ["slide", "reset", "exit"])
def test_sixty_turns_on_the_real_model(smol, policy):
    talk = Talk(smol, system=ROLE, on_full=policy, ctx=512, batch=512, threads=None, max_tokens=5)
    count = talk.prompter.tokenizer.count
    for turn in range(60):
        message = f"What is {turn} plus one?"
        found = talk.do(message)
        if talk.exit_status:
            break
        talk.check()
        assert re.fullmatch(
            rf"<\|im_start\|>system\n{ROLE}<\|im_end\|>\n"
            r"(<\|im_start\|>user\nWhat[^<]*<\|im_end\|>\n<\|im_start\|>assistant\n[^<]*<\|im_end\|>\n)+"
            r"(<\|im_start\|>)?(user\n?)?",
            talk.held,
        )
        # Nothing kept is prefilled again, except a cut-off last word that tokenizes another way.
        if turn and policy == "slide":
            assert reply_in(found).read_tokens <= count(message) + 12 + talk.options.max_tokens
    drops = of(events.Dropped, talk.events)
    assert talk.exit_status == (3 if policy == "exit" else None)
    assert {drop.policy for drop in drops} == {policy} - {"exit"}
    assert all(drop.tokens >= 256 for drop in drops)


def long_winded(model, **options):
    talk = Talk(model, system=ROLE, max_tokens=700, **options)
    talk.slot.engine.model.suppressed.append(talk.slot.engine.model.eos)
    talk.add("Earlier?", "Yes.")
    return talk, reply_in(found := talk.do("Go on and on.")), found


@pytest.mark.parametrize("kind", ["plain", "recurrent"])
def test_slide_lets_a_reply_outgrow_the_window(tiny_of, kind):
    talk, reply, found = long_winded(tiny_of(kind))
    assert (reply.stop, reply.reply_tokens) == ("max_tokens", 700)
    assert [drop.exchanges for drop in of(events.Dropped, found)][:2] == [1, 0]
    assert ROLE in talk.held and "Go on and on." in talk.held and reply.text[-40:] in talk.held
    assert reply_in(talk.do("/continue")).text.startswith(reply.text)
    assert reply_in(talk.do("Next.")).reply_tokens


def test_reset_stops_a_reply_that_fills_the_window_and_goes_on(tiny):
    talk, reply, found = long_winded(tiny, on_full="reset")
    assert reply.stop == "full"
    assert "".join(text.text for text in of(events.Text, found)) == reply.text
    assert reply_in(talk.do("Next.")).reply_tokens


def test_a_message_too_large_is_refused_with_the_ctx_that_holds_it(tiny):
    talk = Talk(tiny)
    with pytest.raises(ChatwinError, match=r"message is 600 tokens.* 256\. ctx=1280 would"):
        talk.do("x" * 600)
    assert not talk.chat.exchanges and not talk.chat.unanswered
    talk.do("/set ctx 1280")
    assert talk.do("x" * 600) and talk.chat.exchanges[0].question.content == "x" * 600


def test_a_role_that_leaves_no_room_is_refused(tiny):
    with pytest.raises(ChatwinError, match=r"system prompt is 2\d\d tokens, which leaves no room"):
        Talk(tiny, system="x" * 230)


def test_a_given_reply_longer_than_the_window_keeps_its_tail(tiny):
    talk = Talk(tiny)
    talk.add("Q", "a" * 900 + "END")
    talk.do("/context")
    talk.check()
    assert "aEND<|im_end|>" in talk.held and len(talk.last.reply.text) == 903


@pytest.mark.parametrize("reply", ["a" * 900, "a" * 99_000, " " * 99_000], ids=len)
def test_under_reset_such_a_reply_is_refused_whole(smol, reply):
    talk = Talk(smol, on_full="reset", ctx=128)
    with pytest.raises(ChatwinError, match="exchange is"):
        talk.add("Q", reply + "END")
    assert not talk.chat.exchanges


@pytest.mark.parametrize("kind", ["plain", "recurrent"])
@pytest.mark.parametrize("polls", [0, 1, 30, 200])
def test_an_interrupted_read_keeps_the_chat(tiny_of, kind, polls):
    talk = Talk(tiny_of(kind), ctx=1024, batch=64)
    talk.do("First.")
    countdown = iter(range(polls, -9999, -1))
    talk.stop_when = lambda: next(countdown) <= 0
    found = talk.do("long" * 200)
    assert reply_in(found).stop == "interrupted"
    assert [event.message for event in of(Returned, found)] == [talk.unanswered]
    assert len(talk.chat.exchanges) == 1
    talk.check()
    assert talk.distance_from_fresh_read() < 1e-3
