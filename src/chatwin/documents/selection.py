"""Reads all that a user names. A file named outright must be read; one that is found may not be."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from chatwin import files, paths, waiting
from chatwin.documents.limits import MAX_FILES, MAX_IMAGES, MAX_TEXT_BYTES
from chatwin.documents.reader import Reader
from chatwin.errors import Cancelled, ChatwinError
from chatwin.text import counted, printable

_MOST_NAMES = 2  # for each reason to leave files out
_MOST_NOTICES = 5


@dataclass(frozen=True)
class _Source:
    """One name as it was typed, and the files that it stands for."""

    path: Path
    found: list[Path]
    is_outright: bool
    keeps_markup: bool

    @property
    def wants_images(self) -> bool:
        """A folder's icons are not meant, but what *.png matches is."""
        is_of_images = self.path.suffix.lower() in paths.IMAGE_SUFFIXES
        return self.is_outright or (is_of_images and paths.is_glob(self.path))


class Selection:
    def __init__(self, names: Sequence[str], cancelled: Callable[[], bool]) -> None:
        self._cancelled = cancelled
        self._left_out: dict[str, dict[Path, None]] = defaultdict(dict)  # ordered sets, by reason
        self._notices: dict[str, None] = {}
        self._seen: set[str] = set()
        self._count = self._size = self._images = 0
        self._reader = Reader(cancelled)
        # Everything is listed before anything is read, so that too many files are refused at once.
        sources = [self._list(name) for name in names]
        with closing(self._reader):
            self.contents = [self._read_all(source) for source in sources]
            """For each name, the label and the text or image of each file that is new."""

    @property
    def notice(self) -> str:
        sentences = [*self._notices][:_MOST_NOTICES]
        if more := len(self._notices) - len(sentences):
            sentences.append(f"There is more to say of {counted(more, 'other file')}.")
        if pages := self._reader.web_pages:
            sentences.append(
                f"Read {_some(pages)} without markup. For the source, name "
                f"{paths.VIEW_SOURCE}{pages[0]}."
            )
        reasons = [
            f"{_some(names)} ({reason})"
            for reason, found in self._left_out.items()
            if (names := [_label(path) for path in found if _identity(path) not in self._seen])
        ]
        return " ".join([f"Left out: {'; '.join(reasons)}."] * bool(reasons) + sentences)

    def _list(self, name: str) -> _Source:
        keeps_markup = name.startswith(paths.VIEW_SOURCE)
        path = paths.expand(name.removeprefix(paths.VIEW_SOURCE))
        if not name.removeprefix(paths.VIEW_SOURCE):  # Path would take it for the current folder
            raise ChatwinError("A file's name is empty.")
        if not path.is_dir() and not paths.is_glob(path):
            self._count_file()
            return _Source(path, [path], True, keeps_markup)
        from chatwin.documents.walk import walk

        found = []
        for entry, reason in walk(path, self._cancelled):
            if reason:
                self._left_out[reason][entry] = None
            else:
                self._count_file()
                found.append(entry)
        return _Source(path, found, False, keeps_markup)

    def _count_file(self) -> None:
        self._count += 1
        if self._count > MAX_FILES:
            raise ChatwinError(f"That is over {MAX_FILES:,} files. Name fewer, as in src/**/*.py.")

    def _read_all(self, source: _Source) -> list[tuple[str, str | bytes]]:
        contents, has_any = [], False
        for path in source.found:
            waiting.check(self._cancelled)
            if (identity := _identity(path)) not in self._seen:
                if (content := self._read(path, source)) is None:
                    continue
                self._tally(content)
                self._seen.add(identity)
                contents.append((_label(path), content))
            has_any = True
        if not has_any:
            nothing = "matches no file" if paths.is_glob(source.path) else "holds no file"
            cause = f"{_label(source.path)} {nothing} that can be attached. {self.notice}"
            raise ChatwinError(cause.strip())
        return contents

    def _tally(self, content: str | bytes) -> None:
        if isinstance(content, str):
            self._size += len(content.encode())
            files.require_size(self._size, MAX_TEXT_BYTES, "The text of these files")
            return
        self._images += 1
        if self._images > MAX_IMAGES:
            raise ChatwinError(f"That is over {MAX_IMAGES} images. Name fewer.")

    def _read(self, path: Path, source: _Source) -> str | bytes | None:
        try:
            decoded = self._reader.read(
                path, _label(path), keep_markup=source.keeps_markup, takes_image=source.wants_images
            )
        except ChatwinError as error:
            if source.is_outright or isinstance(error, Cancelled):
                raise
            if isinstance(error, files.NotText):
                self._left_out["not text"][path] = None
            else:
                self._left_out["unreadable"][path] = None
                self._notices[printable(str(error))] = None
            return None
        if isinstance(decoded, bytes):
            return decoded
        if decoded.notice:
            self._notices[decoded.notice] = None
        return decoded.text


def _identity(path: Path) -> str:
    try:
        return os.path.realpath(path)
    except OSError, ValueError:  # reading it will give the cause
        return str(path)


def _label(path: Path) -> str:
    home = Path.home()
    return printable(str(Path("~", path.relative_to(home)) if path.is_relative_to(home) else path))


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
