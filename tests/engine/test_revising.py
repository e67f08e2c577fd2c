"""/edit N, /fork, /restore and /pin N."""

import gc
import weakref

import pytest

from chatwin import ChatwinError, saved_chats
from chatwin.frontends.events import Returned
from tests.talk import Talk, of, reply_in, said, saved_chat


def three_turns(model, **options):
    talk = Talk(model, **{"ctx": 512, "save": True} | options)
    for line in ("One?", "Two?", "Three?"):
        talk.do(line)
    return talk


@pytest.mark.parametrize("save", [True, False])
def test_editing_an_earlier_message_forks_and_the_old_chat_stays(tiny, save):
    talk = three_turns(tiny, save=save)
    old = talk.chat
    (returned,) = of(Returned, talk.do("/edit 2"))
    assert (returned.message.text, returned.replaces_last) == ("Two?", True)
    assert reply_in(talk.do("/edit Deux?")).read_tokens < 30
    assert [question for question, _ in said(talk.chat)] == ["One?", "Deux?"]
    talk.do(f"/resume {old.id}")
    assert talk.chat == old and len(saved_chats()) == 2 * save


def test_a_bare_number_is_an_exchange(tiny):
    talk = three_turns(tiny)
    before = talk.chat
    assert of(Returned, talk.do("/edit 3")) and talk.chat == before
    for line in ("/edit 4", "/edit 0", "/pin 9", "/fork 0", "/fork x"):
        with pytest.raises(ChatwinError, match=r"no exchange|not a number"):
            talk.do(line)
    talk.do("/pin 2")
    assert talk.pins == [2] and talk.exchanges == before.exchanges


def test_an_edit_keeps_the_files_of_its_message(tiny, tmp_path):
    (tmp_path / "a.txt").write_text("file")
    talk = Talk(tiny)
    for line in ("/file a.txt", "Waht?", "/edit What?"):
        talk.do(line)
    assert talk.last.question.content == "a.txt:\n```\nfile\n```\n\nWhat?"


def test_a_fork_reuses_the_cache_up_to_where_it_parts(tiny):
    talk = three_turns(tiny)
    old = talk.chat
    talk.do("/fork 2")
    assert reply_in(talk.do("Else?")).read_tokens < 30 and "Three?" not in talk.held
    assert saved_chat(old.id).exchanges == old.exchanges and len(saved_chat().exchanges) == 3
    assert talk.distance_from_fresh_read() < 1e-3


@pytest.mark.parametrize("line", ["/fork 1", "/pin 1"])
def test_an_exchange_that_has_left_comes_back(tiny, line):
    talk = three_turns(tiny, ctx=256)
    while not talk.chat.start:
        talk.do("More?")
    talk.do(line)
    talk.check()
    assert "One?" in talk.held


def test_restore_unwinds_undos_and_visits_every_retry(tiny):
    talk = three_turns(tiny)
    whole = talk.exchanges
    for line in ("/undo", "/undo", "/restore", "/restore"):
        talk.do(line)
    assert talk.exchanges == saved_chat().exchanges == whole
    with pytest.raises(ChatwinError, match="nothing to restore"):
        talk.do("/restore")
    first, second, third = whole[-1], *(talk.do("/retry") and talk.last for _ in range(2))
    assert [talk.do("/restore") and talk.last for _ in range(3)] == [second, first, third]


def test_restoring_after_more_was_said_forks_and_loses_nothing(tiny):
    talk = three_turns(tiny)
    whole = talk.exchanges
    talk.do("/retry")
    talk.do("Four?")
    longer = talk.chat
    talk.do("/restore")
    assert talk.exchanges == whole and saved_chat(longer.id).exchanges == longer.exchanges


@pytest.mark.parametrize("line", ["/undo", "/retry"])
def test_restoring_leaves_the_other_pins_as_they_are_now(tiny, line):
    talk = three_turns(tiny)
    for each in ("/pin 1", "/pin 3", line, "/unpin 1", "/pin 2", "/restore"):
        talk.do(each)
    assert talk.pins == [2, 3]


def test_restoring_an_exchange_keeps_what_an_earlier_reply_has_gained(tiny):
    talk = three_turns(tiny, temp=0, max_tokens=3)  # a longer, sampled reply may end by chance
    third = talk.last
    talk.do("/undo")
    talk.do("/continue")
    longer = talk.last
    talk.do("/restore")
    assert talk.exchanges[1:] == (longer, third)


def test_going_back_from_a_fork_leaves_saving_off(tiny):
    talk = three_turns(tiny)
    old = talk.chat.id
    for line in ("/set save off", "Hush.", "/set save on", "/fork", "/set save off"):
        talk.do(line)
    talk.do(f"/resume {old}")
    assert talk.options.save is False and len(talk.exchanges) == 4


def test_a_chat_that_a_fork_left_is_held_only_until_it_is_resumed(tiny):
    talk = three_turns(tiny)
    old = talk.chat.id
    for line in ("/set save off", "Hush.", "/set save on", "/fork", f"/resume {old[:6]}", "Four?"):
        talk.do(line)
    for line in ("/clear", f"/resume {old}", "Five?"):
        talk.do(line)
    assert [question for question, _ in said(saved_chat(old))][3:] == ["Four?", "Five?"]


def test_a_fork_is_told_from_its_chat_by_its_title(tiny):
    talk = Talk(tiny)
    for line in ("Hello.", "/title Bees", "/fork", "/fork"):
        talk.do(line)
    assert talk.title == "Bees (fork)"


def test_a_chat_that_was_left_for_another_is_not_kept_in_memory(tiny):
    talk, ids = Talk(tiny, save=True), []
    for text in ("One", "Two"):
        talk.add(text, "Noted.")
        ids.append(talk.chat.id)
        talk.do("/fork")
    left = weakref.ref(talk.exchanges[1])
    talk.do(f"/resume {ids[0]}")
    talk.do("Three")
    talk.events.clear()
    gc.collect()
    assert left() is None and len(saved_chat(ids[1]).exchanges) == 2


def test_a_chat_that_was_cleared_is_not_kept_in_memory(tiny):
    talk = Talk(tiny, save=True)
    talk.add("One", "Noted.")
    left, chat_id = weakref.ref(talk.chat), talk.chat.id
    talk.do("/clear")
    talk.do("Two")
    gc.collect()
    assert left() is None and len(saved_chat(chat_id).exchanges) == 1
