import json
import os
import re
import shutil

import pytest

from chatwin import Message, events
from chatwin.engine.tuning import hardware
from chatwin.errors import ChatwinError
from chatwin.frontends.events import Copied, Returned
from chatwin.llama import library
from dev.harness import models
from tests.talk import Talk, of, reply_in


def info(found):
    return of(events.Info, found)[-1].text


def fill(talk):
    while not of(events.Dropped, talk.do(f"Question {len(talk.chat.exchanges)}?")):
        pass


@pytest.mark.parametrize("temp", [0, 0.8])
def test_retry_differs_even_with_a_seed(tiny, temp):
    talk = Talk(tiny, temp=temp)
    replies = {reply_in(talk.do(line)).text for line in ("Hello.", "/retry", "/regen")}
    assert len(replies) == 3 and len(talk.chat.exchanges) == 1


def test_an_interrupted_retry_keeps_the_old_reply(tiny):
    talk = Talk(tiny)
    talk.do("Hello.")
    before, talk.stop_when = talk.chat, lambda: True
    talk.do("/retry")
    assert talk.chat == before


def test_undo_after_a_slide_leaves_out_what_had_left(tiny):
    talk = Talk(tiny, slide_by="50")
    fill(talk)
    start, undone = talk.chat.start, talk.last.question.content
    talk.do("/undo")
    talk.check()
    assert talk.chat.start == start and undone not in talk.held


def test_edit_replaces_the_last_exchange(tiny):
    talk = Talk(tiny)
    talk.do("Helo.")
    assert of(Returned, talk.do("/edit")) == [Returned(Message.user("Helo."), replaces_last=True)]
    talk.do("/edit Hello.")
    assert [exchange.question.content for exchange in talk.chat.exchanges] == ["Hello."]


def test_continue_writes_what_an_uncut_reply_would_have(tiny):
    cut, whole = Talk(tiny, temp=0, max_tokens=6), Talk(tiny, temp=0, max_tokens=12)
    cut.do("Hello.")
    assert reply_in(cut.do("/continue")).text == reply_in(whole.do("Hello.")).text


def test_clear_leaves_no_trace_of_shifted_text(tiny):
    talk = Talk(tiny, slide_by="50")
    fill(talk)
    first_kept = talk.chat.window.exchanges[0].question.content
    talk.do("/set read-ahead off")
    talk.clear()
    talk.do(first_kept)
    assert talk.distance_from_fresh_read() < 1e-3


def test_a_new_role_keeps_the_chat(tiny):
    talk = Talk(tiny, system="Old role.")
    talk.do("Hello.")
    talk.do("/system New role.")
    assert "New role." in talk.held and "Old" not in talk.held and "Hello." in talk.held
    assert info(talk.do("/system")) == "New role."
    talk.do('/system ""')
    assert "system" not in talk.held


def test_ctx_changes_live_without_reading_what_is_kept(tiny):
    talk = Talk(tiny, ctx=1024)
    for n in range(12):
        talk.do(f"Question {n}?")
    assert of(events.Dropped, talk.do("/set ctx 256"))
    talk.check()
    assert talk.cache.tokens_read < 12 and "Question 11?" in talk.held
    talk.do("/set ctx 2048")
    assert talk.chat.start == 0 and "Question 0?" in talk.held


@pytest.mark.parametrize(
    "line",
    [
        "/set ctx 9000",
        "/set ctx x",
        "/set slide-by 999",
        "/model junk.gguf",
        "/system " + "x" * 300,
    ],
    ids=lambda line: line[:18],
)
def test_a_failed_change_keeps_everything(tiny, tmp_path, line):
    (tmp_path / "junk.gguf").write_bytes(tiny.read_bytes()[:-5000])
    talk = Talk(tiny)
    talk.do("Hello.")
    before = talk.chat
    with pytest.raises(ChatwinError):
        talk.do(line)
    assert talk.chat == before and reply_in(talk.do("Again.")).read_tokens < 40


def test_switching_model_keeps_the_chat(tiny, tiny_of):
    talk = Talk(tiny)
    talk.do("Hello.")
    talk.do(f"/model {tiny_of('recurrent')}")
    assert talk.status().slide == "reread" and "Hello." in talk.held


@pytest.mark.parametrize("typed", ["~/my notes.txt", '"~/my notes.txt"', r"~/my\ notes.txt"])
def test_a_file_goes_before_the_next_message(tiny, tmp_path, monkeypatch, typed):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "my notes.txt").write_bytes(b"\xef\xbb\xbfone\r\n```\r\n")
    talk = Talk(tiny)
    talk.do(f"/file {typed}")
    talk.do("Why?")
    talk.do("And?")
    first, second = talk.chat.exchanges
    assert (first.question.content, second.question.content) == (
        "~/my notes.txt:\n````\none\n```\n````\n\nWhy?",
        "And?",
    )


def test_a_file_that_cannot_be_sent_is_refused_at_once(tiny, tmp_path):
    (tmp_path / "big.txt").write_text("word " * 500_000)
    talk = Talk(tiny, on_full="reset")
    for name, cause in [("big.txt", "about 2,5"), ("*.md", "no file"), ("no", "No such file")]:
        with pytest.raises(ChatwinError, match=cause):
            talk.do(f"/file {name}")


def test_copy_takes_the_reply_or_a_code_block(tiny):
    talk, reply = Talk(tiny), "A:\n```\none\n```\n1. B:\n   ```py\n     two\n   ```"
    talk.add("Q", reply)
    assert of(Copied, talk.do("/copy") + talk.do("/copy 2")) == [
        Copied(reply),
        Copied("  two\n"),
    ]
    with pytest.raises(ChatwinError, match="has 2 code blocks"):
        talk.do("/copy 3")


def test_export_is_whole_and_never_overwrites_unasked(tiny, tmp_path):
    talk = Talk(tiny, system="Role.")
    fill(talk)
    talk.do("/export chat.json")
    messages = json.loads((tmp_path / "chat.json").read_text())
    assert messages[:2] == [
        {"role": "system", "content": "Role."},
        {"role": "user", "content": "Question 0?"},
    ]
    with pytest.raises(ChatwinError, match="--force"):
        talk.do("/export chat.json")
    talk.do("/undo")
    talk.do("/export --force chat.json")
    assert json.loads((tmp_path / "chat.json").read_text()) == messages[:-2]


def test_context_adds_up_and_marks_what_goes_next(tiny):
    talk = Talk(tiny, ctx=400, slide_by="80")
    fill(talk)
    (context,) = of(events.Context, talk.do("/context"))
    assert context.role_tokens + sum(share.tokens for share in context.shares) == talk.status().used
    assert context.left == talk.chat.start and context.text.endswith("<|im_end|>\n")
    marked = [share.title for share in context.shares if share.goes_next]
    fill(talk)
    assert list(of(events.Dropped, talk.events)[-1].titles) == marked


@pytest.mark.parametrize("policy", ["slide", "reset"])
def test_pins_stay_until_let_go(tiny, policy):
    talk = Talk(tiny, ctx=400, on_full=policy)
    talk.do("/pin I am Ada.")
    fill(talk)
    fill(talk)
    assert "I am Ada." in talk.held
    with pytest.raises(ChatwinError, match=r"always sees would take \d+ of the window's 400"):
        talk.do("/pin " + "x" * 250)
    talk.do("/unpin 1")
    assert "I am Ada." not in talk.held


def test_sampling_advice_is_honoured_unless_overruled(tmp_path):
    advice = {"general.sampling.temp": 0.25, "general.sampling.top_k": 7}
    talk = Talk(models.tiny(tmp_path / "m.gguf", extra=advice), top_k=3)
    sampling = talk.slot.engine.sampling(talk.chat.options)
    assert (sampling.temp, sampling.top_k, sampling.top_p) == (0.25, 3, 0.95)


def test_what_cannot_fit_in_memory_is_refused_with_the_sizes(smol, monkeypatch):
    monkeypatch.setattr(hardware, "usable_memory", lambda: 200_000_000)
    with pytest.raises(ChatwinError, match=r"145 MB.*2\d\d MB, but only 200 MB.*ctx.\d+ would fit"):
        Talk(smol, ctx=8192)


def test_blas_on_really_uses_it_or_is_refused(tiny, tmp_path, capfd):
    model = shutil.copy(tiny, tmp_path)
    if not library.HAS_BLAS:
        with pytest.raises(ChatwinError, match="no OpenBLAS"):
            Talk(model, blas="on")
        return
    for blas in ("on", "off", "on"):
        capfd.readouterr()
        talk = Talk(model, blas=blas, verbose=True)
        talk.do("x" * 100)
        # A product that goes to another back end splits the graph.
        assert bool(re.search(r"splits = (?!1,)", capfd.readouterr().err)) is (blas == "on")
        assert talk.distance_from_fresh_read() < 1e-3


@pytest.mark.parametrize("name", ["system-file", "template", "schema", "mcp"])
def test_no_setting_waits_for_a_pipe(tiny, tmp_path, name):
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(ChatwinError, match="is a pipe"):
        Talk(tiny).do(f"/set {name} fifo")


@pytest.mark.parametrize("name", ["system-file", "template", "schema", "mcp", "mmproj"])
def test_empty_quotes_take_a_file_setting_back(tiny, name):
    talk = Talk(tiny, system="Be brief.", schema='{"type": "boolean"}')
    talk.do(f'/set {name} ""')
    assert not getattr(talk.options, name.removesuffix("-file"))
