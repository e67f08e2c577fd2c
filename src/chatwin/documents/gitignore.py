"""What git would ignore. pathspec matches one file's patterns, and this stacks the files."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from chatwin import files


@dataclass(frozen=True)
class Ignores:
    """The rules in force in one folder: each file's, with the way from its folder to this one."""

    rules: tuple[tuple[GitIgnoreSpec, str], ...] = ()

    @classmethod
    def at(cls, folder: Path) -> Ignores:
        """Rules from above apply inside a repository, unless they ignore the folder itself."""
        folder = folder.resolve()
        root = next(filter(_is_repository, [folder, *folder.parents]), folder)
        ignores = cls().entering(root)
        for name in folder.relative_to(root).parts:
            root /= name
            ignores = (cls() if ignores.match(f"{name}/") else ignores).entering(root)
        return ignores

    def entering(self, folder: Path) -> Ignores:
        inherited = [(spec, f"{way}{folder.name}/") for spec, way in self.rules]
        if _is_repository(folder):
            inherited = _rules(folder / ".git" / "info" / "exclude")
        return Ignores((*_rules(folder / ".gitignore"), *inherited))

    def match(self, name: str) -> bool:
        """A folder's name ends in a slash. The nearest file with an opinion decides."""
        verdicts = (spec.check_file(way + name).include for spec, way in self.rules)
        return next((verdict for verdict in verdicts if verdict is not None), False)


def _is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def _rules(path: Path) -> list[tuple[GitIgnoreSpec, str]]:
    spec = GitIgnoreSpec([])
    with suppress(OSError):
        data = files.read_bytes(path, files.MAX_TEXT_BYTES) if path.is_file() else b""
        for line in data.decode("utf-8-sig", "replace").splitlines():
            with suppress(ValueError, re.error):  # git skips a malformed pattern too
                spec += GitIgnoreSpec.from_lines([line])
    return [(spec, "")] if len(spec) else []
