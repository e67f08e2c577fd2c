import os
import random
import shutil
from types import SimpleNamespace

import pytest

from chatwin import events, paths
from chatwin.llama.context import Context
from chatwin.store import snapshots as store
from chatwin.store.chats import Chats
from chatwin.window import manager
from dev.harness import models
from tests.talk import Talk, of, reply_in


def snapshots(kind=""):
    return sorted((paths.cache() / "snapshots").glob(f"{kind}*"))


def left(talk):
    chat = talk.chat
    talk.close()
    return SimpleNamespace(chat=chat)


def left_chat(model, turns=3, **options):
    talk = Talk(model, **{"ctx": 400, "save": True} | options)
    for n in range(turns):
        talk.do(f"Question {n}?")
    return left(talk)


def resumed(talk):
    again = Talk(None, resume=talk.chat.id, save=True)
    again.prefill()
    return again


@pytest.mark.parametrize("kind", models.KINDS)
def test_a_resumed_chat_is_not_read_again(tiny_of, kind):
    again = resumed(left_chat(tiny_of(kind)))
    assert again.cache.tokens_read < 10
    again.do("More?")
    again.do("/undo")
    again.do("/undo")
    assert again.distance_from_fresh_read() < 1e-3


@pytest.mark.parametrize("save", [True, None])
def test_a_role_is_read_once_for_all_chats(tiny, monkeypatch, save):
    monkeypatch.setattr(manager, "_LONG_PREFILL", 0)
    reads = [
        reply_in(Talk(tiny, system="r" * 150, save=save).do("Hi.")).read_tokens for _ in range(2)
    ]
    assert reads[0] > 150 and reads[1] < 30


@pytest.mark.parametrize("flushes", [True, False])
def test_a_snapshot_right_after_a_slide(tmp_path, flushes):
    talk = Talk(models.tiny(tmp_path / "m.gguf", layers=1), ctx=400, save=True, slide_by="100")
    while not of(events.Dropped, talk.events):
        talk.send(f"Question {len(talk.chat.exchanges)}?")
    assert talk.cache._pending_from is not None
    if not flushes:  # the control saves new positions with old keys
        talk.cache._pending_from = None
    talk = left(talk)
    again = resumed(talk)
    assert again.cache.tokens_read < 12
    assert (again.distance_from_fresh_read() < 1e-3) is flushes


def test_a_damaged_snapshot_is_read_again_from_the_text(tiny, monkeypatch):
    talk, chance = left_chat(tiny), random.Random(0)
    for role in snapshots("role"):
        role.unlink()
    (path,) = snapshots("chat")
    whole = path.read_bytes()
    places = [0, 5, 16, 30, 200, len(whole) - 1, *chance.sample(range(len(whole)), 3)]
    flipped = [whole[:n] + bytes([whole[n] ^ 1 << n % 8]) + whole[n + 1 :] for n in places]
    monkeypatch.setattr(store, "save", lambda *_: None)
    monkeypatch.delattr(Context, "load")  # none may get as far as llama.cpp
    for damaged in [*flipped, *(whole[:n] for n in places[::2])]:
        path.write_bytes(damaged)
        again = resumed(talk)
        assert again.cache.tokens_read == len(again.cache.tokens) > 100


def test_a_replaced_model_of_the_same_shape_name_and_date_is_noticed(tiny, tmp_path):
    model = shutil.copy2(tiny, tmp_path / "model.gguf")
    talk, status = left_chat(model), model.stat()
    model.write_bytes(models.tiny(tmp_path / "other.gguf", seed=9).read_bytes())
    os.utime(model, ns=(status.st_atime_ns, status.st_mtime_ns))
    again = resumed(talk)
    assert again.cache.tokens_read > 100 and again.distance_from_fresh_read() < 1e-3


def test_the_least_recently_used_go_first(tiny):
    def big():
        return left_chat(tiny, turns=9, ctx=512, snapshot_mb=1)

    first, second = big(), big()
    assert len(snapshots("chat")) == 2
    while any(second.chat.id in path.name for path in snapshots()):
        assert resumed(first).cache.tokens_read < 10
        big()
    assert sum(path.stat().st_size for path in snapshots()) <= 1024**2
    assert resumed(first).cache.tokens_read < 10


def test_a_one_shot_call_leaves_nothing_of_a_short_role(tiny, monkeypatch):
    monkeypatch.setattr(manager, "_LONG_PREFILL", 60)
    Talk(tiny, save=None, system="A secret role.").do("Hi.")
    assert not snapshots()


@pytest.mark.parametrize("line", ["/undo", "/edit Another."])
def test_what_is_taken_back_leaves_no_snapshot_behind(tiny, line):
    again = resumed(left_chat(tiny))
    assert snapshots("chat")
    again.do(line)
    assert not snapshots("chat")


def test_no_save_writes_no_chat_and_no_snapshot(tiny, home):
    left_chat(tiny, save=False, system="A secret role.")
    assert not snapshots() and not list(home.glob("chats*"))


def test_everything_saved_is_private_and_delete_leaves_no_trace(tiny, home):
    kept = Talk(tiny, save=True)
    kept.do("Keep zebracorn.")  # stays open, as another process would
    talk = Talk(tiny, save=True, system="Role quokkafish.")
    talk.do("Tell nobody of xylophonist.")
    talk = left(talk)

    def files():
        return [path for path in home.rglob("*") if path.is_file()]

    assert snapshots("chat") and all(path.stat().st_mode & 0o077 == 0 for path in files())
    assert any(b"xylophon" in path.read_bytes() for path in files())
    Chats().delete(talk.chat.id)
    everything = b"".join(path.read_bytes() for path in files())
    assert b"lophon" not in everything and b"quokka" not in everything and not snapshots()
    assert [found.id for found in Chats().search("zebracorn")] == [kept.chat.id]
