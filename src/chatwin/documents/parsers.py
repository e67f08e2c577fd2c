"""The child behind `ParserProcess`: PDF to pages of text, and docx and HTML to Markdown.

Errors and notices are sentences without their subject, which is the file's name.
"""

import ctypes
import faulthandler
import io
import json
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from chatwin.documents.limits import MAX_TEXT_BYTES, PARSER_MEMORY
from chatwin.errors import ChatwinError
from chatwin.files import Decoded
from chatwin.text import printable

_TOO_MUCH_TEXT = f"holds over {MAX_TEXT_BYTES // 1024**2} MB of text. Send a part of it."
_NEEDS_OCR = "If it is a scan, run it through OCR first, for example with ocrmypdf."


def _pdf(data: bytes) -> Decoded:
    import pypdfium2 as pdfium

    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise ChatwinError("is locked with a password. Save a copy without one.") from error
        raise
    with closing(document):
        document.init_forms()
        pages = [_page_text(document, index) for index in range(len(document))]
    if not any(pages):
        raise ChatwinError(f"is a PDF with no text. {_NEEDS_OCR}")
    blank = pages.count("")
    notice = f"has no text on {blank:,} of its {len(pages):,} pages. Pictures are not read."
    return Decoded("".join(f"{page}\f" for page in pages), notice if blank else "")


def _page_text(document: Any, index: int) -> str:
    with closing(document[index]) as page:
        text = page.get_textpage().get_text_range()
        fields = dict.fromkeys(_filled_fields(document.formenv, page) if document.formenv else [])
    # U+FFFE stands for a hyphen that ended a line. Before a small letter, it only split a word.
    text = re.sub("\ufffe(.?)", lambda m: m[1] if m[1].islower() else f"-{m[1]}", text)
    return printable("\n".join([text, *fields])).strip()


def _filled_fields(form: Any, page: Any) -> Iterator[str]:
    """What is typed into a form is not part of the page's text."""
    from pypdfium2 import raw

    def ask(getter: Any, field: Any) -> str:
        size = getter(form, field, None, 0)
        buffer = (ctypes.c_ushort * (size // 2))()
        getter(form, field, buffer, size)
        return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        field = raw.FPDFPage_GetAnnot(page, index)
        if value := ask(raw.FPDFAnnot_GetFormFieldValue, field):
            yield f"{ask(raw.FPDFAnnot_GetFormFieldName, field)}: {value}"
        raw.FPDFPage_CloseAnnot(field)


def _docx(data: bytes) -> Decoded:
    import mammoth

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # zipfile never unpacks more than the size that a part declares.
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
    if sum(part.file_size for part in parts) > MAX_TEXT_BYTES:
        raise ChatwinError(f"unpacks to over {MAX_TEXT_BYTES // 1024**2} MB. Send a part of it.")
    unopened_images = mammoth.images.img_element(lambda image: {})
    html = mammoth.convert_to_html(io.BytesIO(data), convert_image=unopened_images).value
    if not (text := _markdown(html)):
        raise ChatwinError(f"has no text. {_NEEDS_OCR}")
    return Decoded(text)


def _html(data: bytes) -> Decoded:
    try:
        return Decoded(_markdown(data.decode("utf-8-sig")))
    except UnicodeDecodeError:  # the parser goes by the encoding that the page declares
        return Decoded(_markdown(data))


def _markdown(html: str | bytes) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "lxml")
    for unseen in page(["script", "style", "template", "noscript", "svg"]):
        unseen.extract()
    for title in page("title"):
        title.name = "p"  # or it would run into the text after it
    converter = MarkdownConverter(
        heading_style="atx",
        bullets="-",
        strip=["a", "img"],  # addresses cost many tokens
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    return re.sub(r"\n\s*\n", "\n\n", printable(converter.convert_soup(page))).strip()


_PARSERS = {"pdf": _pdf, "docx": _docx, "html": _html}


def _answer(form: str, data: bytes) -> dict[str, str]:
    try:
        decoded = _PARSERS[form](data)
        if len(decoded.text.encode()) > MAX_TEXT_BYTES:
            raise ChatwinError(_TOO_MUCH_TEXT)
    except ChatwinError as error:
        return {"error": str(error)}
    except MemoryError, RecursionError:
        return {"error": "is too complex to read. Send a part of it."}
    except ImportError as error:
        return {"error": f"cannot be read: {error}. Install chatwin again."}
    except Exception:  # a parser can raise anything
        return {"error": f"is damaged, and cannot be read as {form.upper()}. Get another copy."}
    return {"text": decoded.text, "notice": decoded.notice}


def _serve() -> None:
    with suppress(ImportError, ValueError):  # Windows and macOS leave only the other limits
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (PARSER_MEMORY, PARSER_MEMORY))
    sys.setrecursionlimit(10_000)  # old pages leave thousands of tags unclosed
    for line in sys.stdin.buffer:
        form, seconds, size = line.decode().split()
        # This watchdog is a C thread, so it fires even inside one endless C call.
        faulthandler.dump_traceback_later(float(seconds), exit=True)
        answer = _answer(form, sys.stdin.buffer.read(int(size)))
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()
