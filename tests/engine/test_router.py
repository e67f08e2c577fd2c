"""The cache moves between contexts as the work changes, and nothing else changes."""

import numpy as np
import pytest

from chatwin.engine import memory, router, slot
from chatwin.engine.cache import Control
from chatwin.engine.tuning import costs, hardware
from chatwin.llama import library, state
from chatwin.llama.context import Context
from chatwin.options import Options
from dev.harness import models
from dev.harness.logits import divergence

TEXT = np.random.default_rng(0).integers(40, 120, 2000).tolist()


def opened(path, *, one_shot=False, **options):
    return slot.load(Options(model=str(path), ctx=2048, threads=1, **options), one_shot=one_shot)


@pytest.fixture
def repackable(tiny, tmp_path):
    library.quantize(tiny, path := tmp_path / "q4.gguf", "Q4_0")
    if not opened(path).engine.model.is_repacked:
        pytest.skip("llama.cpp does not repack weights for this processor")
    return path


@pytest.fixture
def mapped_wins(monkeypatch):
    """A tiny model counts as large, and its mapped weights as the fastest to prefill."""
    monkeypatch.setattr(router, "_LEAST_WORK", 0)
    monkeypatch.setattr(slot, "_QUICKLY_REPACKED", 0)
    monkeypatch.setattr(
        costs, "prefill_seconds", lambda model, k, _: 0.02 if model.is_repacked or k.blas else 0.01
    )


@pytest.fixture
def decodes(monkeypatch):
    """The size of each batch, whether its weights were repacked, and whether it had flash."""
    found, decode = [], Context.decode

    def recorded(context, tokens, **options):
        found.append((len(tokens), context.model.is_repacked, context.flash))
        return decode(context, tokens, **options)

    monkeypatch.setattr(Context, "decode", recorded)
    return found


def logits_after_a_chat(cache):
    for length in (100, 500, 540, 900):
        cache.sync(TEXT[:length])
    cache.evict(TEXT[:900], TEXT[:20] + TEXT[800:900])
    cache.sync(TEXT[:20] + TEXT[800:930], logits=True)
    return cache.context.logits()


def test_carrying_the_cache_keeps_its_contents(tiny, monkeypatch):
    expected = logits_after_a_chat(opened(tiny, flash_attn="off").cache)
    assert divergence(expected, logits_after_a_chat(opened(tiny).cache)) < 1e-3

    monkeypatch.setattr(state, "_transpose", lambda matrix: None)
    assert divergence(expected, logits_after_a_chat(opened(tiny).cache)) > 0.05


def test_flash_attention_is_for_a_shallow_window(tiny):
    cache, had_flash = opened(tiny).cache, []
    for length in (100, 510, 520, 400, 100):
        cache.sync(TEXT[:length], logits=True)
        had_flash.append(cache.context.flash)
    assert had_flash == [True, True, False, False, True]


def test_a_reply_runs_on_past_the_shallow_context(tiny):
    cache = opened(tiny).cache
    cache.sync(TEXT[:500])
    for start in range(500, 900, 8):
        assert cache.append(TEXT[start : start + 8])
    assert cache.context.positions() == range(900)


@pytest.mark.parametrize("control", [Control(), Control(seconds=1e-9)])
def test_a_long_prefill_takes_the_fastest_kernels(repackable, mapped_wins, decodes, control):
    cache = opened(repackable).cache
    decodes.clear()
    while not cache.sync(TEXT[:600], control):
        pass
    cache.append([50] * 8)
    cache.append([50])
    cache.sync([*cache.tokens, *TEXT[:20]])
    assert decodes == [
        *[(256, False, True), (256, False, True), (88, False, True)],
        *[(8, False, True), (1, True, False), (20, True, False)],
    ]


def test_options_and_a_lack_of_memory_overrule_it(repackable, mapped_wins, decodes, monkeypatch):
    def kernels(**options):
        cache = opened(repackable, **options).cache
        decodes.clear()
        cache.sync(TEXT[:640])
        return set(decodes)

    assert kernels(batch=64, flash_attn="off") == {(64, False, False)}
    loaded = opened(repackable)
    window = memory.footprint(loaded.engine.header, loaded.ctx, loaded.settings).least
    monkeypatch.setattr(hardware, "usable_memory", lambda: 3 * window)
    assert kernels() == {(128, True, False)}


def test_a_one_shot_call_repacks_only_for_a_long_reply(repackable, mapped_wins, decodes):
    loaded = opened(repackable, one_shot=True)
    assert not loaded.engine.model.is_repacked
    decodes.clear()
    for token in TEXT[:130]:
        loaded.cache.append([token])
    assert [is_repacked for _, is_repacked, _ in decodes] == [False] * 127 + [True] * 3


def test_a_one_shot_call_repacks_for_a_prefill_that_repays_it(
    repackable, mapped_wins, decodes, monkeypatch
):
    monkeypatch.setattr(costs, "prefill_seconds", lambda model, *_: 2 - model.is_repacked)
    cache = opened(repackable, one_shot=True).cache
    decodes.clear()
    cache.sync(TEXT[:600])
    cache.append([50] * 40)
    assert all(is_repacked for _, is_repacked, _ in decodes)


def test_a_prefill_that_grows_gets_a_larger_context(repackable, mapped_wins):
    cache = opened(repackable).cache
    for length in (224, 480, 992, 1100, 2000):
        assert cache.sync(TEXT[:length])
        assert cache.append([50] * 8)


def test_weights_are_never_taken_from_a_replaced_file(repackable, mapped_wins, decodes, tmp_path):
    cache = opened(repackable).cache
    models.tiny(tmp_path / "other.gguf", seed=1).replace(repackable)
    decodes.clear()
    cache.sync(TEXT[:600])
    assert all(is_repacked for _, is_repacked, _ in decodes)


@pytest.mark.parametrize("length", [400, 700])
def test_a_restored_snapshot_goes_on_exactly_as_its_source(repackable, mapped_wins, length):
    source, copy = opened(repackable).cache, opened(repackable).cache
    source.sync(TEXT[:length])
    copy.adopt(source.export())
    for cache in (source, copy):
        cache.sync(TEXT[: length + 80], logits=True)
    assert copy.tokens_read == 80
    assert np.array_equal(source.context.logits(), copy.context.logits())


def test_a_snapshot_loads_whichever_layout_it_has(tiny):
    source, copy = opened(tiny).cache, opened(tiny).cache
    source.sync(TEXT[:700])
    source.rewind(400)
    copy.adopt(source.export())
    assert copy.tokens == TEXT[:400] and copy.context.flash and not source.context.flash


def test_kernels_are_timed_on_a_few_layers(smol, monkeypatch):
    loaded, finished, decode = opened(smol), [], Context.decode
    monkeypatch.setattr(costs, "_LAYER_PATIENCE", 0)
    monkeypatch.setattr(Context, "decode", lambda *a, **k: finished.append(decode(*a, **k)))
    assert costs.prefill_seconds(loaded.engine.model, loaded.settings, lambda: False) > 0
    assert finished == [False]


def test_figures_from_a_busy_machine_are_taken_again_once_it_is_quiet(monkeypatch):
    figures = iter([1, 2, 3])
    clock = {"wall": 0, "spare": 0}

    def start(share):
        def tick():
            clock["spare"] += share
            return clock["spare"]

        def monotonic():
            clock["wall"] += 1
            return clock["wall"]

        with monkeypatch.context() as patch:
            patch.setattr(costs, "_spare_seconds", tick)
            patch.setattr(costs.time, "monotonic", monotonic)
            return costs.remembered("key", 1, lambda: next(figures))

    assert [start(share) for share in (0.5, 0.5, 1, 1, 0.5)] == [1, 1, 2, 2, 2]


def test_one_long_prefill_after_another_stays_on_the_fastest_kernels(
    repackable, mapped_wins, decodes
):
    cache = opened(repackable).cache
    cache.sync(TEXT[:300])
    decodes.clear()
    cache.sync(TEXT[300:1600])
    assert not any(is_repacked for _, is_repacked, _ in decodes)
    assert min(size for size, _, _ in decodes) >= router.FULL_TILE
