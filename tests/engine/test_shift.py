"""The probe, and the corrections that it learns. Each numerical test has a control that fails."""

import weakref

import numpy as np
import pytest

from chatwin import events, memo
from chatwin.engine import shift
from chatwin.engine.cache import Cache
from chatwin.engine.shift import TOLERANCE, Probe, Shift, key_error
from chatwin.engine.tuning import hardware
from chatwin.llama import kshift, state
from chatwin.llama.context import Context
from chatwin.llama.header import Header
from chatwin.llama.model import Model
from dev.harness import models
from dev.harness.logits import divergence
from tests.talk import Talk, of, reply_in

SCALED = {"llama.rope.scaling.attn_factor": 1.19}
HEAD_OF_64 = {"llama.attention.head_count": 1, "llama.attention.head_count_kv": 1}
SCALED_GEMMA = {"gemma2.rope.scaling.attn_factor": 1.19}
PARTLY_ROTARY = {"gemma2.rope.dimension_count": 16}
# With one attention layer at work, a slide must equal a fresh prefill.
NEEDING_CORRECTION = {
    "scaled": {"layers": 1, "extra": SCALED},
    "partly-rotary": {"kind": "sliding-window", "muted": 0, "extra": SCALED_GEMMA | PARTLY_ROTARY},
    "sliding-window": {"kind": "sliding-window", "muted": 1, "extra": SCALED_GEMMA},
}


def context_for(path, cache_type="f16", size=256, batch=64):
    flash = cache_type != "f16"
    return Context(
        Model(path), size=size, threads=1, batch=batch, flash=flash, cache_type=cache_type
    )


def keys_by_position(context):
    (block,) = state.parse(context.save())
    return [state.floats(keys)[np.argsort(block.positions)] for keys in block.keys]


def worst_error(context, tokens):
    """Against a fresh prefill, which one layer must equal, as its keys owe nothing to others."""
    (ours,) = keys_by_position(context)
    context.clear()
    context.decode(tokens)
    (fresh,) = keys_by_position(context)
    return max(map(key_error, fresh, ours))


@pytest.mark.parametrize("quant", ["F16", "Q8_0", "Q4_K_M"])
def test_quantised_weights_do_not_blur_the_verdict(smol_as, tmp_path, quant):
    sound = Probe(context_for(smol_as(quant)))
    assert sound.learn() == Shift() and sound.error(Shift()) < 0.002

    scaled = models.relabelled(smol_as(quant), tmp_path / "m.gguf", "attn_factor")
    probe = Probe(context_for(scaled))
    learnt = probe.learn()
    assert [layer.scale for layer in learnt.corrections] == pytest.approx([1.19] * 30, rel=1e-3)
    assert probe.error(learnt) < 0.002 and probe.error(Shift()) > 4 * TOLERANCE


def test_a_layer_without_rope_needs_no_correction(tmp_path, monkeypatch):
    monkeypatch.setitem(models.KINDS, "deep", ("smollm3", {}, models.KINDS["plain"][2] * 2))
    path = models.tiny(tmp_path / "m.gguf", "deep")
    assert shift.verified(context_for(path), Header.read(path), "key") == Shift()


@pytest.mark.parametrize("kind", models.UNSOUND)
def test_moving_every_token_changes_no_logits_once_corrected(smol_as, tmp_path, kind):
    """At F16, as rounding alone moves the logits of quantised weights."""
    path = models.relabelled(smol_as("F16"), tmp_path / "model.gguf", kind)
    context = context_for(path)
    *lead, last = context.model.tokenize("Anna has a boat and Tom has a kite. The boat belongs to")
    context.decode(lead)
    saved = context.save()
    context.decode([last])
    expected = context.logits()

    def distance(way):
        context.load(saved)
        for _ in range(4):
            context.shift(0, 50)
            way.finish(context, 0)
        context.decode([last])
        return divergence(expected, context.logits())

    assert distance(shift.verified(context, Header.read(path), kind)) < 1e-4
    assert distance(Shift()) > 1e-2


@pytest.mark.parametrize("corrected", [True, False])
@pytest.mark.parametrize("name", NEEDING_CORRECTION)
def test_a_chat_slides_by_a_corrected_shift(tmp_path, monkeypatch, name, corrected):
    if not corrected:
        monkeypatch.setattr(shift, "verified", lambda *_: Shift())
    model = models.tiny(tmp_path / "one.gguf", **NEEDING_CORRECTION[name])
    talk = Talk(model, system="Be brief.", ctx=400, slide_by="60")
    talk.do("Keep this.")
    talk.do("/pin")
    found = []
    for n in range(16):
        assert reply_in(talk.do(f"Question {n}?")).read_tokens < 50
        found.append(talk.distance_from_fresh_read())
    assert len(of(events.Dropped, talk.events)) > 3
    assert (max(found) < 1e-3) is corrected


def test_both_caches_of_a_sliding_window_model_are_corrected(tmp_path):
    path = models.tiny(tmp_path / "m.gguf", "sliding-window", extra=SCALED_GEMMA)
    probe = Probe(context_for(path, size=64, batch=1))
    learnt = probe.learn()
    assert [layer.scale for layer in learnt.corrections] == pytest.approx([1.19] * 2, rel=1e-3)
    assert probe.error(learnt) < 0.002 and probe.error(Shift()) > 4 * TOLERANCE


def slid(path, way, times, cache_type="f16"):
    """A cache of 8 pinned and 64 other tokens, after slides of two evictions each."""
    context = context_for(path, cache_type, batch=128)
    cache = Cache(context, lambda token: b"%d," % token, shift=way, packs=True)
    cache.sync(list(range(4, 76)))
    for n in range(times):
        for start in (9, 8):
            cache.evict(list(cache.tokens), cache.tokens[:start] + cache.tokens[start + 1 :])
        assert cache.append([80 + n % 80, 170 + n % 80]) and len(cache.tokens) == 72
    return cache


def test_error_does_not_grow_over_hundreds_of_slides(tmp_path):
    path = models.tiny(tmp_path / "m.gguf", layers=1, extra=SCALED)
    learnt = Probe(context_for(path)).learn()
    cache = slid(path, learnt, 300)
    pinned = keys_by_position(slid(path, learnt, 0).context)[0][:8]
    assert np.array_equal(keys_by_position(cache.context)[0][:8], pinned)
    assert worst_error(cache.context, cache.tokens) < 0.005

    control = slid(path, Shift(), 3)
    assert worst_error(control.context, control.tokens) > 0.5


def test_what_is_exported_just_after_a_slide_is_corrected(tmp_path):
    path = models.tiny(tmp_path / "m.gguf", layers=1, extra=SCALED)
    for way, is_right in (Probe(context_for(path)).learn(), True), (Shift(), False):
        cache, other = slid(path, way, 0), slid(path, way, 0)
        cache.evict(list(cache.tokens), cache.tokens[:8] + cache.tokens[40:])
        other.adopt(cache.export())
        assert len(other.tokens) == 40
        assert (worst_error(other.context, other.tokens) < 0.005) is is_right


@pytest.mark.parametrize("extra", [{}, SCALED])
def test_requantised_keys_stay_close_through_a_whole_window(tmp_path, extra):
    path = models.tiny(tmp_path / "m.gguf", layers=1, extra=HEAD_OF_64 | extra)
    way = shift.verified(context_for(path, "q8_0"), Header.read(path), "key")
    cache = slid(path, way, 200, "q8_0")
    assert 0.01 < worst_error(cache.context, cache.tokens) < TOLERANCE


def test_control_requantising_counts_in_the_verdict(tmp_path, monkeypatch):
    monkeypatch.setitem(shift._SHIFTS, "q8_0", 200)
    path = models.tiny(tmp_path / "m.gguf", extra=HEAD_OF_64)
    assert shift.verified(context_for(path, "q8_0"), Header.read(path), "key") is None


@pytest.mark.parametrize("flash", ["on", "off"])
@pytest.mark.parametrize(
    ("heads", "extra", "shifts"), [(2, {}, False), (1, PARTLY_ROTARY, False), (1, {}, True)]
)
def test_a_quantised_cache_slides_one_way_or_the_other(tmp_path, heads, extra, shifts, flash):
    shape = {f"gemma2.attention.head_count{end}": heads for end in ("", "_kv")}
    path = models.tiny(tmp_path / "m.gguf", "sliding-window", extra=shape | extra)
    talk = Talk(path, ctx=256, cache_type="q8_0", flash_attn=flash)
    for n in range(8):
        talk.do(f"Question {n}?")
    assert of(events.Dropped, talk.events) and talk.cache.can_shift is shifts
    talk.check()


def test_a_correction_that_memory_cannot_hold_is_not_used(tiny, tmp_path, monkeypatch):
    scaled = models.tiny(tmp_path / "m.gguf", extra=SCALED)
    monkeypatch.setattr(hardware, "usable_memory", lambda: 100_000)
    assert shift.verified(context_for(scaled), Header.read(scaled), "scaled") is None
    assert shift.verified(context_for(tiny), Header.read(tiny), "plain") == Shift()


def test_what_the_correction_cannot_explain_is_refused(tiny, monkeypatch):
    move = Context.shift
    monkeypatch.setattr(Context, "shift", lambda context, start, by: move(context, start, by // 2))
    assert shift.verified(context_for(tiny), Header.read(tiny), "key") is None


def test_a_model_with_only_sliding_window_layers_is_refused(tmp_path):
    path = models.tiny(tmp_path / "m.gguf", "sliding-window", layers=1)
    assert shift.verified(context_for(path), Header.read(path), "key") is None


def test_a_state_of_unknown_layout_is_refused(tiny, monkeypatch):
    monkeypatch.setattr(state, "_MAGIC", 0)
    assert shift.verified(context_for(tiny), Header.read(tiny), "key") is None


def test_the_verdict_is_cached_but_those_of_release_1_are_ignored(tmp_path, monkeypatch):
    path = models.tiny(tmp_path / "m.gguf", extra=SCALED)
    memo.note("shift", "key", False)
    first = shift.verified(context_for(path), Header.read(path), "key")
    monkeypatch.delattr(shift, "Probe")
    assert first.corrections
    assert shift.verified(context_for(path), Header.read(path), "key") == first


def test_a_flush_rotates_every_layer_and_adds_no_token(tiny):
    context = context_for(tiny)
    kshift.decode_alone(context, 50, 0)
    expected = keys_by_position(context)
    kshift.decode_alone(context, 50, 100)
    context.shift(0, -100)
    assert min(map(key_error, expected, keys_by_position(context))) > 0.5
    kshift.flush(context)
    assert max(map(key_error, expected, keys_by_position(context))) < 0.002
    assert context.positions() == range(1)
    freed = weakref.ref(context)
    del context
    assert freed() is None
