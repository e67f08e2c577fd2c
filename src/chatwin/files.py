"""Reading the text that users bring, and writing files so that a failure loses nothing."""

import codecs
import errno
import io
import os
import re
import select
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, AnyStr, BinaryIO, cast

from chatwin import waiting
from chatwin.errors import ChatwinError, never

MAX_TEXT_BYTES = 4 * 1024 * 1024  # of an input line or a file of settings; documents have their own
PDF, WORD, ZIP, OFFICE = "a PDF", "a Word document", "a zip archive", "an Office document"

_SIGNATURES = {
    PDF: rb"\s*%PDF-\d",
    WORD: rb"PK\x03\x04.*word/document",
    "an Excel workbook": rb"PK\x03\x04.*xl/workbook",
    ZIP: rb"PK\x03\x04",
    OFFICE: rb"\xd0\xcf\x11\xe0",
    "a gzip archive": rb"\x1f\x8b",
    "a tar archive": rb".{257}ustar(\0| +\0)",
    "an SQLite database": rb"SQLite format 3\0",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|\0...ftyp(hei|avif)",
    "a GGUF model": rb"GGUF.\0",
}


@dataclass(frozen=True)
class Decoded:
    text: str
    notice: str = ""  # tells the user the encoding, unless it is UTF-8


class NotText(ChatwinError):
    pass


class UnknownEncoding(NotText):
    pass


def read(path: Path, cancelled: Callable[[], bool] = never) -> Decoded:
    with explaining_errors(path):
        if path.is_dir():
            raise ChatwinError(f"{path} is a folder. Name a file in it.")
        return decode(read_bytes(path, MAX_TEXT_BYTES, cancelled), str(path))


def read_bytes(path: Path, limit: int, cancelled: Callable[[], bool] = never) -> bytes:
    """Stops just beyond `limit`. Raises Cancelled too, since a pipe or a device may never end."""
    if os.name == "nt" or path.is_file():
        with path.open("rb") as stream:
            return stream.read(limit + 1)
    return _read_pipe(path, limit, cancelled)


@contextmanager
def explaining_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ChatwinError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:  # the name holds a NUL or a lone surrogate
        raise ChatwinError(f"No file can be named {str(path)!r}.") from error


def read_text(path: Path) -> str:
    return read(path).text


def _read_pipe(path: Path, limit: int, cancelled: Callable[[], bool]) -> bytes:
    data = bytearray()
    # Without O_NONBLOCK, opening a FIFO waits for a writer and cannot be stopped.
    with io.FileIO(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        while len(data) <= limit:
            waiting.check(cancelled)
            if select.select([pipe], [], [], waiting.POLL_SECONDS)[0]:
                if (chunk := pipe.read(65536)) == b"":
                    break
                data += chunk or b""
    return bytes(data)


def read_lines(stream: BinaryIO) -> Iterator[bytes]:
    """Each line as it arrives, in a form that `decode` can read on its own."""
    start = cast(io.BufferedReader, stream).peek(2)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # In UTF-16 a newline takes two bytes, and other characters can hold either of them.
        text = io.TextIOWrapper(stream, "utf-16", errors="replace")
        yield from (line.encode("utf-16") for line in _lines(text, "\n"))
    else:
        yield from _lines(stream, b"\n")


def _lines[AnyStr: (bytes, str)](stream: IO[AnyStr], newline: AnyStr) -> Iterator[AnyStr]:
    """A line over the limit is cut just beyond it, so that `decode` refuses it."""
    while line := stream.readline(MAX_TEXT_BYTES + 1):
        yield line
        while line and not line.endswith(newline):
            line = stream.readline(MAX_TEXT_BYTES)


def kind_of(data: bytes) -> str | None:
    """The binary format that the data starts as, if it is a common one."""
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.S)), None)


def require_size(size: int, limit: int, source: str) -> None:
    if size > limit:
        megabytes = limit // 1024**2
        raise ChatwinError(
            f"{source} is too large: the limit is {megabytes} MB. Send a part of it."
        )


def decode(
    data: bytes, source: str, *, utf8_only: bool = False, limit: int = MAX_TEXT_BYTES
) -> Decoded:
    """The text, with plain newlines. Messages call the data `source`."""
    if kind := kind_of(data):
        raise NotText(f"{source} is {kind}, and only plain text can be read.")
    require_size(len(data), limit, source)
    text, notice = _decode_as(data, "utf-8-sig"), ""
    if text is None and not utf8_only and (encoding := _other_encoding(data)):
        name = encoding.replace("cp", "Windows-").replace("utf_", "UTF-").partition("_")[0]
        text, notice = _decode_as(data, encoding), f"{source} is not UTF-8, and was read as {name}."
    if text is None:
        raise UnknownEncoding(f"{source} is binary or in another encoding. Save it as UTF-8 text.")
    return Decoded(text, notice)


def _decode_as(data: bytes, encoding: str) -> str | None:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeError:
        return None
    return None if "\0" in text else text


def _other_encoding(data: bytes) -> str | None:
    """Left to choose freely, the detector takes "café" for UTF-16 and "señor" for cp1250."""
    from charset_normalizer import from_bytes

    candidates = ["utf_16", "utf_32"]  # these match only after a byte order mark
    if data.count(0) > len(data) / 3:
        candidates += ["utf_16_le", "utf_16_be"]
    elif not _is_damaged_utf8(data):
        candidates += ["cp1252"]
    # The shorter a text, the more garbled each of its symbols and accents makes it seem.
    best = from_bytes(data, cp_isolation=candidates, threshold=0.5 + 20 / len(data)).best()
    return best.encoding if best else None


def _is_damaged_utf8(data: bytes) -> bool:
    """As after `head -c`. Reading it as cp1252 would garble every character that is intact."""
    text = data.decode(errors="replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return text.count("\ufffd") < beyond_ascii / 2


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


def write_text(path: Path, text: str) -> None:
    """Atomically write a file of the user's own, keeping its mode and any symlink to it."""
    try:
        _write_text(path, text)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ChatwinError(f"Cannot write {path}: {reason}.") from error


def _write_text(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # a rename would replace the pipe or device itself
        path.write_text(text, encoding="utf-8")
        return
    target = path.resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    scratch = target.with_name(f".chatwin-{os.urandom(6).hex()}.part")
    try:
        with scratch.open("x", encoding="utf-8") as stream:
            if target.exists():
                scratch.chmod(stat.S_IMODE(target.stat().st_mode))
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(target)
    finally:
        with suppress(OSError):
            scratch.unlink()


def fingerprint(path: Path) -> str:
    """Changes whenever the file does, even for a copy that keeps its name, size and date."""
    status = path.stat()
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
