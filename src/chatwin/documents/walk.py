"""Finds the files of a folder or a glob.

One walk serves both: a folder is the glob with no parts, and whatever folder a glob matches is
taken whole. `glob` itself cannot skip an ignored tree, be cancelled or be bounded.
"""

import os
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from chatwin import waiting
from chatwin.documents.gitignore import Ignores
from chatwin.documents.limits import MAX_ENTRIES
from chatwin.errors import ChatwinError

type Glob = tuple[str, ...]  # the parts that are still to be matched
HIDDEN, IGNORED, LINKED, UNREADABLE = "hidden", "in .gitignore", "linked elsewhere", "unreadable"


def walk(named: Path, cancelled: Callable[[], bool]) -> Iterator[tuple[Path, str]]:
    """Each path in order of name, with the reason to leave it out, if there is one."""
    base, glob = _split(named)
    inside, allowance = base.resolve(), MAX_ENTRIES
    pending = [(base, {glob}, Ignores.at(base))]
    while pending:
        folder, globs, ignores = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = sorted(islice(listing, allowance + 1), key=lambda entry: entry.name)
        except OSError:
            yield folder, UNREADABLE
            continue
        if (allowance := allowance - len(entries)) < 0:
            raise ChatwinError(f"{named} has over {MAX_ENTRIES:,} entries. Name a part of it.")
        subfolders = []
        for entry in entries:
            waiting.check(cancelled)
            path, is_folder = folder / entry.name, entry.is_dir(follow_symlinks=False)
            rest = {after for glob in globs for after in _after(glob, entry.name)}
            if not (rest if is_folder else () in rest):
                continue
            if entry.name.startswith(".") and not _is_asked_for(entry.name, globs):
                yield path, HIDDEN
            elif ignores.match(entry.name + "/" * is_folder):
                yield path, IGNORED
            elif is_folder:
                subfolders.append((path, rest, ignores.entering(path)))
            elif entry.is_symlink() and not _leads_to_file(path, inside):
                yield path, LINKED
            else:
                yield path, "" if path.is_file() else UNREADABLE
        pending += reversed(subfolders)


def _split(named: Path) -> tuple[Path, Glob]:
    """The longest start that is a folder, even with brackets in its name, and the rest."""
    base = next(filter(Path.is_dir, [named, *named.parents]), Path(named.anchor))
    return base, named.relative_to(base).parts


def _after(glob: Glob, name: str) -> set[Glob]:
    """What may be left of `glob` beneath `name`. It is empty if the two do not match."""
    if glob in ((), ("**",)):
        return {()}
    if glob[0] == "**":
        return {glob, *_after(glob[1:], name)}
    return {glob[1:]} if name == glob[0] or fnmatch(name, glob[0]) else set()


def _is_asked_for(hidden: str, globs: set[Glob]) -> bool:
    """As in a shell, only a pattern that starts with a dot matches a hidden name."""
    firsts = (next((part for part in glob if part != "**"), "") for glob in globs)
    return any(first.startswith(".") and fnmatch(hidden, first) for first in firsts)


def _leads_to_file(link: Path, inside: Path) -> bool:
    return link.is_file() and link.resolve().is_relative_to(inside)
