"""Drives chatwin from outside, and makes models for it. Shared by the tests and the benchmarks."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[2]
CHATWIN = str(Path(sys.executable).with_name("chatwin"))
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM2_LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct:Q4_K_M"
SMOLLM3 = "HuggingFaceTB/SmolLM3-3B:Q4_K_M"


def environment(home: Path, **extra: str) -> dict[str, str]:
    """Keeps a run away from the user's own chats, settings and models."""
    return {
        **os.environ,
        "CHATWIN_HOME": str(home),
        "CHATWIN_MODELS": str(ROOT / ".cache" / "models"),
        "HF_HUB_CACHE": str(home / "no-hub"),
        "OLLAMA_MODELS": str(home / "no-ollama"),
        **extra,
    }


def published(repository: str, *files: str) -> Path:
    """A folder with these files of a repository on Hugging Face."""
    from chatwin.models import hub
    from chatwin.models.names import Repository
    from chatwin.models.progress import Progress, silent

    with mock.patch.dict(os.environ, CHATWIN_MODELS=str(ROOT / ".cache" / "published")):
        progress = Progress(lambda: False, silent)
        return hub.fetch_files(Repository(repository), list(files), progress)[0].parent


def pulled(name: str) -> Path:
    """The file of OWNER/REPO:QUANT, which chatwin fetches and converts on the first call."""
    repository, quant = name.split(":")
    with tempfile.TemporaryDirectory() as home:
        env = environment(Path(home))
        subprocess.run([CHATWIN, "pull", name], env=env, check=True, stdout=subprocess.DEVNULL)
    return next(Path(env["CHATWIN_MODELS"], repository).rglob(f"*-{quant}.gguf"))
