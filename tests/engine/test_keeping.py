"""What the user takes back or deletes is gone from every file, and what they keep is never lost."""

import random
import shutil
from contextlib import nullcontext, suppress

import pytest

from chatwin import ChatwinError, File, Session, events, paths, saved_chats
from chatwin.llama.context import Context
from chatwin.session import turn
from chatwin.store.chats import Chats
from tests.faults import failing_decode, failing_disk, on_disk
from tests.talk import Talk, of, reply_in, said, saved_chat

SECRET = "xylophonist"


def chat_of(model, *lines, **options):
    talk = Talk(model, save=True, **{"ctx": 512, "max_tokens": 4} | options)
    for line in lines:
        talk.do(line)
    return talk


def questions(chat_id=None):
    return [question for question, _ in said(saved_chat(chat_id))]


@pytest.mark.parametrize(
    "lines",
    [
        [SECRET, "/undo"],
        [SECRET, f"/chats {SECRET}", "/undo"],
        [SECRET, "/edit Never mind."],
        [SECRET, "/set save off", "/undo"],
        ["/set save off", SECRET, "/set save on"],
        ["/set save off", SECRET, "/set save on", "/retry", "/undo", "/restore", "/fork"],
    ],
    ids=" ".join,
)
def test_a_secret_is_in_no_file(tiny, lines):
    talk = chat_of(tiny, "Kept.", *lines, "/set save on", "Later.")
    assert not on_disk(SECRET)
    talk.close()
    assert not on_disk(SECRET) and questions()[0] == "Kept." and questions()[-1] == "Later."


def test_control_a_kept_word_is_found_on_disk(tiny):
    chat_of(tiny, SECRET).close()
    assert on_disk(SECRET)


def test_a_retried_reply_is_in_no_file(tiny):
    talk = chat_of(tiny)
    talk.add("Who?", f"The {SECRET}.")
    talk.do("/retry")
    assert not on_disk(SECRET)


def test_a_private_exchange_reaches_no_snapshot_and_is_not_saved_as_a_recalled_passage(tiny):
    talk = chat_of(
        tiny, "/set save off", f"My dog is called {SECRET}.", "/set save on", recall=True
    )
    while not talk.chat.start:
        talk.do("Describe the weather.")
    assert of(events.Recalled, talk.do("What is my dog called?"))
    talk.close()
    assert not on_disk(SECRET) and not list(paths.cache().glob("snapshots/chat*"))


def test_save_auto_goes_on_saving(tiny):
    chat_of(tiny, "One.", "/set save auto", "Two.")
    assert questions() == ["One.", "Two."]


def test_undoing_the_only_exchange_leaves_no_chat(tiny):
    talk = chat_of(tiny, "One.", "/undo")
    assert not saved_chats()
    talk.do("/restore")
    assert questions() == ["One."]


@pytest.mark.parametrize("then", [[], ["/retry"], ["/undo", "/restore"], ["Later."]], ids=str)
@pytest.mark.parametrize("removes_home", [False, True])
def test_a_chat_that_is_deleted_while_open_stays_deleted(tiny, home, removes_home, then):
    talk = chat_of(tiny, "First.", SECRET)
    shutil.rmtree(home) if removes_home else Chats().delete(talk.chat.id)
    for line in then:
        with suppress(ChatwinError):
            talk.do(line)
    assert any("has been deleted" in info.text for info in of(events.Info, talk.events)) == bool(
        then
    )
    talk.close()
    assert not on_disk(SECRET) and not list(paths.cache().glob("snapshots/chat*"))
    assert [chat.title for chat in saved_chats()] == ["Later."] * (then == ["Later."])


@pytest.mark.parametrize("way_out", [Talk.close, Talk.clear])
def test_what_a_full_disk_refused_is_saved_on_the_way_out(tiny, way_out):
    talk = chat_of(tiny, "One.")
    with failing_disk():
        talk.do("Two.")
        talk.do("Three.")
    way_out(talk)
    assert questions() == ["One.", "Two.", "Three."]


def test_a_chat_that_was_cleared_on_a_full_disk_is_saved_later_or_told(tiny):
    talk = chat_of(tiny)
    with failing_disk():
        talk.do("One.")
        talk.do("/clear")
    talk.do("Two.")
    assert {chat.title for chat in saved_chats()} == {"One.", "Two."}
    with failing_disk(), pytest.raises(ChatwinError, match=r"could not be saved.*disk is full"):
        talk.do("Three.")
        talk.close()


def test_a_failed_decode_keeps_the_files_or_the_reply_so_far(tiny, tmp_path):
    (tmp_path / "a.txt").write_text("file")
    talk = chat_of(tiny, "/file a.txt", max_tokens=40, speculate=False)
    with failing_decode(random.Random(0), within=1), pytest.raises(ChatwinError):
        talk.do("Why?")
    assert saved_chat().unanswered.question.attachments
    with failing_decode(random.Random(0), within=9), pytest.raises(ChatwinError):
        talk.do("Why?")
    streamed = "".join(event.text for event in of(events.Text, talk.events))
    assert streamed and said(saved_chat()) == [("a.txt:\n```\nfile\n```\n\nWhy?", streamed)]
    assert reply_in(talk.do("/continue")).text.startswith(streamed)
    assert talk.distance_from_fresh_read() < 1e-3


def test_a_failed_snapshot_costs_nothing(tiny, monkeypatch):
    talk = chat_of(tiny, "One.")
    monkeypatch.setattr(Context, "save", lambda *_, **__: (_ for _ in ()).throw(ChatwinError()))
    talk.close()
    assert questions() == ["One."]


@pytest.mark.parametrize("seed", range(4))
def test_the_disk_holds_what_was_kept_and_nothing_else(tiny, seed):
    chance, talk, words = random.Random(seed), chat_of(tiny, recall=True), []
    for number in range(50):
        word = f"qz{seed}word{number}x"
        words.append(word)
        lines = [word] * 6 + ["/undo", "/retry", f"/edit {word}", "/restore", "/continue", "/pin"]
        fault = chance.choices([nullcontext, failing_decode, failing_disk], [8, 1, 1])[0]
        with fault(chance), suppress(ChatwinError):
            talk.do(chance.choice([*lines, "/chats qz", "/set save off", "/set save on"]))
        if talk.options.save:
            talk.configure()  # saving catches up
            kept = [(e.question.text, e.reply.text) for e in talk.exchanges if not e.private]
            assert not kept or said(saved_chat(talk.chat.id)) == kept
    talk.configure(save=True)
    talk.close()
    saved = str([saved_chat(chat.id) for chat in saved_chats()])
    assert [word for word in words if on_disk(word)] == [word for word in words if word in saved]


@pytest.mark.parametrize("line", ["/fork", "/edit 1", "/retry", "/continue"])
def test_neither_a_fork_nor_a_slow_reply_brings_a_deleted_chat_back(tiny, monkeypatch, line):
    talk = chat_of(tiny, f"The {SECRET}.", f"Which {SECRET}?")
    Chats().delete(deleted := talk.chat.id)
    monkeypatch.setattr(turn, "_SAVE_EVERY", 0)
    told = [info.text for info in of(events.Info, talk.do(line))]
    assert sum(f"{deleted} has been deleted" in text for text in told) == 1
    talk.do("Later.")
    talk.close()
    assert not on_disk(SECRET) and questions() == ["Later."]


def test_a_fork_outlives_the_chat_that_it_came_from(tiny):
    talk = chat_of(tiny, "One.", "/fork")
    Chats().delete(talk.chat.parent)
    talk.do("Two.")
    assert questions() == ["One.", "Two."]


def test_a_chat_that_is_opened_with_saving_off_is_left_as_it_is(tiny):
    chat_of(tiny, "One.", "Two.").close()
    before = saved_chat()
    with Session(resume=True) as session:
        list(session.retry())
        session.undo()
        session.undo()
    assert saved_chat() == before


def test_a_one_shot_call_with_a_smaller_window_unpins_nothing_for_good(tiny):
    chat_of(tiny, "/pin " + "long " * 40).close()
    with Session(resume=True, save=True, one_shot=True, ctx=128) as session:
        session.send("Two.")
        assert not session.pins
    assert saved_chat().pins == {0}


def test_a_recalled_passage_goes_with_one_message_alone(tiny):
    talk = chat_of(tiny)
    talk.attach(File("notes", f"The {SECRET} plays.\n\n" + "Nothing else happens.\n\n" * 99))
    assert talk.recall(SECRET)
    for line in ("Who plays?", "/undo", "Later."):
        talk.do(line)
    assert not on_disk(SECRET)


def test_a_document_that_is_attached_twice_goes_once(tiny):
    talk, file = chat_of(tiny), File("notes", "word " * 999)
    talk.attach(file)
    talk.attach(file)
    assert len(talk.attached) == 1


def test_what_waits_for_the_disk_is_still_saved_once_saving_is_off(tiny):
    talk = chat_of(tiny, "One.")
    old = talk.chat.id
    with failing_disk():
        for line in ("Two.", "/clear", "/set save off", f"/resume {old}"):
            talk.do(line)
    talk.do(SECRET)
    talk.close()
    assert not on_disk(SECRET) and questions(old) == ["One.", "Two."]


def test_force_is_not_the_name_of_an_export(tiny):
    with pytest.raises(ChatwinError, match="--force FILE"):
        chat_of(tiny).do("/export --force")
