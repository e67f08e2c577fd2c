"""The real program, on an emulated screen."""

import base64
import os
import re
import select
import shutil
import signal
import socket
import sys
import termios

import psutil
import pytest

from chatwin import paths
from chatwin.chat.chat import Chat
from chatwin.options import Options
from chatwin.store.chats import Chats
from dev.harness import CHATWIN
from dev.harness.json_client import JsonClient
from dev.harness.terminal import PASTE_MODE_ON, Terminal
from tests.talk import answered

CTRL_C, CTRL_D, TAB, ESC = "\x03", "\x04", "\t", "\x1b"
UP, DOWN, LEFT = "\x1b[A", "\x1b[B", "\x1b[D"


@pytest.fixture
def chat(tiny):
    opened = []

    def start(*more, model=tiny, **screen):
        arguments = ["-m", model, "--ctx", 512, "--max-tokens", 8, "--seed", 1, *more]
        opened.append(terminal := Terminal(*arguments, env=os.environ, **screen))
        terminal.expect("thread")
        return terminal

    yield start
    for terminal in opened:
        terminal.child.close(force=True)


def saved():
    return Chats().read(None, Options()).chat


def sent():
    return [exchange.question.content for exchange in saved().exchanges]


def test_banner_toolbar_help_and_leaving(chat):
    terminal = chat()
    assert terminal.lines[1].startswith("tiny-plain · window of 512 tokens · ")
    terminal.press("hello")
    terminal.expect("/512 tokens +5 · tiny-plain")
    terminal.enter()
    terminal.enter("/help")
    terminal.enter("/exti")
    assert all(text in terminal.text for text in ("/retry", "Alt-Enter", "Did you mean /exit?"))
    terminal.press(CTRL_D)
    assert terminal.finish() == 0 and sent() == ["hello"]


def test_three_ways_to_write_several_lines(chat):
    terminal = chat()
    terminal.enter("a\x1b\rb")
    terminal.enter(f"c\nd{UP}!")
    terminal.enter('"""\re\rf"""')
    assert sent() == ["a\nb", "c!\nd", "e\nf"]


@pytest.mark.parametrize("pasted", ['"""doc\r\n/exit\r"""', "/exit\nsecond line"])
def test_a_paste_is_one_editable_message(chat, pasted):
    terminal = chat()
    terminal.paste(pasted)
    terminal.enter("!")
    assert sent() == ["\n".join(pasted.splitlines()) + "!"]


def test_input_wraps_at_words_and_the_cursor_steps_over_the_gap(chat):
    terminal = chat(columns=30)
    terminal.press(f"one 中文 three four five wrapped{LEFT * 7}")
    terminal.wait(lambda: (terminal.cursor_line, terminal.screen.cursor.x) == ("  wrapped", 2))
    terminal.press(LEFT)
    terminal.wait(lambda: terminal.cursor_line.endswith("five") and terminal.screen.cursor.x == 26)
    terminal.enter("!")
    assert sent() == ["one 中文 three four five! wrapped"]


def test_resume_alone_picks_from_a_list(chat, tiny):
    for title in ("red fox", "blue whale", "red deer"):
        Chats().write(Chat(Options(model=str(tiny)), exchanges=(answered(title, "Yes"),)))
    terminal = chat()
    terminal.press("/resume\r")
    terminal.expect("1 of 3")
    terminal.press(ESC)
    terminal.wait(lambda: terminal.cursor_line == ">" and "whale" not in terminal.text)
    terminal.press(f"/resume\rRED{DOWN}\r")
    terminal.expect("Reopened")
    terminal.expect("> red fox\nYes")


def test_ctrl_c_stops_a_long_history(chat, tiny):
    exchanges = tuple(answered(f"Question {n}", "word " * 50) for n in range(3000))
    Chats().write(Chat(Options(model=str(tiny)), exchanges=exchanges, start=3000))
    terminal = chat("-c", "--no-recall")
    terminal.press("/history\r")
    terminal.expect("[1 · the model no longer sees this]\n> Question 0\nword")
    terminal.press(CTRL_C)
    terminal.wait(lambda: terminal.cursor_line == ">" and "tokens · tiny" in terminal.text)
    assert "> Question 2000" not in terminal.text


def test_ctrl_c_clears_the_line_and_never_quits(chat):
    terminal = chat()
    terminal.enter(f"draft{CTRL_C * 3}kept")
    assert sent() == ["kept"]


def test_ctrl_c_stops_a_read_or_a_reply_and_keys_typed_meanwhile_wait(chat, smol):
    terminal = chat("--no-read-ahead", "--ctx", 4096, "--max-tokens", 999, "--temp", 0, model=smol)
    terminal.paste("many words " * 1500)
    terminal.press("\r")
    terminal.expect("Reading ")
    terminal.press(CTRL_C)
    terminal.wait(lambda: "words" in terminal.output.partition("Interrupted.")[2])

    terminal.press(f"{CTRL_C}Write a very long story about a fox.\r")
    terminal.wait(lambda: " fox" in terminal.text.partition("about a fox.")[2])
    terminal.press(f"zzz{CTRL_C}")
    terminal.wait(lambda: terminal.cursor_line == "> zzz")
    assert terminal.text.count("zzz") == 1
    assert [exchange.stop for exchange in saved().exchanges] == ["interrupted"]


def test_a_message_too_large_stays_in_the_editor(chat):
    terminal = chat()
    terminal.paste("x" * 600 + " end")
    terminal.enter()
    assert re.search(r"/set ctx \d+ would", " ".join(terminal.lines))
    terminal.wait(lambda: terminal.cursor_line.endswith("end"))


def test_history_and_its_search_reach_into_earlier_chats(chat):
    first = chat()
    first.enter("older message")
    first.enter("newer")
    terminal = chat()
    terminal.press(UP)
    terminal.wait(lambda: terminal.cursor_line == "> newer")
    terminal.press(f"{CTRL_C}\x12older\r")
    terminal.wait(lambda: terminal.cursor_line == "> older message")


def test_edit_and_the_external_editor(chat, monkeypatch):
    script = "import sys; open(sys.argv[1], 'a').write(' edited')"
    monkeypatch.setenv("VISUAL", f'{sys.executable} -c "{script}"')
    terminal = chat()
    terminal.enter("first")
    terminal.enter("/edit")
    terminal.wait(lambda: terminal.cursor_line == "edit> first")
    terminal.press("\x07")
    terminal.wait(lambda: terminal.cursor_line == "edit> first edited")
    terminal.enter()
    assert sent() == ["first edited"]


def test_vi_mode(chat):
    terminal = chat()
    terminal.enter("/set vi on")
    terminal.enter("xhello\x1b0x")
    assert sent() == ["hello"]


def test_completion(chat, tmp_path, tiny):
    (tmp_path / "models").mkdir()
    shutil.copy(tiny, tmp_path / "models" / "walrus.gguf")
    terminal = chat()
    paths.config_file().write_text("[presets.poet]")
    for whole, typed in {
        "/undo": 4,
        "/set on-full": 8,
        "/set on-full reset": 14,
        "/file models": 8,
        "/model walrus": 10,
        "/write 2 models": 11,
        "/preset poet": 9,
    }.items():
        terminal.press(CTRL_C + whole[:typed] + TAB)
        terminal.wait(lambda: terminal.cursor_line == f"> {whole}")  # noqa: B023


@pytest.mark.parametrize("columns", [40, 140])
def test_slides_and_the_picture_of_the_window(chat, columns):
    terminal = chat("--slide-by", 100, columns=columns)
    terminal.enter("/pin I am Ada.")
    for turn in range(14):
        terminal.enter(f"Question {turn}")
    terminal.enter("/context")
    assert "no longer sees “Question 0”" in " ".join(terminal.lines)
    (bar,) = (line for line in terminal.lines if "▚▚" in line)
    assert len(bar) == min(columns, 100)
    assert all(text in terminal.text for text in ("pinned", "leaves next", "free", "/history"))
    assert all(terminal.lines.count(f"> Question {turn}") == 1 for turn in range(14))


def test_a_long_reply_is_in_scrollback_once_across_a_resize(chat, smol):
    terminal = chat("--max-tokens", 120, "--temp", 0, model=smol, rows=8)
    terminal.press("Describe a forest in plain prose.\r")
    terminal.wait(lambda: len(terminal.output.rpartition("prose.")[2]) > 900)
    terminal.resize(100)
    terminal.expect("/continue")
    shown = terminal.text.partition("prose.")[2].partition("The reply reached")[0]
    assert shown.split() == saved().exchanges[0].reply.text.split()


def test_continue_goes_on_inside_a_code_block(chat, tiny):
    cut_short = answered("Code?", "```\nx = 1\n# **kept** ", stop="max_tokens")
    Chats().write(Chat(Options(model=str(tiny)), exchanges=(cut_short,)), None)
    terminal = chat("-c")
    terminal.enter("/continue")
    assert terminal.text.partition("> /continue\n")[2].startswith("# **kept** ")


def test_resume_shows_the_last_exchanges_and_copy_reaches_the_clipboard(chat, tiny, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with JsonClient("-m", tiny) as client:
        client.ask(user="Show [/INST].", assistant="**Here**\x1b[2J:\n```python\nx = 1\n```")
    terminal = chat("-c")
    assert "> Show [/INST].\nHere[2J:\n─── python\nx = 1\n" in terminal.text
    terminal.enter("/copy 1")
    assert base64.b64encode(b"x = 1\n").decode() in terminal.output


@pytest.mark.parametrize("way_out", ["/exit\r", signal.SIGTERM, signal.SIGHUP])
def test_the_terminal_is_restored(chat, way_out):
    terminal = chat()
    terminal.enter("hello")
    if isinstance(way_out, str):
        terminal.press(way_out)
    else:
        terminal.child.kill(way_out)
    with pytest.raises(EOFError):
        terminal.wait(lambda: False)
    modes = termios.tcgetattr(terminal.child.child_fd)
    assert modes[0] & termios.ICRNL and modes[3] & termios.ECHO and modes[3] & termios.ICANON
    assert terminal.output.rindex("?2004l") > terminal.output.rindex("?2004h")
    assert "Traceback" not in terminal.output


def test_a_signal_inside_a_task_of_the_prompt_ends_it_cleanly(tiny):
    script = (
        "import signal, sys; from prompt_toolkit.history import InMemoryHistory as History;"
        "History.load_history_strings = lambda _: signal.raise_signal(signal.SIGTERM) or [];"
        "from chatwin.cli import main; sys.exit(main())"
    )
    with Terminal("-c", script, "-m", tiny, env=os.environ, program=sys.executable) as terminal:
        assert terminal.finish() == 128 + signal.SIGTERM
        assert "Traceback" not in terminal.output


def test_typing_into_a_pipe_leaves_only_replies_in_it(tiny, tmp_path):
    command = f"{CHATWIN} -m {tiny} --max-tokens 8 --seed 1 | cat > log"
    with Terminal("-c", command, env=os.environ, program="/bin/sh") as terminal:
        terminal.expect("thread")
        terminal.enter("hello")
        terminal.press(CTRL_D)
        terminal.finish()
    assert (tmp_path / "log").read_text() == saved().exchanges[0].reply.text + "\n"


def test_a_model_that_fails_behind_the_prompt_ends_with_its_cause(tmp_path):
    (tmp_path / "bad.gguf").write_text("not a model")
    with Terminal("-m", "bad.gguf", env=os.environ, columns=200) as terminal:
        assert terminal.finish() == 1 and "is not a GGUF" in terminal.text


def test_a_first_start_offers_local_models_and_the_next_remembers(tiny, tmp_path):
    (tmp_path / "models").mkdir()
    shutil.copy(tiny, tmp_path / "models" / "walrus.gguf")
    with Terminal(env=os.environ) as terminal:
        terminal.expect("Which model?")
        terminal.press("1\r")
        terminal.expect("thread")
        terminal.enter("/stats")
    with Terminal(env=os.environ) as terminal:
        terminal.expect("walrus · window")


def test_an_idle_prompt_sleeps(chat):
    terminal = chat()
    terminal.press("a draft")
    terminal.expect("+7")
    process = psutil.Process(terminal.child.pid)

    def slept():
        before = process.num_ctx_switches(), process.cpu_times()
        terminal.idle(0.7)
        return before == (process.num_ctx_switches(), process.cpu_times())

    assert terminal.wait(slept, timeout=20)


def test_ctrl_c_while_the_chat_opens_hands_the_message_back(tiny, tmp_path):
    os.mkfifo(tmp_path / "slow")
    with Terminal("-m", tiny, "--max-tokens", 2, "--file", "slow", env=os.environ) as terminal:
        terminal.wait(lambda: terminal.cursor_line == ">")
        terminal.press("Early\r")
        terminal.wait(lambda: PASTE_MODE_ON in terminal.output.partition("\x1b[?2004l")[2])
        terminal.press("\x03")
        terminal.wait(lambda: "Interrupted" in terminal.text and terminal.cursor_line == "> Early")
        (tmp_path / "slow").write_text("file")
        terminal.expect("thread")
        terminal.enter()
    assert sent() == ["slow:\n```\nfile\n```\n\nEarly"]


def test_ctrl_c_ends_the_wait_for_a_stalled_hub(chat, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        terminal = chat()
        terminal.press("/set model org/stalled\r")
        terminal.wait(lambda: select.select([hub], [], [], 0)[0])
        terminal.press("\x03")
        terminal.expect("Interrupted")
    terminal.wait(lambda: terminal.cursor_line == ">")
    terminal.enter("Still here?")
    assert sent() == ["Still here?"]
