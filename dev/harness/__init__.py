"""Drives chatwin from outside, and makes models for it. Shared by the tests and the benchmarks."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
CHATWIN = str(Path(sys.executable).with_name("chatwin"))
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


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
