import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chatwin import events
from chatwin.chat.chat import Chat, Exchange
from chatwin.errors import ChatwinError
from chatwin.options import Options
from chatwin.store import database
from chatwin.store.chats import Chats
from tests.talk import Talk, of, reply_in

# What fixtures/chats-v1.db holds. Every later release must open that file and find this.
VERSION_1 = Chat(
    Options(model="/models/example.gguf", system="Be brief.", ctx=512, on_full="reset", temp=0.5),
    "0a1b2c3d",
    datetime(2027, 1, 2, 3, 4, 5),
    (
        Exchange("My kettle is called Néstor.", "Noted.", pinned=True),
        Exchange("Count.", "One, two, three", thinking="Easy.", stop="max_tokens", cut=5),
        Exchange("茶はどこ?", "Here.", stop="interrupted", recalled=("An old passage.",)),
    ),
    start=2,
    unanswered="Still there?",
)


def test_version_1_opens_whole(home):
    home.mkdir()
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "chats-v1.db", database.location())
    assert Chats().read("0a1b", Options()).chat == VERSION_1
    assert [found.title for found in Chats().search("nestor")] == ["My kettle is called Néstor."]


def test_migrations_run_in_order_and_keep_the_chats(monkeypatch):
    Chats().write(VERSION_1, None)
    later = ("CREATE TABLE a (x);", "INSERT INTO a VALUES (7);")
    monkeypatch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, *later))
    assert Chats().read(None, Options()).chat == VERSION_1
    assert database.connect().execute("SELECT x FROM a").fetchall() == [(7,)]


def newer():
    with closing(Chats()) as chats:
        chats.write(VERSION_1, None)
    with closing(sqlite3.connect(database.location())) as db:
        db.execute("PRAGMA user_version = 99")


def overwritten(start):
    with closing(Chats()) as chats:
        chats.write(VERSION_1, None)
    data = database.location().read_bytes()
    database.location().write_bytes(data[:start] + b"\xee" * (len(data) - start))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (newer, "newer chatwin"),
        (lambda: overwritten(0), "damaged"),
        (lambda: overwritten(4096), "damaged"),
    ],
)
def test_a_newer_or_damaged_database_is_told_once_and_left_alone(tiny, spoil, cause):
    spoil()
    before = database.location().read_bytes()
    talk = Talk(tiny, save=True)
    assert reply_in(talk.do("One.")) and reply_in(talk.do("Two."))
    (told,) = of(events.Info, talk.events)
    assert cause in told.text
    talk.leave()
    with pytest.raises(ChatwinError, match=cause):
        Chats().recent()
    assert database.location().read_bytes() == before


def test_a_full_disk_is_told_once_and_saving_catches_up(tiny, tmp_path):
    talk = Talk(tiny, save=True, ctx=8192)
    talk.do("One.")
    db = talk.journal.chats._connection
    db.execute("PRAGMA max_page_count = 1")
    talk.add("long " * 900, "Yes.")
    talk.do("Three.")
    (told,) = of(events.Info, talk.events)
    assert "disk is full" in told.text
    talk.do("/export out.md")
    assert "Three." in (tmp_path / "out.md").read_text()
    db.execute("PRAGMA max_page_count = 99999")
    talk.do("Four.")
    assert Chats().read(None, Options()).chat.exchanges == talk.chat.exchanges


def test_undo_and_clear_in_the_store(tiny):
    talk = Talk(tiny, save=True)
    talk.do("Keep this.")
    talk.do("Regret this.")
    talk.do("/undo")
    old = talk.chat
    talk.do("/clear")
    talk.do("New.")
    assert not Chats().search("regret")
    assert [found.title for found in Chats().recent()] == ["New.", "Keep this."]
    talk.do(f"/resume {old.id}")
    assert talk.chat == old and "Keep this." in talk.held
    assert Chats().prompts() == ["New.", "Keep this."]


@pytest.mark.parametrize(
    ("query", "hits"),
    [
        ("KETTLES", 1),
        ("kettle absent", 0),
        ("どこ", 1),
        ("still", 1),
        ('kettle" OR "x', 0),
        ("?", 1),
    ],
)
def test_search(query, hits):
    Chats().write(VERSION_1, None)
    assert len(Chats().search(query)) == hits


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(st.text() | st.text("\"'*^:-()NEAR OD{}"))
def test_any_text_is_a_valid_query(text):
    with closing(Chats()) as chats:
        chat = Chat(Options(), exchanges=(Exchange(f"a {text} z"),))
        chats.write(chat, None)
        assert chat.id in [found.id for found in chats.search(text)]
