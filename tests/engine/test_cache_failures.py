"""Whatever fails inside llama.cpp, the cache knows what it holds, and goes on working."""

from contextlib import suppress
from itertools import count

import pytest

from chatwin.engine.cache import Cache
from chatwin.engine.shift import Probe
from chatwin.errors import ChatwinError
from chatwin.llama.context import Context
from chatwin.llama.model import Model
from dev.harness import models
from dev.harness.logits import divergence

TEXT = [4 + n * n % 251 for n in range(300)]
KEPT = TEXT[:10] + TEXT[200:]


def refuse(method, context, *arguments, **options):
    return False


def fail(method, context, *arguments, **options):
    raise ChatwinError("Injected.")


def fail_afterwards(method, context, *arguments, **options):
    method(context, *arguments, **options)
    raise ChatwinError("Injected.")


def steps(cache):
    """Between them they prefill, checkpoint, slide, pack, rewind, save and load."""
    yield lambda: cache.sync(TEXT, checkpoints=[10, 150])
    yield lambda: cache.evict(TEXT, KEPT)
    yield lambda: cache.sync([*KEPT, 20, 21], checkpoints=[10, 100])
    yield lambda: cache.sync([*KEPT[:105], 22])
    yield lambda: cache.adopt(cache.export())


@pytest.mark.parametrize(
    ("kind", "extra"),
    [("plain", {}), ("plain", {"llama.rope.scaling.attn_factor": 1.19}), ("recurrent", {})],
    ids=["shift", "corrected-shift", "checkpoints"],
)
@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("decode", fail),
        ("decode", fail_afterwards),
        ("save", fail),
        ("load", refuse),
        ("load", fail_afterwards),
        ("remove", refuse),
    ],
)
def test_each_call_fails_in_turn(tmp_path, monkeypatch, kind, extra, name, fault):
    model = Model(models.tiny(tmp_path / "m.gguf", kind, layers=1, extra=extra))
    ours, fresh = (Context(model, size=512, threads=1, batch=512, flash=False) for _ in range(2))
    shift = Probe(ours).learn() if ours.offers_shift else None
    method = getattr(Context, name)

    def faulty(context, *arguments, **options):
        if context is ours and next(calls) == failing:
            return fault(method, context, *arguments, **options)
        return method(context, *arguments, **options)

    monkeypatch.setattr(Context, name, faulty)
    for failing in count():
        calls = count()
        ours.clear()
        cache = Cache(ours, lambda token: b"%d," % token, shift=shift, packs=True)
        for step in steps(cache):
            with suppress(ChatwinError):
                step()
            assert ours.positions().stop == len(cache.tokens)
        if next(calls) <= failing:
            break
        calls = count(failing + 1)
        assert cache.sync([*KEPT[:105], 23], logits=True)
        fresh.clear()
        fresh.decode(cache.tokens)
        assert divergence(fresh.logits(), ours.logits()) < 1e-3
    assert failing > 0
