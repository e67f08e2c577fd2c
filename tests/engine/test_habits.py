"""/write, /title, /history, /resume alone, /preset, `auto`, and the commands of other programs."""

import re
from pathlib import Path

import pytest

import chatwin
from chatwin import ChatwinError, events, options, paths
from chatwin.chat.chat import Chat
from chatwin.frontends import commands
from chatwin.frontends.commands import peers
from chatwin.frontends.events import Offered, Table, Transcript
from chatwin.store.chats import Chats
from tests.talk import Talk, answered, of

REPLY = "Two:\n```sh\nls\n```\n1. In a list:\n   ````md\n   ```\n     x\n   ````\nDone."


def told(talk, line):
    return of(events.Info, talk.do(line))[-1].text


def rows(talk, line):
    return dict(of(Table, talk.do(line))[0].rows)


def resumed(tiny, *exchanges):
    Chats().write(Chat(options.Options(model=str(tiny)), exchanges=exchanges))
    return Talk(tiny, resume=True, ctx=512, save=True)


def test_write_takes_the_answer_or_a_block_and_never_the_reasoning(tiny):
    talk = resumed(tiny, answered("Q", REPLY, reasoning="```\nsecret\n```"))
    for typed, (name, text) in {
        "all.md": ("all.md", REPLY + "\n"),
        "1 my script.sh": ("my script.sh", "ls\n"),
        r"2 in\ list": ("in list", "```\n  x\n"),
        '"2024 notes"': ("2024 notes", REPLY + "\n"),
        "./3": ("3", REPLY + "\n"),
        "1 7": ("7", "ls\n"),
    }.items():
        assert "cut short" not in told(talk, f"/write {typed}")
        assert Path(name).read_text() == text


def test_write_replaces_a_file_only_when_told_to(tiny):
    talk, kept = resumed(tiny, answered("Q", REPLY)), Path("kept")
    for forced in ("1 --force kept", "--force 1 kept", "1 kept --force"):
        kept.write_text("mine")
        with pytest.raises(ChatwinError, match="/write 1 --force kept replaces it"):
            talk.do("/write 1 kept")
        assert kept.read_text() == "mine"
        talk.do(f"/write {forced}")
        assert kept.read_text() == "ls\n"


def test_what_write_refuses_leaves_no_file(tiny):
    talk, before = resumed(tiny, answered("Q", REPLY)), set(Path().iterdir())
    for typed, cause in {
        "": r"/write \[N\] FILE",
        "2": r"/write 2 FILE.*/write \./2",
        "2 --force": "Name a file",
        "--force": "Name a file",
        "0 x": "no code block 0",
        "3 x": "has 2 code blocks",
        "--force .": "is a folder",
        "new/": "is a folder",
        "absent/x": "No such file",
    }.items():
        with pytest.raises(ChatwinError, match=cause):
            talk.do(f"/write {typed}")
    assert set(Path().iterdir()) == before


def test_write_says_when_a_block_was_cut_short(tiny):
    talk = resumed(tiny, answered("Q", "```\nwhole\n```\n```\nx = [1,", stop="max_tokens"))
    assert "cut short" not in told(talk, "/write 1 a") and "cut short" in told(talk, "/write 2 b")
    assert Path("b").read_text() == "x = [1,\n"


def test_a_title_is_one_safe_line_that_lasts(tiny):
    with Talk(tiny, save=True) as talk:
        talk.do("/title  Trip\nto \x1b[2JRome")
        talk.do("Hello.")
        with pytest.raises(ChatwinError, match="at most 200"):
            talk.title = "x" * 201
    again = Talk(tiny, resume=True, save=True)
    assert again.title == chatwin.saved_chats()[0].title == "Trip to [2JRome"
    again.do('/title ""')
    assert again.title == chatwin.saved_chats()[0].title == "Hello."


def test_history_marks_exactly_what_the_model_no_longer_sees(tiny):
    talk = Talk(tiny, slide_by="50")
    talk.do("/pin I am Ada.")
    for n in range(8):
        talk.do(f"Question {n}?")
    (shown,) = of(Transcript, talk.do("/history"))
    is_gone = ["no longer sees" in entry.heading for entry in shown.entries]
    assert is_gone == [entry.question not in talk.held for entry in shown.entries]
    assert any(is_gone) and shown.text.startswith("[1 · pinned]\n> I am Ada.\nNoted.")
    assert told(talk, "/history 9") == f"[9]\n> Question 7?\n{talk.last.reply.text}"


def test_resume_alone_offers_the_other_chats(tiny):
    talk = resumed(tiny, answered("Earlier", "Yes"))
    assert told(talk, "/resume") == "There is no other saved chat."
    talk.do("/clear")
    talk.do("Now")
    (offered,) = of(Offered, talk.do("/resume"))
    assert [chat.title for chat in offered.chats] == ["Earlier"] and "Earlier" in offered.text
    assert "Earlier · “Yes”" in told(talk, "/chats yes")


def test_preset_switches_settings_and_keeps_the_chat(tiny):
    talk = Talk(tiny)
    talk.do("Hello.")
    assert "no presets" in told(talk, "/preset")
    paths.config_file().write_text('[presets.poet]\nsystem = "Rhyme."\ntemp = 1.5')
    assert "poet" in told(talk, "/preset")
    assert rows(talk, "/preset poet") == {"system": "Rhyme.", "temp": "1.5"}
    assert "Rhyme." in talk.held and "Hello." in talk.held
    with pytest.raises(ChatwinError, match="Did you mean poet"):
        talk.do("/set preset peot")


def test_set_shows_what_every_auto_stands_for(tiny):
    talk = Talk(tiny, save=False)
    assert rows(talk, "/set ctx") == {"ctx": "256"}
    assert rows(talk, "/set ctx auto") == {"ctx": f"auto ({talk.slot.ctx})"}
    shown = rows(talk, "/set")
    assert "auto" not in shown.values() and talk.slot.ctx > 256
    assert (shown["temp"], shown["batch"], shown["mcp"]) == ("auto (0.8)", "auto (128)", "none")


def test_the_commands_of_other_programs_point_to_ours(tiny):
    talk = Talk(tiny)
    for line, ours in {
        "/save mine": "/export",
        "/role pirate": "/system",
        "/compact": "/context",
        "/LOAD x": "/resume",
        "/set parameter num_ctx 8192": "/set ctx 8192",
        "/set temperature 0.2": "/set temp 0.2",
        "/set nothink": "/set think off",
    }.items():
        with pytest.raises(ChatwinError, match=ours):
            talk.do(line)
    for name, advice in peers._BY_NAME.items():
        assert not commands.named(f"/{name}")
        assert all(map(commands.named, re.findall(r"/\w+", advice)))
