import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatwin.chat import policy
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange
from chatwin.errors import UsageError
from chatwin.options import Options

exchanges = st.builds(Exchange.of, st.text("x", min_size=1, max_size=30))


@st.composite
def chats(draw):
    said = tuple(draw(st.lists(exchanges, max_size=20)))
    pins = frozenset(index for index in range(len(said)) if draw(st.booleans()))
    return Chat(Options(), exchanges=said, start=draw(st.integers(0, len(said))), pins=pins)


def size(chat):
    return sum(len(exchange.question.content) for exchange in chat.window.exchanges)


@given(chats(), st.integers(1, 200), st.booleans())
def test_a_slide_drops_the_fewest_oldest_exchanges_that_free_enough(chat, amount, keep_latest):
    last = max(chat.start, len(chat.exchanges) - keep_latest)
    enough = (
        n for n in range(chat.start, last) if size(chat.starting_at(n)) <= size(chat) - amount
    )
    slid = policy.slide(chat, size, amount, keep_latest=keep_latest)
    assert slid == chat.starting_at(next(enough, last))


@given(chats())
def test_a_reset_keeps_only_pins(chat):
    assert policy.reset(chat).window.exchanges == tuple(
        chat.exchanges[n] for n in sorted(chat.pins)
    )


@given(chats(), st.integers(0, 300))
def test_a_refill_brings_back_all_that_fits(chat, limit):
    fitting = (n for n in range(chat.start) if size(chat.starting_at(n)) <= limit)
    assert policy.refill(chat, size, limit).start == next(fitting, chat.start)


@pytest.mark.parametrize(
    ("asked", "can_shift", "expected"),
    [(None, True, 256), (None, False, 2000), ("20%", True, 820), ("100", False, 100)],
)
def test_slide_by(asked, can_shift, expected):
    assert policy.Limits.of(4096, 96, asked, can_shift=can_shift).slide_by == expected


def test_a_slide_longer_than_the_window_is_refused():
    with pytest.raises(UsageError, match="more than the whole window of 512"):
        policy.Limits.of(512, 0, "600", can_shift=True)
