import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import gguf
import numpy as np
import pytest

from chatwin import ChatwinError
from chatwin.cli import first_start
from chatwin.engine.tuning import hardware
from chatwin.models import catalog, names
from dev.harness import CHATWIN
from dev.harness.terminal import Terminal
from tests.program.hub import Hub
from tests.talk import run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CHATWIN_MODELS", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture(autouse=True)
def hub(monkeypatch, tiny):
    with Hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        names = ["m-Q8_0.gguf", "m.q4_k_m.gguf", "mmproj-Q4_K_M.gguf", "README.md"]
        server.repositories["org/m-GGUF"] = dict.fromkeys(names, tiny.read_bytes())
        yield server
        server.shutdown()


def fetched(folder):
    return sorted(path.name for path in folder.rglob("*.gguf"))


def chats(model):
    return run("-m", model, "-p", "Hi", "--max-tokens", 2).returncode == 0


def test_a_repository_is_fetched_once_with_a_sensible_quantisation(hub, folder):
    assert "Fetching org/m-GGUF (" in run("pull", "hf.co/org/m-GGUF").stderr
    assert fetched(folder) == ["m.q4_k_m.gguf"]
    assert chats("org/m-GGUF:q8_0")
    hub.requests.clear()
    assert chats("ORG/m-gguf") and chats("m-q8_0")
    assert not hub.requests


def split_in_two(model, folder):
    reader = gguf.GGUFReader(model)
    writer = gguf.GGUFWriter(folder / "s-F32.gguf", "llama", split_max_tensors=12)
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.")):
            writer.add_key_value(key, field.contents(), field.types[0])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, np.array(tensor.data))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return sorted(folder.glob("s-*"))


def test_a_split_model_is_fetched_whole_and_opens(hub, folder, tiny, tmp_path):
    parts = split_in_two(tiny, tmp_path)
    hub.repositories["org/s"] = {f"F32/{p.name}": p.read_bytes() for p in parts}
    assert chats("org/s:f32")
    assert fetched(folder) == ["s-F32-00001-of-00002.gguf", "s-F32-00002-of-00002.gguf"]


def test_a_killed_fetch_leaves_no_model_and_is_resumed(hub, folder):
    data = bytes(range(256)) * 100_000
    hub.repositories["org/big"], hub.stalls_at = {"big-Q8_0.gguf": data}, 22_000_000
    with subprocess.Popen([CHATWIN, "pull", "org/big"]) as process:
        assert hub.stalled.wait(60)
        while not any(path.stat().st_size for path in folder.rglob("*.part")):
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    assert not fetched(folder)
    hub.stalls_at = None
    assert run("pull", "org/big").returncode == 0
    assert int(hub.requests[-1][2].removeprefix("bytes=").partition("-")[0]) > 0
    assert next(folder.rglob("*.gguf")).read_bytes() == data


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("org/m-GGUF:Q2_K", "has no Q2_K. Choose from Q4_K_M, Q8_0."),
        ("org/nothing", "no file or Hugging Face repository org/nothing"),
        ("org/gated", "Accept its terms"),
        ("org/qwen", "only the SmolLM2 family"),
        ("org/m-GGUF", "arrived damaged"),
    ],
)
def test_a_failed_fetch_says_what_to_do(hub, folder, name, said):
    hub.repositories["org/gated"] = {"g-Q8_0.gguf": b"x"}
    hub.repositories["org/qwen"] = {"config.json": b"{}", "model.safetensors": b"x"}
    hub.gated, hub.corrupts = {"org/gated"}, "damaged" in said
    done = run("pull", name)
    assert done.returncode == 1 and said in done.stderr and not fetched(folder)
    assert not any("safetensors" in path for _, path, _ in hub.requests)


def test_a_socks_proxy_is_used_or_its_spelling_is_corrected(hub, folder, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks://me:secret@127.0.0.1:{hub.server_port}")
    done = run("pull", "org/m-GGUF")
    assert done.returncode == 1 and "socks5://" in done.stderr and "secret" not in done.stderr
    monkeypatch.setenv("ALL_PROXY", f"socks5h://127.0.0.1:{hub.server_port}")
    assert run("pull", "org/m-GGUF").returncode == 0
    assert len(hub.socks_targets) == len(hub.requests) > 0


def test_the_library_prints_nothing(folder):
    code = "from chatwin.models import catalog; catalog.obtain('org/m-GGUF')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert fetched(folder) and not done.stdout + done.stderr


def test_a_failed_conversion_leaves_no_model(folder, tmp_path):
    config = {"architectures": ["LlamaForCausalLM"], "vocab_size": 49152}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    assert "Cannot convert" in run("pull", tmp_path).stderr
    assert not [path for path in folder.rglob("*") if path.is_file()]


def test_no_network(hub):
    hub.shutdown()
    hub.server_close()
    done = run("-p", "Hi")
    assert done.returncode == 1 and "Cannot reach Hugging Face" in done.stderr


def test_models_elsewhere_open_by_name_in_place(tiny, tmp_path, home, folder, hub):
    snapshot = home / "no-hub" / "models--org--cached" / "snapshots" / "abc"
    snapshot.mkdir(parents=True)
    (snapshot / "cached-Q8_0.gguf").symlink_to(tiny)
    (tmp_path / "models").mkdir()
    shutil.copy(tiny, tmp_path / "models" / "mine.gguf")
    # The manifest is as ollama 0.24 wrote it.
    written = (Path(__file__).parents[1] / "fixtures" / "ollama-manifest.json").read_text()
    (tag := home / "no-ollama/manifests/ollama/library/tiny/latest").parent.mkdir(parents=True)
    tag.write_text(written)
    manifest = json.loads(written)
    (home / "no-ollama" / "blobs").mkdir()
    shutil.copy(
        tiny, home / "no-ollama" / "blobs" / manifest["layers"][0]["digest"].replace(":", "-")
    )

    listed = run("models").stdout
    assert all(text in listed for text in ("cached-Q8_0", "mine", "tiny:latest", "8,192", "MEMORY"))
    assert chats("org/cached") and chats("mine") and chats("tiny")
    assert not hub.requests and not fetched(folder)
    assert "Did you mean mine" in run("-m", "myne", "-p", "Hi").stderr


def test_the_start_of_a_name_is_enough_if_it_is_unique(tiny, folder):
    folder.mkdir()
    for name in ("walrus", "walrus-big", "Wombat-Q8_0"):
        (folder / f"{name}.gguf").symlink_to(tiny)
    found = [catalog.obtain(start).name for start in ("wo", "walrus", "WALRUS-")]
    assert found == ["Wombat-Q8_0", "walrus", "walrus-big"]
    with pytest.raises(ChatwinError, match="start with wal: walrus-big, walrus"):
        catalog.obtain("wal")


def test_a_first_start_fetches_the_starter_on_enter_and_nothing_on_ctrl_d(hub, folder, tiny):
    hub.repositories[names.STARTER] = {"starter-Q8_0.gguf": tiny.read_bytes()}
    with Terminal(env=os.environ) as terminal:
        terminal.expect("Which model?")
        terminal.press("99\r\x04")
        assert terminal.finish() == 130 and terminal.text.count("Which model?") == 2
    assert not hub.requests
    with Terminal(env=os.environ) as terminal:
        terminal.expect("Which model?")
        terminal.press("\r")
        terminal.expect("starter-Q8_0 · window")


def test_a_question_in_a_terminal_gets_no_menu(hub, tiny):
    hub.repositories[names.STARTER] = {"starter-Q8_0.gguf": tiny.read_bytes()}
    with Terminal("Hi", "there", "--max-tokens", 2, env=os.environ) as terminal:
        assert terminal.finish() == 0 and "Which model?" not in terminal.text


def test_the_menu_has_what_is_here_and_what_fits(tiny, home, monkeypatch, capsys):
    snapshot = home / "no-hub/models--unsloth--Qwen3-4B-Instruct-2507-GGUF/snapshots/abc"
    snapshot.mkdir(parents=True)
    (snapshot / "cached-Q4_K_M.gguf").symlink_to(tiny)
    monkeypatch.setattr(hardware, "usable_memory", lambda: 6e9)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1\n")))
    assert first_start.ask_for_model() == str(snapshot / "cached-Q4_K_M.gguf")
    menu = capsys.readouterr().err
    assert re.search(r"gemma-3-4b-it +3.3 GB +sees images", menu)
    assert "Qwen3-8B" not in menu and "Qwen3-4B" not in menu  # too large, and already here


@pytest.mark.parametrize(
    ("keep", "said"), [(0, "not a GGUF"), (300, "truncated"), (-5000, "truncated")]
)
def test_a_broken_model_is_named(tiny, tmp_path, keep, said):
    (tmp_path / "bad.gguf").write_bytes(tiny.read_bytes()[:keep])
    done = run("-m", "bad.gguf", "-p", "Hi")
    assert done.returncode == 1 and said in done.stderr and done.stderr.count("\n") == 1
