"""Decisions made by the clock, on a clock that the test moves."""

import time
from types import SimpleNamespace

import pytest

from chatwin.engine.tuning.costs import batch_costs
from chatwin.events import Info, Text, Thinking
from chatwin.frontends.frames import Frames


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(time, "perf_counter", lambda: clock.now)
    return clock


def context_taking(clock, single, *, batch=128, stalls=()):
    """A batch of n tokens takes 2 + n / 4 single ones, and the decodes in `stalls` twice that."""
    sizes = []

    def decode(tokens, all_logits):
        cost = 1 if len(tokens) == 1 else 2 + len(tokens) / 4
        clock.now += single * cost * (2 if len(sizes) in stalls else 1)
        sizes.append(len(tokens))
        assert len(tokens) <= batch

    model = SimpleNamespace(is_recurrent=False, vocab_size=100)
    return SimpleNamespace(model=model, batch=batch, decode=decode, logits=list, clear=list)


@pytest.mark.parametrize("single", [0.01, 0.3, 2.0])
def test_a_slow_model_gets_the_same_batch_costs_as_a_fast_one(clock, single):
    costs = batch_costs(context_taking(clock, single, stalls=[0]))
    assert costs == pytest.approx({size: 2 + size / 4 for size in range(4, 65, 4)})
    assert clock.now < max(1, 13 * single)


def test_a_stall_while_measuring_is_not_remembered(clock):
    assert batch_costs(context_taking(clock, 0.01, stalls=[1, 2, 7]))[32] == pytest.approx(10)


@pytest.mark.parametrize(("batch", "sizes"), [(1, []), (3, []), (4, [4]), (10, [4, 8])])
def test_no_draft_outgrows_the_batch(clock, batch, sizes):
    assert list(batch_costs(context_taking(clock, 0.01, batch=batch))) == sizes


def test_the_first_piece_and_slow_ones_show_at_once_and_quick_ones_together(clock):
    shown = []
    frames = Frames(shown.append)
    pieces = [Thinking("a"), Thinking("b"), Text("c"), Text("d"), Text("e"), Text("f")]
    for gap, piece in zip([0, 0.015, 0.015, 0.015, 0.2, 0.015], pieces, strict=True):
        clock.now += gap
        frames.add(piece)
    assert shown == [Thinking("a"), Thinking("b"), Text("cd"), Text("e")]
    frames.add(Info("g"))
    assert shown[4:] == [Text("f"), Info("g")]
