import os
import signal
import subprocess
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from dev.harness import CHATWIN, ROOT, SMALL_MODEL, environment, models

# A shell starts a background job with SIGINT ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tests run side by side, so a thread that spins while it waits would take another's core.
os.environ["OMP_WAIT_POLICY"] = "passive"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has folders of its own, and never sees the user's."""
    folder = tmp_path / "home"
    for name, value in environment(folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture(scope="session")
def smol_as(tmp_path_factory):
    """The real 135M model, fetched and converted by chatwin on the first run."""
    env = environment(tmp_path_factory.mktemp("pull"))

    @cache
    def pulled(quant):
        subprocess.run([CHATWIN, "pull", f"{SMALL_MODEL}:{quant}"], env=env, check=True)
        return next(Path(env["CHATWIN_MODELS"], SMALL_MODEL).rglob(f"*-{quant}.gguf"))

    return pulled


@pytest.fixture(scope="session")
def smol(smol_as):
    return smol_as("Q8_0")


@pytest.fixture(scope="session")
def tiny_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return cache(lambda kind: models.tiny(folder / f"tiny-{kind}.gguf", kind))


@pytest.fixture(scope="session")
def tiny(tiny_of):
    return tiny_of("plain")


@pytest.fixture(scope="session")
def wordy(smol, tmp_path_factory):
    """A tiny random model with the 135M's tokenizer, for tests that script its replies."""
    return models.tiny_with_tokenizer_of(smol, tmp_path_factory.mktemp("wordy") / "wordy.gguf")


@pytest.fixture
def fetched_embedder(home):
    from chatwin.search import embedder

    assert embedder.get(print)


def llama_source():
    folder = ROOT / ".cache" / "llama.cpp"
    assert folder.is_dir(), "`make test` unpacks llama.cpp's vocabularies and templates here"
    return folder


def template_folder():
    return Path(os.environ.get("CHATWIN_TEMPLATES") or llama_source() / "models" / "templates")
