"""Sliding and rewinding on each kind of memory. Each numerical test has a control that fails."""

import pytest

from chatwin import events
from chatwin.engine.cache import Cache
from chatwin.llama.context import Context
from dev.harness import models
from tests.talk import Talk, of, reply_in

SAME = 1e-3
SHIFTS = {
    "plain": True,
    "sliding-window": True,
    "shared-keys": True,
    "m-rope": False,
    "recurrent": False,
    "hybrid": False,
}


def distances(talk, rounds=4):
    """Slide, undo and reset repeatedly, comparing with a fresh read wherever the two must agree."""
    for number in range(rounds):
        talk.do("/set on-full slide")
        while not of(events.Dropped, talk.do(f"Question {number}, {len(talk.chat.exchanges)}?")):
            pass
        talk.type("An abandoned draft. ")
        talk.do("/undo")
        talk.do("Once more.")
        talk.do("/retry")
        talk.check()
        if not talk.cache.can_shift:
            yield talk.distance_from_fresh_read()
        talk.do("/set on-full reset")
        while not of(events.Dropped, talk.do(f"Filler {len(talk.chat.exchanges)}.")):
            pass
        yield talk.distance_from_fresh_read()
        talk.do("To be undone.")
        talk.do("/undo")
        yield talk.distance_from_fresh_read()


@pytest.mark.parametrize("kind", SHIFTS)
def test_a_rewound_or_reread_cache_equals_a_fresh_read(tiny_of, kind):
    talk = Talk(tiny_of(kind), system="Be brief.", ctx=400, slide_by="100")
    assert talk.cache.can_shift is SHIFTS[kind]
    assert max(distances(talk)) < SAME


@pytest.mark.parametrize("kind", SHIFTS)
def test_control_a_cache_that_misreads_one_token_does_not(tiny_of, kind):
    talk = Talk(tiny_of(kind), system="Be brief.", ctx=400)
    talk.do("Hello.")
    talk.cache.tokens[-1] += 1
    assert talk.distance_from_fresh_read() > 10 * SAME


def test_control_sliding_windows_need_their_guard(tiny_of, monkeypatch):
    monkeypatch.setattr(Cache, "_sees_enough", lambda self, length: True)
    talk = Talk(tiny_of("sliding-window"), system="Be brief.", ctx=400, slide_by="100")
    assert max(distances(talk)) > 10 * SAME


@pytest.mark.parametrize("kind", ["sliding-window", "recurrent", "hybrid"])
def test_a_rewritten_history_reads_only_the_last_exchange(tiny_of, kind, tmp_path):
    # As with stripped reasoning, a past reply lacks something that its prompt had.
    rewriting = models.CHATML.replace("assistant\n{% endif", "assistant\nHm: {% endif")
    (tmp_path / "t.jinja").write_text(rewriting)
    talk = Talk(tiny_of(kind), system="Be brief.", ctx=1024, template=str(tmp_path / "t.jinja"))
    reads = [reply_in(talk.do(f"Question {n}?")).read_tokens for n in range(12)]
    assert max(reads[1:]) < 100 < len(talk.cache.tokens) / 4
    assert talk.distance_from_fresh_read() < SAME


def test_a_reread_starts_after_the_system_prompt(tiny_of):
    talk = Talk(tiny_of("hybrid"), system="r" * 300, ctx=600)
    reads = [reply_in(talk.do(f"Question {n}?")).read_tokens for n in range(15)]
    assert of(events.Dropped, talk.events) and max(reads[1:]) < 300


@pytest.mark.parametrize("broken", [False, True])
def test_a_slide_puts_every_key_where_a_fresh_read_would(tmp_path, monkeypatch, broken):
    """With one layer, keys and values owe nothing to earlier text, so a slide must be exact."""
    model = models.tiny(tmp_path / "one.gguf", layers=1)
    talk = Talk(model, system="Be brief.", ctx=400, slide_by="60")
    if broken:
        shift, remove = Context.shift, Context.remove
        monkeypatch.setattr(
            Context, "remove", lambda c, a, b=-1: remove(c, *((a - 30, b - 30) if b > 0 else (a,)))
        )
        monkeypatch.setattr(Context, "shift", lambda c, start, by: shift(c, start - 30, by))
    talk.do("Keep this.")
    talk.do("Not this.")
    talk.do("/pin")
    found = []
    for n in range(20):
        assert reply_in(talk.do(f"Question {n}?")).read_tokens < 50
        found.append(talk.distance_from_fresh_read())
    assert len(of(events.Dropped, talk.events)) > 4 and "Not this." in talk.held
    assert (max(found) > SAME) is broken


def test_weights_relabelled_as_m_rope_say_the_same_but_are_reread(tmp_path):
    # llama.cpp takes Qwen2-VL's epsilon to be zero, whatever the file says.
    no_epsilon = {"llama.attention.layer_norm_rms_epsilon": 0.0}
    tiny = models.tiny(tmp_path / "tiny.gguf", extra=no_epsilon)
    talks = [Talk(path) for path in (tiny, models.relabelled(tiny, tmp_path / "m.gguf", "m-rope"))]
    for talk in talks:
        talk.do("Hello.")
    assert talks[0].held == talks[1].held
    assert [talk.cache.can_shift for talk in talks] == [True, False]
