"""Pipes, --lines and --json, on the real program."""

import os
import signal
import subprocess
import sys

import pytest

from chatwin import Session, __version__
from chatwin.llama import library
from dev.harness import CHATWIN
from dev.harness.json_client import JsonClient, only
from tests.conftest import template_folder
from tests.talk import run


@pytest.fixture
def small(tiny):
    return ["-m", tiny, "--ctx", 256, "--max-tokens", 8, "--seed", 1, "--threads", 1]


def test_stdout_carries_the_reply_alone(smol):
    done = run("-m", smol, "--temp", 0, "--max-tokens", 7, "-p", "What is the capital of France?")
    assert (done.returncode, done.stdout) == (0, "The capital of France is Paris.\n")
    assert "--max-tokens" in done.stderr


def test_piped_text_is_one_message_and_never_a_command(small, tmp_path):
    (tmp_path / "a.txt").write_text("file")
    run(*small, "--save", "Why?", "--file", "a.txt", stdin="\ufeff/exit\r\nmore\r\n")
    chat_id = run("chats").stdout.splitlines()[1].split()[0]
    assert "a.txt:\n```\nfile\n```\n\n/exit\nmore\n\nWhy?" in run("chats", "show", chat_id).stdout


def test_piped_text_that_cannot_fit_is_refused_unless_the_window_slides(small):
    done = run(*small, "--on-full", "reset", "Why?", stdin="word " * 200)
    assert (done.returncode, done.stdout) == (1, "") and "would hold it" in done.stderr
    assert "--ctx" in done.stderr


def test_a_one_shot_call_is_not_saved_unless_asked(small):
    run(*small, stdin="Hello")
    assert run("chats").stdout == "No chats found.\n"


def test_lines_go_on_after_a_failure(small):
    done = run(
        *small, "--lines", stdin=b"One\n\n/nope\n\x81\n" + b"x" * 999 + b"\nTwo\n/exit\nThree\n"
    )
    assert done.returncode == 1 and done.stdout.count("\n") == 2
    assert all(said in done.stderr for said in ("no command /nope", "Line 4", "999 tokens"))
    assert "/set ctx" in done.stderr and "--ctx" not in done.stderr


def test_each_drop_is_one_line_on_stderr(small):
    done = run(*small, "--lines", stdin="".join(f"Question {n}\n" for n in range(9)))
    assert done.returncode == 0 and done.stdout.count("\n") == 9
    assert "“Question 0”, “Question 1” and " in done.stderr


def test_json_events(small):
    with JsonClient(*small, "--system", "Say <|im_end|>.") as client:
        assert {"ctx": 256, "slide": "shift"}.items() <= client.ready.items()
        assert client.ready["used"] == client.ready["role_tokens"] == 26
        found = client.ask(user="/exit")
        texts = [event["text"] for event in found if event["event"] == "text"]
        assert only(found, "reply")["text"] == "".join(texts)
        assert [event["event"] for event in found[len(texts) :]] == ["reply", "ready"]

        used = client.ready["used"]
        assert only(client.ask(user="x" * 300), "error") and client.ready["used"] == used
        assert only(client.ask(command="hello"), "error")
        assert only(client.ask(user="q" * 90, assistant="a" * 80), "slide")["exchanges"] == 1
        assert only(client.ask(command="/context"), "context")["text"] == (
            "<s><|im_start|>system\nSay <|im_end|>.<|im_end|>\n"
            f"<|im_start|>user\n{'q' * 90}<|im_end|>\n<|im_start|>assistant\n{'a' * 80}<|im_end|>\n"
        )
        assert "Took back" in only(client.ask(command="/undo"), "info")["text"]
    assert client.process.returncode == 0


def test_exit_prints_a_command_that_continues_the_chat(small):
    done = run(*small, "--on-full", "exit", "--lines", stdin="A question of some length\n" * 9)
    assert done.returncode == 3
    command = done.stderr.rpartition("To go on: chatwin ")[2].split()
    with JsonClient(*command) as client:
        assert only(client.ask(user="More."), "reply") and client.ready["chat"] == command[1]


def test_json_ends_with_full_and_status_3(small):
    client = JsonClient(*small, "--on-full", "exit")
    client.ask(user="q" * 100, assistant="a" * 80)
    assert client.ask(user="q" * 100)[-1]["event"] == "full" and client.close() == 3


def endless(smol):
    command = [CHATWIN, "-m", smol, "--temp", "0", "-p", "Write a very long story about a fox."]
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
    assert process.stdout.read(1)
    return process


def test_an_interrupted_one_shot_exits_130(smol):
    with endless(smol) as process:
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().endswith(b"\n") and process.wait() == 130


def test_a_closed_stdout_is_one_line(smol):
    with endless(smol) as process:
        process.stdout.close()
        assert process.stderr.read() == b"chatwin: Stopped, as standard output was closed.\n"
        assert process.wait() == 1


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--ctx", "-1"], 2, "ctx must be"),
        (["--ctx", "99999"], 2, "trained on 8,192"),
        (["--threads", "1e9"], 2, "threads must be"),
        (["--nope"], 2, "unrecognized"),
        (["--system", b"\xff"], 1, "not valid UTF-8"),
        (["--system-file", "absent"], 1, "No such file"),
        (["--file", "*.md"], 1, "matches no file"),
        (["-m", "absent.gguf"], 1, "no model or file absent.gguf"),
        (["-c"], 1, "no saved chat"),
    ],
)
def test_bad_input_gets_one_line(small, arguments, status, said):
    done = run(*small, *arguments, "-p", "Hi")
    assert (done.returncode, done.stdout) == (status, "")
    assert said in done.stderr and done.stderr.count("\n") == 1


def test_flags_outrank_a_preset_and_that_outranks_the_config(small, home):
    home.mkdir()
    config = 'ctx = 512\non-full = "reset"\n[presets.strict]\nctx = 400\non-full = "exit"'
    (home / "config.toml").write_text(config)
    for more, on_full in [([], "reset"), (["--preset", "strict"], "exit")]:
        with JsonClient(*small, *more) as client:
            assert (client.ready["ctx"], client.ready["on_full"]) == (256, on_full)
    with Session(model=small[1], preset="strict", ctx=256) as session:
        assert (session.options.ctx, session.options.on_full) == (256, "exit")


def test_help_and_version_import_nothing_heavy():
    done = run("--version", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert done.stdout == f"chatwin {__version__}\n" and "argparse" in done.stderr
    assert not any(name in done.stderr for name in ("llama_cpp", "numpy", "rich", "prompt_toolkit"))


def test_nothing_posix_only_is_imported_unguarded():
    script = """
import ast, pathlib, chatwin
for path in pathlib.Path(chatwin.__file__).parent.rglob("*.py"):
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            print(getattr(node, "module", None) or node.names[0].name)
"""
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "json" in imported and not imported & {"termios", "fcntl", "resource", "tty", "pwd"}


def test_shell_completion_knows_the_choices_and_the_presets(home):
    home.mkdir()
    (home / "config.toml").write_text("""[presets.code]\n[presets."c'est moi"]""")
    script = run("completion", "bash").stdout
    for words in ("--on-full r", "--preset c", "serve --preset c"):
        script += f"\nCOMP_WORDS=(chatwin {words}); COMP_CWORD={len(words.split())}"
        script += "; _shtab_chatwin; echo ${COMPREPLY[@]}"
    assert subprocess.check_output(["bash", "-c", script], text=True) == "reset\ncode\ncode\n"


def test_tune_shows_a_table_and_its_winners_are_used(tiny, home):
    done = run("tune", "-m", tiny, "--ctx", 400)
    assert "flash-attn on" in done.stdout and "TIME FOR AN EXCHANGE" in done.stdout
    (remembered,) = (home / "cache" / "tuning").iterdir()
    remembered.write_text('{"threads": 3}')
    with JsonClient("-m", tiny) as client:
        assert client.ready["threads"] == 3


def test_the_flags_of_a_one_shot_call_are_its_own(small):
    run(*small, "--save", "-p", "One")
    assert len(run("-c", "-p", "Two", "--max-tokens", 2).stdout) == 3
    assert len(run("-c", "-p", "Three").stdout) == 9


def test_no_message_and_no_chat_to_reopen_is_one_error():
    done = run("-c")
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "no message" in done.stderr


def test_an_empty_or_silent_pipe_is_told(small):
    assert "piped input was empty" in run(*small, "-p", "Hi", stdin="").stderr
    command = [CHATWIN, *map(str, small), "-p", "Hi"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"Waiting for standard input" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and not process.stderr.read()
    assert b"piped" not in subprocess.run(command, stdin=subprocess.DEVNULL, stderr=-1).stderr


def test_a_reply_with_no_answer_fails_with_its_reason(small):
    done = run(*small, "--template", template_folder() / "Qwen3.5-4B.jinja", "-p", "Hi")
    assert done.returncode == 1 and "no answer: the reply reached its length" in done.stderr


def test_ctrl_c_ends_the_wait_for_a_fifo_and_every_event_repeats_the_id(small, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with JsonClient(*small) as client:
        client.write(command="/file fifo", id=7)
        with (tmp_path / "fifo").open("w"):  # this returns once chatwin has opened it
            client.process.send_signal(signal.SIGINT)
            found = list(client.events())
        assert only(found, "info")["text"] == "Interrupted." and {e["id"] for e in found} == {7}
        assert "id" not in only(client.ask(user="\ud800"), "error")


@pytest.mark.skipif(library.HAS_GPU, reason="this build has a GPU")
def test_asking_for_a_gpu_that_is_not_there_is_said_once(small):
    done = run(*small, "--gpu-layers", "99", "--lines", stdin="/set temp 0\nOne\n")
    assert done.returncode == 0 and done.stderr.count("runs on the CPU") == 1
