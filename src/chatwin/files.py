"""Reading the user's text files, and writing our own files safely."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from chatwin.errors import ChatwinError

MAX_TEXT_BYTES = 4 * 1024 * 1024


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return decode(stream.read(MAX_TEXT_BYTES + 1), str(path))
    except OSError as error:
        raise ChatwinError(f"Cannot read {path}: {error.strerror}.") from error


def read_lines(stream: BinaryIO) -> Iterator[bytes]:
    """Each line as it arrives. One past the limit is cut just beyond it, for `decode` to refuse."""
    while line := stream.readline(MAX_TEXT_BYTES + 1):
        yield line
        while line and not line.endswith(b"\n"):
            line = stream.readline(MAX_TEXT_BYTES)


def decode(data: bytes, source: str) -> str:
    if len(data) > MAX_TEXT_BYTES:
        limit = MAX_TEXT_BYTES // 1024**2
        raise ChatwinError(f"{source} is too large: the limit is {limit} MB. Send a part of it.")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ChatwinError(f"{source} is binary or in another encoding. Save it as UTF-8 text.")
    return text


def require_unicode(text: str) -> str:
    """Refuse the lone surrogates that stand for bad bytes in arguments, keys and JSON."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ChatwinError("That text is not valid UTF-8. Convert it and try again.") from error
    return text


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a private scratch file that becomes `path` only if the block succeeds."""
    import tempfile

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.", suffix=".part")
    os.close(descriptor)
    scratch = Path(name)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def fingerprint(path: Path) -> str:
    """Changes whenever the file does, even for a copy that keeps its name, size and date."""
    status = path.stat()
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
