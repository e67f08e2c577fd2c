"""A model's whole vocabulary at once."""

import ctypes

from chatwin.llama.library import api, unguarded
from chatwin.llama.lifetime import guarded
from chatwin.llama.model import Model


@guarded
def pieces(model: Model) -> list[bytes]:
    """The bytes of every token, in less than half the time that `Model.piece` takes."""
    vocab, size = api.llama_model_get_vocab(model.handle), 256
    buffer = ctypes.create_string_buffer(size)
    view, to_piece = memoryview(buffer), unguarded.llama_token_to_piece
    return [
        bytes(view[:length])
        if (length := to_piece(vocab, token, buffer, size, 0, True)) >= 0
        else model.piece(token)
        for token in range(model.vocab_size)
    ]
