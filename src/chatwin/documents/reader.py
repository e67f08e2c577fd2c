"""Tells a file's format from how it starts, and hands it to the right parser."""

import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Literal

from chatwin import files
from chatwin.documents import plain
from chatwin.documents.limits import MAX_BYTES, MAX_IMAGE_BYTES, MAX_TEXT_BYTES
from chatwin.documents.parser_process import Format, ParserProcess
from chatwin.errors import never
from chatwin.paths import IMAGE_SUFFIXES

_HEAD_BYTES = 64 * 1024
_BY_SUFFIX: dict[str, Format] = {".pdf": "pdf", ".docx": "docx"}
_IMAGE = "an image"  # as `files.kind_of` has it
_READABLE = "Only text, PDF, docx, HTML and images can be read."
_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_WHOLE_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html)\b", re.IGNORECASE)
_TEMPLATE = re.compile(rb"(\xef\xbb\xbf)?\s*(\{[%{#]|<%|<\?php)")

type Content = files.Decoded | bytes  # text, or a cleaned image
type _Form = Format | Literal["image"] | None  # None stands for plain text


def read_bytes(data: bytes, source: str, cancelled: Callable[[], bool] = never) -> Content:
    """The content of piped input, of which MAX_BYTES + 1 bytes are enough. HTML stays source."""
    with closing(Reader(cancelled)) as reader:
        return reader.decode(data, source)


class Reader:
    """Reads any number of files with at most one parser process at a time."""

    def __init__(self, cancelled: Callable[[], bool]) -> None:
        self._cancelled = cancelled
        self._parser = ParserProcess(cancelled)
        self.web_pages: list[str] = []  # the files that were read without their markup

    def close(self) -> None:
        self._parser.close()

    def read(
        self, path: Path, source: str, *, keep_markup: bool = False, takes_image: bool = True
    ) -> Content:
        with files.explaining_errors(path):
            if not path.is_file():  # a pipe can be read only once
                return self.decode(files.read_bytes(path, MAX_BYTES, self._cancelled), source)
            suffix = path.suffix.lower()
            with path.open("rb") as stream:
                form = _format(head := stream.read(_HEAD_BYTES), source, suffix)
            if form == "image" and not takes_image:
                raise files.NotText(f"{source} is an image.")
            files.require_size(path.stat().st_size, _limit(form), source)
            data = files.read_bytes(path, _limit(form))
        is_page = not form and not keep_markup and _is_web_page(head, suffix)
        # A page that its scripts fill in has no text, and is of use only as source.
        if is_page and (page := self._parser.parse("html", data, source)).text:
            self.web_pages.append(source)
            return page
        return self._parse(form, data, source)

    def decode(self, data: bytes, source: str) -> Content:
        return self._parse(_format(data[:_HEAD_BYTES], source), data, source)

    def _parse(self, form: _Form, data: bytes, source: str) -> Content:
        files.require_size(len(data), _limit(form), source)
        if form == "image":
            from chatwin.documents import images

            return images.cleaned(data, source)
        return self._parser.parse(form, data, source) if form else plain.decode(data, source)


def _limit(form: _Form) -> int:
    return MAX_IMAGE_BYTES if form == "image" else MAX_BYTES if form else MAX_TEXT_BYTES


def _format(head: bytes, source: str, suffix: str = "") -> _Form:
    """The suffix counts only where damage may hide the format."""
    kind = files.kind_of(head)
    if kind == files.PDF or (suffix == ".pdf" and b"%PDF-" in head[:1024]):
        return "pdf"
    if kind == files.WORD or (suffix == ".docx" and kind == files.ZIP):
        return "docx"
    if kind == files.OFFICE:
        raise files.NotText(
            f"{source} is an Office document that has a password or is in an old format. "
            "Save it as a docx or a PDF without a password."
        )
    if kind == _IMAGE or (suffix in IMAGE_SUFFIXES and not kind):
        return "image"
    if kind:
        raise files.NotText(f"{source} is {kind}. {_READABLE}")
    is_binary = plain.is_binary(head)
    if suffix in _BY_SUFFIX and (is_binary or not head):
        return _BY_SUFFIX[suffix]
    if is_binary:
        raise files.NotText(f"{source} is binary. {_READABLE}")
    return None


def _is_web_page(head: bytes, suffix: str) -> bool:
    if suffix in _HTML_SUFFIXES:
        return not _TEMPLATE.match(head)
    return not suffix and bool(_WHOLE_PAGE.match(head))
