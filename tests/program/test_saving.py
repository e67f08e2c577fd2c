import json
import random
import threading

import pytest

from chatwin.options import Options
from chatwin.store.chats import Chats
from dev.harness.json_client import JsonClient, only
from tests.talk import run


@pytest.fixture
def small(tiny):
    return ["-m", tiny, "--ctx", 512, "--max-tokens", 30, "--threads", 1, "--seed", 1]


def stored(chat_id):
    return Chats().read(chat_id, Options()).chat


def test_a_kill_at_any_moment_loses_nothing_that_was_finished(small):
    chance, finished, resume = random.Random(0), [], []
    for life in range(6):
        client = JsonClient(*small, *resume)
        resume, begun = ["--resume", client.ready["chat"]], None
        killer = threading.Timer(chance.uniform(0, 0.2), client.process.kill)
        for turn in range(9999):
            try:
                found = client.ask(user=(message := f"Message {life}.{turn}"))
            except BrokenPipeError:
                break
            kinds = [event["event"] for event in found]
            begun = message if "text" in kinds else begun
            finished += [(message, e["text"]) for e in found if e["event"] == "reply"]
            if not turn:
                killer.start()
            if "ready" not in kinds:
                break
        client.process.wait()
        chat = stored(resume[1])
        assert set(finished) <= {
            (exchange.question.content, exchange.reply.text) for exchange in chat.exchanges
        }
        assert begun in [exchange.question.content for exchange in chat.everything]


def test_a_long_reply_is_saved_as_it_goes(smol):
    client = JsonClient("-m", smol, "--temp", 1.5, "--top-k", 0, "--min-p", 0, "--seed", 1)
    client.write(user="Write a very long story about a fox.")
    text = ""
    for event in client.events():
        text += event["text"]
        if (chat := stored(None)).exchanges:
            break
    client.process.kill()
    client.process.wait()
    assert (
        chat.exchanges[0].stop == "interrupted" and chat.exchanges[0].reply.text[:20] == text[:20]
    )


def test_two_processes_on_one_chat_keep_their_turns_apart(small):
    with JsonClient(*small) as client:
        client.ask(user="Shared.")
    with JsonClient(*small, "-c") as first, JsonClient(*small, "-c") as second:
        for turn in range(3):
            first.write(user=f"A{turn}")
            second.write(user=f"B{turn}")
            list(first.events()), list(second.events())
    for letter, client in (("A", first), ("B", second)):
        said = [exchange.question.content for exchange in stored(client.ready["chat"]).exchanges]
        assert said == ["Shared.", f"{letter}0", f"{letter}1", f"{letter}2"]


def test_a_chat_reopens_with_its_settings_unless_told_otherwise(small, tiny_of):
    with JsonClient(*small, "--system", "Role.", "--on-full", "reset") as client:
        for turn in range(4):
            client.ask(user=f"Question {turn}", assistant="a" * 50)
    with JsonClient("-c") as again:
        assert {**again.ready, "at": 0} == {**client.ready, "at": 0}
    with JsonClient("-c", "--ctx", 200, "-m", tiny_of("hybrid")) as smaller:
        assert only(smaller.opening, "slide")["exchanges"] == 3
        text = only(smaller.ask(command="/context"), "context")["text"]
        assert "Role." in text and "Question 3" in text


def test_a_folder_that_cannot_be_written_is_told_once(small, home, tmp_path):
    home.write_text("a file, where the folder should be")
    done = run(*small, "--lines", stdin="One\nTwo\n/export out.md\n")
    assert done.returncode == 1 and done.stderr.count("not being saved") == 1
    assert "could not be saved" in done.stderr.splitlines()[-1]
    assert "Two" in (tmp_path / "out.md").read_text()


def test_the_chats_subcommand(small):
    with JsonClient(*small) as client:
        client.ask(user="How do --flags work?", assistant="With \x1b[31m dashes.")
    chat_id = client.ready["chat"]
    assert "How do --flags work?" in run("chats", "search", "--flags", "dash").stdout
    assert run("chats", "show", chat_id[:4]).stdout.endswith("## Assistant\n\nWith [31m dashes.\n")
    assert json.loads(run("chats", "show", chat_id, "--json").stdout)[1]["role"] == "assistant"
    assert run("chats", "delete", chat_id).returncode == 0
    assert run("chats", "show", chat_id).returncode == 1


def test_an_imported_chat_goes_on_with_the_configured_model(tiny, home):
    home.mkdir()
    (home / "config.toml").write_text(f'model = "{tiny}"\nctx = 256\nmax-tokens = 2')
    said = [{"role": r, "content": f"Line {n}"} for n in range(40) for r in ("user", "assistant")]
    chat_id = run("chats", "import", "-", stdin=json.dumps(said)).stdout.strip()
    assert run("--resume", chat_id, "And then?").returncode == 0
    assert json.loads(run("chats", "show", chat_id, "--json").stdout)[:-1] == [
        *said,
        {"role": "user", "content": "And then?"},
    ]


def test_the_command_line_outranks_a_chat_reopened_later(small):
    with JsonClient(*small, "--on-full", "reset") as first:
        first.ask(user="Hello.")
    with JsonClient(*small, "--ctx", 300) as second:
        second.ask(command=f"/resume {first.ready['chat']}")
    assert (second.ready["ctx"], second.ready["on_full"]) == (300, "reset")


def test_no_save_leaves_a_reopened_chat_as_it_is(small):
    run(*small, "--lines", stdin="One\n")
    before = stored(None)
    assert run("-c", "--no-save", "--lines", stdin="/retry\n/undo\n").returncode == 0
    assert stored(None) == before
