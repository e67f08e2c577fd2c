"""Public data sets, from the folder that CHATWIN_DATA names."""

import json
import os
from pathlib import Path
from typing import Any


def is_there() -> bool:
    return bool(os.environ.get("CHATWIN_DATA"))


def path(name: str) -> Path:
    return Path(os.environ["CHATWIN_DATA"], name)


def rows(name: str) -> list[Any]:
    with path(name).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
