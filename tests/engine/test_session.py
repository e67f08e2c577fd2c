"""The public API, as a program would use it."""

import gc
import re
import signal
import subprocess
import sys
import weakref
from itertools import cycle, islice

import pytest

import chatwin
from chatwin import events
from chatwin.llama.sampler import Sampler
from chatwin.options import SPECS
from chatwin.session.keywords import Keywords
from dev.harness import ROOT
from tests.conftest import template_folder
from tests.talk import Talk, of, reply_in


@pytest.fixture
def small(tiny):
    return {"model": tiny, "ctx": 256, "max_tokens": 30, "threads": 1, "seed": 1}


def test_the_examples_in_the_manual_run(smol, tmp_path):
    (tmp_path / "model.gguf").symlink_to(smol)
    (tmp_path / "notes.txt").write_text("The meeting is on Friday.")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert len(examples) > 2
    for example in examples:
        exec(example, {})


def test_importing_is_instant():
    script = "import sys, chatwin; chatwin.ChatwinError; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in loaded if "chatwin" in name] == ["chatwin.errors", "chatwin"]


def test_every_option_is_a_typed_keyword_and_every_public_name_exists():
    keys = {spec.key for spec in SPECS.values()}
    assert set(Keywords.__annotations__) == keys | {"system_file", "preset"}
    assert all(getattr(chatwin, name) for name in chatwin.__all__)


def test_it_prints_nothing_saves_nothing_and_leaves_signals_alone(small, home, capfd):
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    with chatwin.Session(**small, system="Be brief.") as session:
        replies = [session.send(f"Question {n}?").text for n in range(8)]
        assert handlers == [signal.getsignal(number) for number in signal.valid_signals()]
        assert session.messages[0] == {"role": "system", "content": "Be brief."}
        assert [message["content"] for message in session.messages[2::2]] == replies
    assert capfd.readouterr() == ("", "")
    assert not list(home.glob("chats*")) and not list(home.glob("cache/snapshots/*"))


def test_two_sessions_share_a_model_that_closing_frees(small):
    gc.collect()  # other tests leave sessions on this model behind
    gc.disable()
    try:
        first, second = chatwin.Session(**small), chatwin.Session(**small | {"ctx": 300})
        model = weakref.ref(first._window.slot.engine.model)
        assert second._window.slot.engine.model is model()
        unfinished = first.stream("One?")
        next(unfinished)
        alone = second.send("Two?").text
        first.close()
        assert model() and len(second.messages) == 2
        second.close()
        assert not model()
    finally:
        gc.enable()
    with pytest.raises(chatwin.ChatwinError, match="closed"):
        first.send("More?")
    assert chatwin.Session(**small).send("Two?").text == alone


@pytest.mark.parametrize("keeps_the_stream", [False, True])
def test_leaving_a_stream_stops_the_reply_and_keeps_it(tiny, keeps_the_stream):
    talk = Talk(tiny, max_tokens=99, speculate=False)
    stream = talk.stream("Go on.")
    seen = "".join(event.text for event in islice(stream, 5))
    if not keeps_the_stream:
        del stream
        assert talk.messages[-1]["content"] == seen
    assert reply_in(talk.do("Next.")).reply_tokens
    assert (talk.exchanges[0].reply.text, talk.exchanges[0].stop) == (seen, "interrupted")
    assert talk.distance_from_fresh_read() < 1e-3


def test_ctrl_c_inside_a_decode_is_raised_and_leaves_the_session_usable(smol, capfd):
    with chatwin.Session(model=smol, max_tokens=2) as session:
        previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            session.send("many words " * 1500)
        signal.signal(signal.SIGALRM, previous)
        assert session.send("Hello.").text and len(session.messages) == 2
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "wrong", [{"ctx": 3}, {"temp": "hot"}, {"tmep": 1}, {"system": ["a"]}, {"model": ""}]
)
def test_a_wrong_keyword_is_a_chatwin_error(small, wrong):
    with pytest.raises(chatwin.ChatwinError, match=r"must be|no setting|is empty"):
        chatwin.Session(**small | wrong)


def test_notices_come_in_the_stream_or_else_to_the_callback(small):
    heard = []
    with chatwin.Session(**small, on_event=heard.append) as session:
        streamed = [event for n in range(6) for event in session.stream(f"Question {n}?")]
        assert of(events.Dropped, streamed) and not of(events.Dropped, heard)
        for n in range(6):
            session.send(f"Question {n}?")
        assert of(events.Dropped, heard) and not of(events.Text, heard)


def test_a_full_window_under_exit_raises(small):
    with chatwin.Session(**small, on_full="exit") as session, pytest.raises(chatwin.WindowFull):
        for n in range(9):
            session.send(f"Question {n}?")


def test_files_are_labelled_as_they_were_named(small, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "config.py").write_bytes(b"caf\xe9 au lait")
    heard = []
    with chatwin.Session(**small, on_event=heard.append) as session:
        session.send("Why?", files=["a/config.py", "b/config.py", chatwin.File("c", "d")])
        assert session.exchange().question.gist() == "[a/config.py, b/config.py, c] Why?"
    assert "a/config.py is not UTF-8" in of(events.Info, heard)[0].text


def thinker(model, **options):
    return Talk(model, template=template_folder() / "Qwen3.5-4B.jinja", **options)


def test_a_reply_with_no_answer_is_a_failure_and_can_be_continued(tiny):
    talk = thinker(tiny)
    with pytest.raises(chatwin.NoAnswer, match="max_tokens="):
        talk.send("Why?")
    assert talk.last.reply.reasoning and of(events.Thinking, talk.do("/continue"))


def test_a_turn_that_ends_inside_its_reasoning_goes_on_to_answer(tiny, monkeypatch):

    talk = thinker(tiny, max_tokens=40, speculate=False)
    letters, end = talk.prompter.tokenizer.encode, talk.slot.engine.model.eos
    script = iter([*letters("So.", after=-1), end, *letters("Yes.", after=-1), end])
    monkeypatch.setattr(Sampler, "sample", lambda *_: next(script))
    assert talk.send("Why?").text == "Yes." and talk.last.reply.reasoning == "So."
    assert talk.held.endswith("So.\n</think>\n\nYes.")


def test_a_loop_is_stopped_before_it_slides_the_chat_out_and_continue_overrules_it(
    tiny, monkeypatch
):

    talk = Talk(tiny, ctx=512, max_tokens=400, speculate=False)
    script = cycle(talk.prompter.tokenizer.encode("glad\n", after=-1))
    monkeypatch.setattr(Sampler, "sample", lambda *_: next(script))
    reply = reply_in(talk.do("Words for happy?"))
    assert reply.stop == "repetition" and reply.reply_tokens < 200
    assert reply_in(talk.do("/continue")).stop == "max_tokens"
