"""The menu of models that a first start in a terminal shows."""

import sys
from typing import NamedTuple

from chatwin.engine.tuning import hardware
from chatwin.errors import Cancelled
from chatwin.models import catalog, local, suggestions
from chatwin.text import byte_size, columns, printable

_MOST_LOCAL = 9


class _Choice(NamedTuple):
    reference: str
    name: str
    size: str
    remark: str


def ask_for_model() -> str:
    here = _here()
    choices = [_starter(), *here[:_MOST_LOCAL], *_to_download()]
    rows = [(f"{n:>3}", printable(c.name), c.size, c.remark) for n, c in enumerate(choices)]
    starter, *lines = columns(rows).split("\n")
    shown, more = lines[: len(here[:_MOST_LOCAL])], len(here[_MOST_LOCAL:])
    sections = {
        "Choose a model. chatwin remembers it, and /model changes it later.": [starter],
        "On this machine": shown + [f"     and {more} more: see `chatwin models`"] * bool(more),
        "To download, among those that fit in the free memory": lines[len(shown) :],
    }
    for title, section in sections.items():
        if section:
            print(title, *section, "", sep="\n", file=sys.stderr)

    answers = {"": choices[0]} | {str(n): choice for n, choice in enumerate(choices)}
    while True:
        print("Which model? Type its number, or Enter for 0: ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.buffer.readline()):  # Ctrl-D must not start a download
            print(file=sys.stderr)
            raise Cancelled("No model was chosen.")
        if choice := answers.get(line.decode(errors="replace").strip()):
            return choice.reference


def _starter() -> _Choice:
    name, download, _, summary = suggestions.STARTER
    if model := catalog.find(name):
        return _Choice(model.reference, model.name, byte_size(model.size), summary)
    return _Choice(name, _short(name), byte_size(download), f"to download; {summary}")


def _here() -> list[_Choice]:
    """Those in the working folder come first, as the likeliest to be meant."""
    starter = _starter().reference
    models = sorted(local.all_models(), key=lambda model: model.source != local.WORKING_FOLDER)
    return [
        _Choice(model.reference, model.name, byte_size(model.size), model.source)
        for model in models
        if model.reference != starter and "embed" not in model.name.lower()  # those cannot chat
    ]


def _to_download() -> list[_Choice]:
    free = hardware.usable_memory()
    return [
        _Choice(name, _short(name), byte_size(download), summary)
        for name, download, memory, summary in suggestions.BETTER
        if memory <= free and not catalog.find(name)
    ]


def _short(name: str) -> str:
    return name.partition("/")[2].partition(":")[0].removesuffix("-GGUF")
