"""Small findings that are slow to make and safe to lose, such as a probe's verdict."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from chatwin import files, paths


def digest(*facts: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(facts).encode())


def look_up(subject: str, key: str) -> Any:
    with suppress(OSError, ValueError):
        return json.loads(_path(subject, key).read_bytes())
    return None


def note(subject: str, key: str, finding: object) -> None:
    with suppress(OSError), files.atomic(_path(subject, key)) as scratch:
        scratch.write_text(json.dumps(finding))


def found_once[Finding](subject: str, key: str, find: Callable[[], Finding]) -> Finding:
    finding: Finding | None = look_up(subject, key)
    if finding is None:
        note(subject, key, finding := find())
    return finding


def _path(subject: str, key: str) -> Path:
    return paths.cache() / subject / f"{key}.json"
