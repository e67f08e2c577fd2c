"""Chats share an engine, which keeps the identity that it was loaded with."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from chatwin.engine import slot
from chatwin.errors import Cancelled
from chatwin.llama.context import Context
from chatwin.options import Options
from dev.harness import models
from tests.talk import Talk, reply_in


@pytest.fixture
def path(tmp_path):
    return models.tiny(tmp_path / "m.gguf")


@pytest.fixture
def options(path):
    return Options(model=str(path), ctx=256, threads=1)


def test_two_slots_share_weights_that_are_freed_with_the_last(options, capfd):
    gc.disable()
    try:
        with ThreadPoolExecutor(2) as pool:
            first, second = pool.map(slot.load, [options, replace(options, ctx=512)])
        assert first.engine is second.engine and first.cache is not second.cache
        model = weakref.ref(first.engine.model)
        del first
        assert model()
        del second
        assert not model()
    finally:
        gc.enable()
    assert capfd.readouterr() == ("", "")


def test_a_model_renamed_over_the_open_one_is_taken_up_only_on_request(options, path):
    old = slot.load(options)
    models.tiny(path.with_name("new.gguf"), seed=1).replace(path)
    resized = slot.load(replace(options, ctx=512), old)
    assert resized.engine is old.engine and resized.cache_key == old.cache_key
    reloaded = slot.load(options, old, reload=True)
    assert reloaded.engine is not old.engine
    assert old.cache_key != reloaded.cache_key == slot.load(options).cache_key


def test_a_chat_outlives_the_file_of_its_model(path):
    talk = Talk(path)
    path.unlink()
    for line in ("/clear", "/system Be brief.", "/set ctx 512", "/set temp 0"):
        talk.do(line)
    assert reply_in(talk.do("Hello.")).reply_tokens


def test_a_load_can_be_cancelled(options, monkeypatch):
    monkeypatch.delattr(Context, "__init__")
    with pytest.raises(Cancelled):
        slot.load(options, cancelled=lambda: True)


def test_the_probes_can_be_cancelled(options, monkeypatch):
    done, decode = [], Context.decode
    monkeypatch.setattr(Context, "decode", lambda *a, **k: done.append(decode(*a, **k)))
    with pytest.raises(Cancelled):
        slot.load(options, cancelled=lambda: bool(done))
    assert len(done) == 1
