"""`chatwin chats import` and `search`, in this process."""

import io
import json
import re
import sys
from pathlib import Path

import PIL.Image
import pytest

from chatwin import ChatwinError, saved_chats
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Document, Exchange, Image, Message, Text, ToolCall, ToolResult
from chatwin.cli import chats
from chatwin.cli.parser import parse_arguments
from chatwin.options import Options
from chatwin.store import database
from chatwin.store.chats import Chats
from tests.talk import saved_chat

CALLING = Message("assistant", (Text("\n"), ToolCall("c1", "clock", '{"zone":  "UTC"')))
RESULT = Message("tool", (ToolResult("c1", "clock", "noon"),))
SAID = (
    Exchange.of(" Néstor\r\n\x1b[31m\u202e", ""),
    Exchange((Message.user("", Document("a.txt", "```\nbig\f")), Message.assistant("Yes. "))),
    Exchange((Message.user("When?"), CALLING, RESULT, Message.assistant("Noon."))),
    Exchange((Message.user("Again"), CALLING, RESULT), stop="max_steps"),
)


@pytest.fixture
def do(capsys):
    def run(*words):
        chats.run(parse_arguments(["chats", *words]))
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("unanswered", [None, Exchange.of("And?")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_round_trip_keeps_all_that_the_json_shows(do, unanswered, encoding):
    Chats().write(chat := Chat(Options(system="Be brief."), exchanges=SAID, unanswered=unanswered))
    shown = do("show", chat.id, "--json")
    Path("chat.json").write_text(shown, encoding, newline="\r\n")
    copy = do("import", "chat.json").strip()
    assert copy != chat.id and do("show", copy, "--json") == shown
    assert (len(saved_chat(copy).exchanges), saved_chat(copy).unanswered) == (4, unanswered)


def test_an_image_makes_the_round_trip_but_is_never_read_from_a_path(do):
    PIL.Image.new("RGB", (9, 9), "red").save("red.png")
    asked = Message.user("What is it?", Image("red.png", Path("red.png").read_bytes()))
    Chats().write(
        chat := Chat(Options(), exchanges=(Exchange((asked, Message.assistant("Red."))),))
    )
    Path("chat.json").write_text(shown := do("show", chat.id, "--json"))
    assert "data:image/png" in shown
    assert do("show", do("import", "chat.json").strip(), "--json") == shown
    Path("chat.json").write_text(re.sub('data:[^"]*', Path("red.png").absolute().as_uri(), shown))
    with pytest.raises(ChatwinError, match="must be a data: URL"):
        do("import", "chat.json")


def test_a_request_body_on_standard_input_gives_its_messages_and_no_setting(do, monkeypatch):
    settings = {"model": "org/m", "template": "t", "mcp": "m.json", "rpc": "h:1", "mmproj": "p"}
    messages = [{"role": "user", "content": [{"type": "text", "text": "Hi"}], **settings}]
    body = json.dumps({"messages": messages, "options": settings, **settings})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(body.encode())))
    chat = saved_chat(do("import", "-").strip())
    assert chat.options == Options() and chat.unanswered == Exchange.of("Hi")


def test_a_long_chat_starts_with_no_more_in_sight_than_a_window_could_hold(do):
    said = [{"role": role, "content": "x" * 5000} for role in ("user", "assistant")] * 50
    Path("long.json").write_text(json.dumps(said))
    assert saved_chat(do("import", "long.json").strip()).visible == [47, 48, 49]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# Title", "not JSON"),
        ("[" * 99_999, "not JSON"),
        ('["Hi"]', "list of messages"),
        ('[{"role": "system", "content": "Hi"}]', "no message from a user"),
        ('[{"role": "user", "content": "Hi"}, {"role": "bot"}]', "not 'bot'"),
        ('[{"role": "user", "content": "\\ud800"}]', "not valid UTF-8"),
        ('[{"role": "user", "content": "Hi"}, {"role": "tool"}]', "tool_call_id"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_input_names_its_cause_and_imports_nothing(do, text, said):
    Path("bad.json").write_text(text)
    with pytest.raises(ChatwinError, match=f"Cannot import bad.json.*{said}"):
        do("import", "bad.json")
    assert not saved_chats()


FILLER = "and so the long day went by " * 5


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("kettles", "My [kettle] sings."),
        ("salt sea", "…the long day went by [Sea] [salt] is best and so the long day went…"),
        ("どこ", "駅は[どこ]ですか"),
        ("recipes", "[recipes].txt: Flour"),
    ],
)
def test_search_shows_the_matching_words_in_context(do, monkeypatch, words, shown):
    long = f"The sea {FILLER * 50}Sea\nsalt is \x1bbest {FILLER}"
    asked = Message.user("駅はどこですか", Document("recipes.txt", "Flour"))
    said = Exchange.of("Hi", "My kettle sings."), Exchange.of("Salt?", long), Exchange((asked,))
    Chats().write(chat := Chat(Options(), exchanges=said))
    _, row = do("search", words).splitlines()
    assert row.startswith(chat.id) and row.endswith(shown.replace("[", "").replace("]", ""))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    highlighted = do("search", words).splitlines()[2].strip()
    assert highlighted.replace("\x1b[1;4m", "[").replace("\x1b[0m", "]") == shown


def test_search_finds_a_chat_by_the_title_that_it_was_given():
    Chats().write(Chat(Options(), exchanges=SAID, name="Trip to Oslo"))
    assert [len(saved_chats(words)) for words in ("oslo trip", "osl", "oslo fjord")] == [1, 0, 0]


def test_a_database_that_is_out_of_reach_is_not_taken_for_an_empty_one():
    (path := database.location()).parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(path)
    with pytest.raises(ChatwinError, match="Cannot use"):
        saved_chats()


def test_search_lists_every_chat_and_quotes_the_latest(monkeypatch):
    monkeypatch.setattr("chatwin.store.chats._MOST_EXCERPTS", 2)
    for _ in range(3):
        Chats().write(Chat(Options(), exchanges=(Exchange.of("Tea?", "Yes."),)))
    assert [bool(chat.excerpt) for chat in saved_chats("tea")] == [True, True, False]
