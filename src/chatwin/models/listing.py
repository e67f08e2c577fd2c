"""The report of `chatwin models`."""

from chatwin.errors import ChatwinError
from chatwin.llama.header import Header
from chatwin.models import suggestions
from chatwin.models.local import LocalModel, all_models
from chatwin.text import byte_size, columns


def report() -> str:
    rows = [_row(model) for model in all_models()]
    here = columns([("NAME", "SIZE", "QUANT", "MAX WINDOW", "FROM"), *rows]) if rows else ""
    suggested = [
        (name, byte_size(download), byte_size(memory), summary)
        for name, download, memory, summary in suggestions.BETTER
    ]
    others = columns([("TRY: chatwin -m ...", "DOWNLOAD", "MEMORY", "NOTES"), *suggested])
    return f"{here or 'There are no models here yet.'}\n\n{others}"


def _row(model: LocalModel) -> tuple[str, ...]:
    try:
        header = Header.read(model.path)
    except ChatwinError:
        return model.name, byte_size(model.size), "damaged", "", model.source
    trained = f"{header.trained_length:,}" if header.trained_length else "?"
    return model.name, byte_size(model.size), header.quant, trained, model.source
