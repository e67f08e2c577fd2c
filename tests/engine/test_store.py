import os
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from itertools import count
from operator import methodcaller
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chatwin import events
from chatwin.chat import transcript
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange, File, Message, Passage
from chatwin.errors import ChatwinError
from chatwin.options import Options
from chatwin.store import database
from chatwin.store.chats import Chats
from tests.faults import on_disk
from tests.talk import Talk, answered, of, reply_in, saved_chat

# What fixtures/chats-v1.db holds. Every later release must open that file and find this.
VERSION_1 = Chat(
    Options(model="/models/example.gguf", system="Be brief.", ctx=512, on_full="reset", temp=0.5),
    "0a1b2c3d",
    datetime(2027, 1, 2, 3, 4, 5),
    (
        Exchange.of("My kettle is called Néstor.", "Noted."),
        answered("Count.", "One, two, three", "Easy.", stop="max_tokens", cut=5),
        Exchange(
            (
                Message.user("茶はどこ?").adding(Passage("An old passage.")),
                Message.assistant("Here."),
            ),
            stop="interrupted",
        ),
    ),
    start=2,
    pins=frozenset([0]),
    unanswered=Exchange.of("Still there?"),
)


def version_1(home, *messages):
    """The released fixture, with these messages in place of its first."""
    home.mkdir()
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "chats-v1.db", database.location())
    with closing(sqlite3.connect(database.location())) as db, db:
        db.executemany("UPDATE exchanges SET user = ? WHERE position = ?", zip(messages, count()))


def test_version_1_opens_whole(home):
    version_1(home)
    assert saved_chat("0a1b") == VERSION_1
    assert [found.title for found in Chats().search("nestor")] == ["My kettle is called Néstor."]


def test_the_files_of_version_1_become_parts_and_export_as_before(home):
    files = File("a.py", "x = 1"), File("b.md", "```\n\nc:\n```")
    texts = [
        Message.user("Why?", *files).content,
        "Typed:\n````\nx\n````\n\nSo?",
        "a:\n```\n\n```\n\n",
    ]
    version_1(home, *texts)
    chat = saved_chat()
    assert [m["content"] for m in transcript.messages(chat)[1:6:2]] == texts
    assert [e.question.attachments for e in chat.exchanges] == [files, (), (File("a", ""),)]


def test_a_failed_migration_leaves_the_old_file_as_it_was(home, monkeypatch):
    version_1(home)
    before = database.location().read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, lambda db: db.execute("?")])
        with pytest.raises(ChatwinError):
            saved_chat()
    assert database.location().read_bytes() == before and saved_chat() == VERSION_1


def test_migrations_run_in_order_and_keep_the_chats(monkeypatch):
    Chats().write(VERSION_1)
    later = [methodcaller("execute", s) for s in ("CREATE TABLE a (x)", "INSERT INTO a VALUES (7)")]
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, *later])
    assert saved_chat() == VERSION_1
    with database.Database().reading() as db:
        assert db.execute("SELECT x FROM a").fetchall() == [(7,)]


def test_options_that_only_another_release_has_are_left_out(monkeypatch):
    monkeypatch.setattr(Options, "of_chat", lambda _: {"ctx": 99, "new": 1, "on_full": "summarise"})
    Chats().write(VERSION_1)
    assert saved_chat().options == Options(ctx=99)


def test_every_upsert_names_its_target_as_sqlite_before_3_35_requires():
    chats, statements = Chats(), []
    with chats._database.writing() as db:
        db.set_trace_callback(statements.append)
    chats.write(VERSION_1)
    upserts = [statement for statement in statements if "ON CONFLICT" in statement]
    assert upserts and all("ON CONFLICT (" in statement for statement in upserts)


@pytest.mark.parametrize("error", [sqlite3.OperationalError, OSError])  # OSError from the lock
@pytest.mark.parametrize(("cause", "free"), [("read-only", 10**9), ("disk is full", 0)])
def test_a_disk_that_takes_no_writes_is_read_and_named(home, monkeypatch, cause, free, error):
    version_1(home)

    def cannot_open(path):
        raise error("unable to open database file")

    monkeypatch.setattr(database, "_open", cannot_open)
    monkeypatch.setattr(os, "access", lambda *_: not free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert saved_chat() == VERSION_1 and len(Chats().search("kettle")) == 1
    with pytest.raises(ChatwinError, match=cause):
        Chats().delete(VERSION_1.id)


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
    with pytest.raises(ChatwinError, match="could not be saved"):
        talk.close()
    with pytest.raises(ChatwinError, match=cause):
        Chats().recent()
    assert database.location().read_bytes() == before


def test_a_full_disk_is_told_once_and_saving_catches_up(tiny, tmp_path):
    talk = Talk(tiny, save=True, ctx=8192)
    talk.do("One.")
    db = talk._journal._chats._database._connection
    db.executescript("VACUUM; PRAGMA max_page_count = 1")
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
        chat = Chat(Options(), exchanges=(Exchange.of(f"a {text} z"),))
        chats.write(chat, None)
        assert chat.id in [found.id for found in chats.search(text)]


def test_a_kind_of_part_that_only_a_newer_release_has_is_named():
    Chats().write(VERSION_1)
    with database.Database().writing() as db:
        db.execute("UPDATE parts SET kind = 'hologram' WHERE kind = 'reasoning'")
    with pytest.raises(ChatwinError, match="newer chatwin"):
        saved_chat()


def test_taking_back_costs_the_same_however_much_is_saved():
    def steps_to_undo(length):
        exchanges = tuple(Exchange.of(f"q{n}x{length}", f"a{n}x{length}") for n in range(length))
        chats, steps = Chats(), count()
        saved = chats.write(Chat(Options(), exchanges=exchanges))
        assert chats.search(f"q0x{length}")
        for is_counted in (False, True):  # the first tidies the index after the search
            longer = chats.write(saved.chat.adding(Exchange.of("Oops.", "Well.")), saved)
            if is_counted:
                chats._database._connection.set_progress_handler(lambda: next(steps) < 0, 1)
            saved = chats.write(saved.chat, longer)
        return next(steps)

    assert steps_to_undo(10) * 1.1 > steps_to_undo(2000)


def test_what_is_taken_back_leaves_a_search_index_of_any_size():
    with closing(Chats()) as chats:
        for n, is_long in enumerate([True, False, False, True, False]):
            text = " ".join(f"w{n}a{i}" for i in range(3000)) if is_long else f"qzxsecret{n}x"
            saved = chats.write(Chat(Options(), exchanges=(Exchange.of(text, "ok"),)))
            assert chats.search("ok")[0].id == saved.chat.id
            if not is_long:
                chats.write(saved.chat.without_last(), saved)
                assert not on_disk(text)
        assert len(chats.search("ok")) == 2
