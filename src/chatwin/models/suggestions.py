"""Models that are worth fetching, for the first start and for `chatwin models`."""

from typing import NamedTuple

from chatwin.models import names


class Suggestion(NamedTuple):
    name: str
    download: float  # bytes, with any projector; a converted model ends up smaller
    memory: float  # bytes, roughly, with the default window
    summary: str


STARTER = Suggestion(names.STARTER, 0.72e9, 1e9, "quick, but only a first taste")
BETTER = [
    Suggestion("ggml-org/SmolVLM-500M-Instruct-GGUF", 0.6e9, 1.5e9, "tiny; sees images"),
    Suggestion("HuggingFaceTB/SmolLM2-1.7B-Instruct:Q4_K_M", 3.4e9, 2.5e9, "small and quick"),
    Suggestion("HuggingFaceTB/SmolLM3-3B:Q4_K_M", 6.2e9, 3e9, "reasons; tools"),
    Suggestion("unsloth/Qwen3-4B-Instruct-2507-GGUF", 2.5e9, 4e9, "good all round"),
    Suggestion("ggml-org/gemma-3-4b-it-GGUF", 3.3e9, 5e9, "sees images"),
    Suggestion("Qwen/Qwen3-8B-GGUF", 5e9, 7e9, "reasons; tools"),
    Suggestion("ggml-org/gpt-oss-20b-GGUF", 12.1e9, 14e9, "reasons; tools"),
]
