"""Images through each of the program's doors."""

import json
import os
import shutil
from contextlib import closing

import pytest

from dev.harness import vision
from dev.harness.terminal import Terminal
from tests.program.test_serve import Client
from tests.talk import run, saved_chat

PICTURE = vision.picture(size=(112, 112))


@pytest.fixture
def flags(tiny, tmp_path):
    """For a model with its projector beside it."""
    vision.tiny_projector(tmp_path / "mmproj-F16.gguf")
    model = shutil.copy(tiny, tmp_path / "seeing-F32.gguf")
    return "-m", model, "--ctx", 512, "--max-tokens", 8, "--temp", 0, "--no-recall"


def test_a_file_a_pipe_an_import_and_a_request_show_the_same_image(flags, tmp_path, home):
    (tmp_path / "a.png").write_bytes(PICTURE)
    answer = run("-p", "Look.", *flags, "--save", "--file", "a.png").stdout
    assert run("-p", "Look.", *flags, stdin=PICTURE).stdout == answer
    assert run("-p", "Look.", *flags).stdout != answer

    shown = run("chats", "show", saved_chat().id, "--json").stdout
    imported = run("chats", "import", "-", stdin=shown).stdout.strip()
    assert saved_chat(imported).exchanges[0].images[0].data == PICTURE

    with closing(Client(home, *flags)) as server:
        asked = json.loads(shown)[:1]
        assert server.create(asked).choices[0].message.content == answer.strip()
        asked[0]["content"][0]["image_url"]["url"] = f"{server.url}/models"
        assert server.refusal({"messages": asked}) == (400, "invalid_request")


def test_a_dragged_image_is_attached(flags, tmp_path, tiny):
    (path := tmp_path / "Screen shot 1\u202fPM.png").write_bytes(PICTURE)
    dragged = str(path).replace(" ", "\\ ")
    with Terminal(*flags, env=os.environ, columns=200) as terminal:
        terminal.expect("thread")
        terminal.paste(f"{dragged} ")
        terminal.wait(lambda: "Attached" in terminal.text and terminal.cursor_line == ">")
        terminal.enter("Look.")
        terminal.enter(f"And {dragged}?")
        terminal.enter(f"/model {tiny}")
        terminal.enter(f"Where is {dragged}?")
        terminal.expect("The message goes without the image. tiny-plain cannot see")
    assert [len(exchange.images) for exchange in saved_chat().exchanges] == [1, 1, 0]
