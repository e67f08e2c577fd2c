"""Plain text as it is found in logs: coloured, cut mid-character, padded with NULs by a crash."""

import codecs
import re

from chatwin import files
from chatwin.documents.limits import MAX_TEXT_BYTES

_COLOUR = re.compile(r"\x1b\[[0-9;:?]*[A-Za-z]|\x1b\(B")
_CONTROLS = bytes([*range(1, 8), *range(14, 27), *range(28, 32)])
_MOST_DAMAGE = 0.05  # as a share of the characters


def decode(data: bytes, source: str) -> files.Decoded:
    try:
        decoded = files.decode(data, source, limit=MAX_TEXT_BYTES)
    except files.UnknownEncoding:
        if (repaired := _repaired(data)) is None:
            raise
        notice = f"{source} has a few bytes that are not text. They were read as \ufffd."
        decoded = files.Decoded(repaired, notice)
    # A form feed would pass for the end of a page.
    return files.Decoded(_COLOUR.sub("", decoded.text).replace("\f", " "), decoded.notice)


def is_binary(head: bytes) -> bool:
    """Whether the start of a file already rules out text, so that the rest need not be read."""
    if 0 not in head or not head.strip(b"\0"):
        return False
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return False
    may_be_utf16 = max(head[::2].count(0), head[1::2].count(0)) > len(head) / 3
    return not may_be_utf16 and _repaired(head) is None


def _repaired(data: bytes) -> str | None:
    """The data as UTF-8, if little of it is damaged. A run of NULs counts as one bad byte."""
    most = int(len(data) * _MOST_DAMAGE)
    data = re.sub(b"\0+", b"\xff", data, count=most + 1)
    text = data.decode("utf-8-sig", "replace")
    damage = text.count("\ufffd") + len(data) - len(data.translate(None, _CONTROLS))
    if damage > len(text) * _MOST_DAMAGE:
        return None
    return text.replace("\r\n", "\n").replace("\r", "\n")
