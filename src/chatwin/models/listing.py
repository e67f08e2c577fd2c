"""The report of `chatwin models`."""

from chatwin.errors import ChatwinError
from chatwin.llama.header import Header
from chatwin.models.local import LocalModel, all_models
from chatwin.text import byte_size, columns

_SUGGESTIONS = [
    ("4 GB", "HuggingFaceTB/SmolLM2-1.7B-Instruct:Q4_K_M"),
    ("4 GB", "HuggingFaceTB/SmolLM3-3B:Q4_K_M"),
    ("4 GB", "bartowski/Llama-3.2-3B-Instruct-GGUF"),
    ("8 GB", "unsloth/Qwen3-4B-Instruct-2507-GGUF"),
    ("16 GB", "Qwen/Qwen3-8B-GGUF"),
    ("24 GB", "ggml-org/gpt-oss-20b-GGUF"),
]


def report() -> str:
    rows = [_row(model) for model in all_models()]
    here = columns([("NAME", "SIZE", "QUANT", "TRAINED", "FROM"), *rows]) if rows else ""
    suggested = [(memory, f"chatwin -m {name}") for memory, name in _SUGGESTIONS]
    return (
        f"{here or 'There are no models here yet.'}\n\n{columns([('MEMORY', 'TRY'), *suggested])}"
    )


def _row(model: LocalModel) -> tuple[str, ...]:
    try:
        header = Header.read(model.path)
    except ChatwinError:
        return model.name, byte_size(model.size), "damaged", "", model.source
    trained = f"{header.trained_length:,}" if header.trained_length else "?"
    return model.name, byte_size(model.size), header.quant, trained, model.source
