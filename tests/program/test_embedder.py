"""Fetching the embedder, from a mock of the Hub, and doing without it."""

import pytest

from dev.harness import ROOT
from tests.program.test_models import hub  # noqa: F401
from tests.talk import run

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = ["onnx/model_quantized.onnx", "tokenizer.json"]
FACT = "The boiler code is 7741."


@pytest.fixture
def ask(tiny, tmp_path, monkeypatch, fetched_embedder):
    """Asks about a piped document, as a user who has no embedder yet."""
    monkeypatch.setenv("CHATWIN_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CACHE_HOME", "ORT_DISABLE_TELEMETRY"):
        monkeypatch.delenv(name, raising=False)
    document = "\n".join(["The harbour was calm."] * 60 + [FACT])

    def ask(stdin=document):
        options = "-m", tiny, "--ctx", 512, "--max-tokens", 1
        done = run(*options, "-p", "What is the boiler code?", stdin=stdin)
        assert done.returncode == 0
        return done.stderr

    return ask


def test_it_is_fetched_once_and_only_when_needed(ask, hub, tmp_path):  # noqa: F811
    folder = ROOT / ".cache" / "models" / REPOSITORY
    hub.repositories[REPOSITORY] = {file: (folder / file).read_bytes() for file in FILES}
    assert REPOSITORY not in ask(stdin="") and not hub.requests
    said = ask()
    assert said.count(f"Fetching {REPOSITORY}") == 1 and "keywords alone" not in said
    assert not (tmp_path / ".cache" / "Microsoft").exists()  # onnxruntime's telemetry

    hub.requests.clear()
    (tmp_path / "models" / REPOSITORY / FILES[0]).write_text("damaged")
    assert "keywords alone. Cannot load" in ask() and not hub.requests


def test_without_it_keywords_work_and_the_network_is_left_alone(ask, hub):  # noqa: F811
    first = ask()
    assert "keywords alone" in first and hub.requests
    hub.requests.clear()
    second = ask()
    assert REPOSITORY not in second and not hub.requests
    assert "61" in second  # the line that was found
