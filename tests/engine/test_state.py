import numpy as np
import pytest

from chatwin.llama import state
from chatwin.llama.context import Context
from chatwin.llama.model import Model
from dev.harness.logits import divergence


def filled(path, *, flash=False, cache_type="f16", tokens=range(40, 100)):
    context = Context(
        Model(path), size=256, threads=1, batch=64, flash=flash, cache_type=cache_type
    )
    if tokens:
        context.decode(list(tokens))
    return context


@pytest.mark.parametrize("cache_type", ["f16", "q8_0"])
@pytest.mark.parametrize("flash", [False, True])
@pytest.mark.parametrize(("kind", "cells"), [("plain", [60]), ("sliding-window", [60, 48])])
def test_every_block_and_layer_is_found(tiny_of, kind, cells, flash, cache_type):
    saved = filled(tiny_of(kind), flash=flash, cache_type=cache_type).save()
    blocks = state.parse(saved)
    for block, count in zip(blocks, cells, strict=True):
        assert block.positions.tolist() == list(range(60 - count, 60))
        assert {state.floats(rows).shape for rows in block.keys + block.values} == {(count, 64)}


@pytest.mark.parametrize("flash", [False, True])
@pytest.mark.parametrize("kind", ["plain", "sliding-window"])
def test_a_cache_is_carried_to_the_other_kind_of_attention(tiny_of, kind, flash):
    path = tiny_of(kind)
    source, target = filled(path, flash=flash), filled(path, flash=not flash, tokens=())
    saved = source.save()
    assert not target.load(saved)
    for _ in range(2):
        state.lay_out_values(saved, transposed=flash)
        assert target.load(saved)
    state.lay_out_values(saved, transposed=not flash)
    assert np.array_equal(saved, source.save())
    source.decode([50])
    target.decode([50])
    assert divergence(source.logits(), target.logits()) < 1e-3


@pytest.mark.parametrize("kind", ["m-rope", "recurrent", "hybrid"])
def test_other_kinds_of_memory_are_not_misread(tiny_of, kind):
    with pytest.raises(state.LayoutError):
        state.parse(filled(tiny_of(kind)).save())


def test_a_state_of_the_wrong_length_is_not_misread(tiny):
    saved = filled(tiny).save()
    for wrong in saved[:0], saved[:8], saved[:-1], np.append(saved, np.zeros(8, np.uint8)):
        with pytest.raises(state.LayoutError):
            state.parse(wrong)
