import pytest

from chatwin.chat.messages import File
from chatwin.errors import Cancelled, ChatwinError
from chatwin.events import Info, Progress, Whole
from chatwin.generation import whole
from chatwin.generation.generator import Generation
from tests.talk import Talk, of

LINES = [f"{'abcdefgh'[n % 8]}{'ijklmnop'[n // 8]} is a line" for n in range(64)]
BOOK = File("a", "\n".join(LINES))
LOG = File("b", "\n".join(f"{n:04} ok" if n != 150 else "0150 disk full" for n in range(1, 301)))


def notes(talk, files, request="Why?", budget=60, **more):
    stream = whole.notes(talk.window, files, request, budget, **more)
    try:
        while True:
            talk.events.append(next(stream))
    except StopIteration as end:
        return end.value


@pytest.fixture
def read(monkeypatch):
    """What the cache held after each note."""
    held = []

    class Watched(Generation):
        def events(self):
            yield from super().events()
            held.append(self._window.prompter.tokenizer.decode(self._window.cache.tokens))

    monkeypatch.setattr(whole, "Generation", Watched)
    return held


@pytest.mark.parametrize("budget", [1, 60])
def test_every_line_reaches_the_model_and_the_notes_fit_the_budget(tiny, read, budget):
    talk = Talk(tiny)
    text = notes(talk, [BOOK], budget=budget)
    (announced,) = of(Whole, talk.events)
    assert 1 < announced.parts < len(read)
    assert all(line in "".join(read[: announced.parts]) for line in LINES)
    assert talk.prompter.tokenizer.count(text) <= budget
    assert "shortened" in of(Info, talk.events)[-1].text


def test_progress_only_rises_and_reaches_the_end(tiny):
    notes(talk := Talk(tiny), [BOOK], budget=700)
    *steps, end = of(Progress, talk.events)
    done = [step.done for step in steps if step.activity == "Going through it all"]
    assert done == sorted(done)
    assert (done[0], done[-1], end.total) == (0, steps[0].total, 0)
    assert len(set(done)) > 3 * of(Whole, talk.events)[0].parts


def test_the_chat_goes_on_as_if_nothing_had_been_read(tiny, home):
    talks = Talk(tiny, temp=0, save=True), Talk(tiny, temp=0)
    for talk in talks:
        talk.do("Hello")
    before = set(home.rglob("*"))
    notes(talks[0], [BOOK])
    assert set(home.rglob("*")) == before
    for talk in talks:
        talk.do("Again")
        talk.check()
    assert talks[0].messages == talks[1].messages
    assert talks[0].held == talks[1].held


def test_cancelling_stops_within_a_part(tiny, read):
    talk = Talk(tiny)
    talk.stop_when = lambda: len(read) == 2
    with pytest.raises(Cancelled):
        notes(talk, [BOOK])
    assert len(read) == 3
    assert talk.events[-1] == Progress(0, 0)


def test_a_log_is_folded_and_the_user_is_told(tiny, read):
    talk = Talk(tiny, ctx=512)
    assert "0150 disk full" in notes(talk, [LOG], budget=200)
    assert "3 of 300 lines" in of(Info, talk.events)[0].text
    assert not read
    notes(talk, [LOG], budget=200, every_line=True)
    assert all(line in "".join(read) for line in LOG.text.split("\n"))


def test_a_line_with_the_words_of_the_request_outlasts_every_merge(tiny):
    book = File("a", "\n".join([*LINES[:30], "the key is blue", *LINES[30:]]))
    assert "the key is blue" in notes(Talk(tiny, ctx=320), [book], "List every key", 100)


def test_a_message_that_leaves_no_room_for_a_part_is_refused(tiny):
    with pytest.raises(ChatwinError, match="Shorten the message"):
        notes(Talk(tiny), [BOOK], "Why? " * 40)


def test_the_schema_and_the_stop_texts_of_the_reply_leave_the_notes_alone(tiny):
    plain = notes(Talk(tiny), [BOOK], budget=700)
    letters = list("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    assert notes(Talk(tiny, stop=letters), [BOOK], budget=700) == plain
    assert notes(Talk(tiny, schema={"type": "boolean"}), [BOOK], budget=700) == plain
