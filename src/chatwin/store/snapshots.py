"""KV caches on disk. Anything wrong with one makes it a miss, and the text is prefilled again.

A file is a 16-byte checksum of all that follows, a line of JSON, the embeddings of any images,
and llama.cpp's state.
"""

import json
import mmap
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from chatwin import files, memo, paths

if TYPE_CHECKING:
    from chatwin.engine.cache import Contents

_FORMAT = 2
_SYSTEM = "role-"
_CHECKSUM_SIZE = 16
_ABANDONED_AFTER = 600  # seconds


def chat_name(chat_id: str) -> str:
    return f"chat-{chat_id}"


def system_name(cache_key: str, tokens: list[int]) -> str:
    return _SYSTEM + memo.digest(cache_key, tokens)


def save(name: str, cache_key: str, contents: Contents, budget: int) -> None:
    """`cache_key` names the model file, engine and settings, none of which llama.cpp checks."""
    arrays = [*(array.data for array in contents.embeddings.values()), contents.state.data]
    if sum(array.nbytes for array in arrays) > budget:
        return
    sizes = [(head, array.nbytes) for head, array in contents.embeddings.items()]
    fields = [_FORMAT, cache_key, contents.tokens, contents.unshifted, sizes]
    header = json.dumps(fields).encode() + b"\n"
    checksum = xxhash.xxh3_128(header)
    for array in arrays:
        checksum.update(array)
    with suppress(OSError):
        with files.atomic(_folder() / name) as scratch, scratch.open("wb") as stream:
            stream.writelines([checksum.digest(), header, *arrays])
        _keep_within(budget)


def load(name: str, cache_key: str) -> Contents | None:
    import numpy as np

    from chatwin.engine.cache import Contents

    path = _folder() / name
    with suppress(OSError, ValueError, TypeError):
        with path.open("rb") as stream:
            data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        if data.read(_CHECKSUM_SIZE) != xxhash.xxh3_128_digest(memoryview(data)[_CHECKSUM_SIZE:]):
            return None
        version, saved_key, tokens, unshifted, sizes = json.loads(data.readline())
        if (version, saved_key) == (_FORMAT, cache_key):
            with suppress(OSError):
                path.touch()
            embeddings = {head: np.frombuffer(data.read(size), np.float32) for head, size in sizes}
            state = np.frombuffer(data, np.uint8, offset=data.tell())
            return Contents(tokens, unshifted, state, embeddings)
    return None


def delete(chat_id: str) -> None:
    """The snapshots of all system prompts go too, since nothing says which is this chat's."""
    for name in (chat_name(chat_id), _SYSTEM):
        discard(name)


def discard(name_start: str) -> None:
    for path in _folder().glob(f"{name_start}*"):
        path.unlink(missing_ok=True)


def _keep_within(budget: int) -> None:
    newest_first = sorted(_folder().iterdir(), key=lambda path: -path.stat().st_mtime_ns)
    for path in newest_first:
        status = path.stat()
        if path.suffix == ".part":
            if status.st_mtime < time.time() - _ABANDONED_AFTER:
                path.unlink()
        elif (budget := budget - status.st_size) < 0:
            path.unlink()


def _folder() -> Path:
    return paths.cache() / "snapshots"
