"""Two ways of decoding that exist only to drive and to observe llama.cpp's K-shift."""

import weakref

from chatwin.llama.context import Context
from chatwin.llama.library import failure


def flush(context: Context) -> None:
    """Rotate the keys that `Context.shift` moved. The context needs one free cell.

    Only a decode does that. It rotates the keys, gives its token a cell and then runs the model,
    so it is aborted once the cell appears. Any earlier, and only some layers would be rotated.
    """
    end = context.positions().stop
    watched = weakref.proxy(context)  # it keeps its callback, and a cycle would delay freeing it
    finished = context.decode([0], abort=lambda: watched.positions().stop > end)
    if finished and not context.remove(end):  # a GPU does not poll the abort callback
        raise failure("Making room in the window failed", "Send the message again.")


def decode_alone(context: Context, token: int, position: int) -> None:
    """Leave the context holding one token, at any position."""
    context.clear()
    context.decode([token], position=position)
