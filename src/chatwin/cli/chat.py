"""Starts a chat: settles its options, fetches its model, and hands it to a front end."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from chatwin.cli import fetching
from chatwin.cli.parser import given_options
from chatwin.config import layered, read_config
from chatwin.frontends.worker import Worker
from chatwin.models import catalog, local, names
from chatwin.text import printable


def run(arguments: argparse.Namespace) -> int:
    is_scripted = arguments.json or arguments.lines
    is_one_shot = not is_scripted and (arguments.prompt is not None or not sys.stdin.isatty())
    keywords = _keywords(arguments, is_one_shot, may_ask=not (is_scripted or is_one_shot))
    can_ask = not is_scripted and sys.stdin.isatty()
    worker = Worker(keywords, arguments.file, prefills=arguments.json, can_ask=can_ask)
    with _closing(worker):
        if arguments.json:
            from chatwin.frontends import json_lines

            return json_lines.run(worker)
        if arguments.lines or is_one_shot:
            from chatwin.frontends import plain

            if arguments.lines:
                return plain.lines(worker)
            return plain.one_shot(worker, arguments.prompt, has_files=bool(arguments.file))

        from chatwin.frontends.terminal.keyboard import holding_keys

        screen = sys.stdout if sys.stdout.isatty() else sys.stderr
        with holding_keys(screen):
            from chatwin.frontends.terminal.repl import Repl

            vi = keywords.get("vi", keywords["defaults"].get("vi", False))
            return Repl(worker, screen, _on_model, vi=vi).run()


def fetched_model(name: str | None, *, may_ask: bool = False) -> local.LocalModel:
    if name is None:
        name = catalog.last_used() or (may_ask and _ask_for_model()) or names.STARTER
    return catalog.obtain(name, report=fetching.report)


def _keywords(arguments: argparse.Namespace, is_one_shot: bool, may_ask: bool) -> dict[str, Any]:
    """The command line outranks a reopened chat's own settings, and those outrank config.toml."""
    given = given_options(arguments)
    defaults = layered(read_config(fetching.report), given)
    resume = arguments.latest if arguments.resume is None else arguments.resume
    if "model" in given or resume is False:
        defaults["model"] = fetched_model(defaults.get("model"), may_ask=may_ask).reference
    if "model" in given:
        given["model"] = defaults["model"]
    if defaults.get("save") is None:
        defaults["save"] = True if resume is not False or not is_one_shot else None
    return {**given, "resume": resume, "defaults": defaults, "one_shot": is_one_shot}


@contextmanager
def _closing(worker: Worker) -> Iterator[Worker]:
    try:
        yield worker
    finally:
        for message in worker.close():
            print(f"chatwin: {printable(message)}", file=sys.stderr)


def _on_model(reference: str, name: str) -> str:
    """A model that is used in a terminal becomes the default. Returns a hint about it, if any."""
    catalog.remember(reference)
    if name.startswith(names.STARTER.partition("/")[2]):
        return "This small model is only a first taste: `chatwin models` suggests better ones.\n"
    return ""


def _ask_for_model() -> str | None:
    """A file in ./models may be a stranger's, so none is loaded unasked."""
    offered = [model for model in local.all_models() if model.source == local.WORKING_FOLDER]
    if not offered:
        return None
    choices = {str(number): str(model.path) for number, model in enumerate(offered, 1)}
    menu = [f"{n}  {printable(m.name)} (./models)" for n, m in zip(choices, offered, strict=True)]
    print(f"0  the starter, {names.STARTER}", *menu, sep="\n", file=sys.stderr)
    while True:
        print("Which model? [0] ", end="", file=sys.stderr, flush=True)
        if (answer := sys.stdin.readline().strip()) in (*choices, "0", ""):
            return choices.get(answer)
