import shlex
from pathlib import Path

import pytest

from chatwin.cli import main, question
from chatwin.cli.parser import build_parser, parse_arguments


@pytest.mark.parametrize(
    "asked",
    [
        *["hi", "what", "tuna", "continue", "'models of the atom'", "'ls -la does what?'"],
        *["what is 5 - -3", "list planets", "show me a poem", "help me write", "cats or dogs"],
        *["chat with me", "run me through it", "history of Rome"],
    ],
)
@pytest.mark.parametrize("line", ["{}", "-c -s Brief. {} --file a b", "--no-save {} --temp 0"])
def test_a_bare_question_is_the_same_as_p(line, asked):
    quoted = shlex.quote(" ".join(shlex.split(asked)))
    bare, flagged = (shlex.split(line.format(words)) for words in (asked, f"-p {quoted}"))
    assert parse_arguments(bare) == parse_arguments(flagged)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("modles", "`chatwin models`? To send it to the model: chatwin -p modles"),
        ("chat list", "`chatwin chats list`"),
        ("chat search sea salt", "`chatwin chats search sea salt`"),
        ("chast --json", "`chatwin chats`"),
        ("server --port 80", "`chatwin serve`"),
        ("model list", "`chatwin models`"),
        ("plul org/m", "`chatwin pull org/m`"),
        ("completions zsh", "`chatwin completion zsh`"),
        ("run llama3", "`chatwin -m llama3`"),
        ("run llama3 'Why is it so?'", "`chatwin -m llama3`"),
        ("list", "`chatwin models`"),
        ("ls", "`chatwin models`"),
        ("list chats", "`chatwin chats`"),
        ("help", "`chatwin --help`"),
        ("./m.gguf", "`chatwin -m ./m.gguf`"),
        ("what does grep -c do", "Put it all in quotes"),
        ("what does rm -rf do", "-rf do. Put a question in quotes"),
        ("tune my guitar", "starts with 'tune', put it in quotes"),
        ("-p hello world", "'world' is left over"),
        ("--json hello", "cannot take 'hello'"),
        ("--file a.pdf 'Who wrote it?'", "chatwin 'Who wrote it?' --file a.pdf"),
        ("--format json -p hi", "unrecognized arguments: --format json."),
        ("-p hi -n 5", "unrecognized arguments: -n 5."),
        ("chats --all", "unrecognized arguments: --all."),
        ("--ctx", "--ctx: expected one argument"),
        ("hi --ctx", "--ctx: expected one argument"),
    ],
)
def test_a_slip_is_named_and_not_sent(capsys, monkeypatch, line, said):
    monkeypatch.setattr("sys.argv", ["chatwin", *shlex.split(line)])
    with pytest.raises(SystemExit, match="2"):
        raise SystemExit(main())
    assert said in capsys.readouterr().err


def test_p_always_sends():
    assert parse_arguments(["-p", "modles"]).prompt == "modles"


def test_every_subcommand_can_be_suggested():
    assert {*build_parser()._actions[-1].choices} == {*question._SUBCOMMANDS}


def test_file_takes_several_paths_and_can_be_repeated():
    assert parse_arguments(["--file", "a", "b", "-p", "Hi", "--file", "c"]).file == ["a", "b", "c"]
    Path("my notes").mkdir()
    for last in ("my notes", "old notes.txt", "my notes/*"):
        assert parse_arguments(["--file", "a", last]).file == ["a", last]
