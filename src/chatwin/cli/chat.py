"""Starts a chat: settles its options, fetches its model, and hands it to a front end."""

import argparse
import sys
from typing import Any

from chatwin.cli import fetching
from chatwin.cli.parser import given_options
from chatwin.config import layered, read_config
from chatwin.errors import ChatwinError
from chatwin.frontends.worker import Worker
from chatwin.models import catalog, local, names
from chatwin.text import printable


def run(arguments: argparse.Namespace) -> int:
    is_scripted = arguments.json or arguments.lines
    is_one_shot = not is_scripted and (arguments.prompt is not None or not sys.stdin.isatty())
    shows_menu = not (is_scripted or is_one_shot) and sys.stdout.isatty() and sys.stderr.isatty()
    keywords = _keywords(arguments, is_one_shot, may_ask=shows_menu)
    can_ask = not is_scripted and sys.stdin.isatty()
    worker = Worker(keywords, arguments.file, prefills=arguments.json, can_ask=can_ask)
    try:
        status = _talk(worker, arguments, keywords)
    except ChatwinError:
        worker.close()  # nothing was sent, and one reason for that is enough
        raise
    finally:
        late_errors = worker.close()  # such as a last save that failed
        for message in late_errors:
            print(f"chatwin: {printable(message)}", file=sys.stderr)
    return status or int(bool(late_errors))


def fetched_model(name: str | None, *, may_ask: bool = False) -> local.LocalModel:
    if name is None and not (name := catalog.last_used()) and may_ask:
        from chatwin.cli.first_start import ask_for_model

        name = ask_for_model()
    return catalog.obtain(names.STARTER if name is None else name, report=fetching.report)


def _talk(worker: Worker, arguments: argparse.Namespace, keywords: dict[str, Any]) -> int:
    if arguments.json:
        from chatwin.frontends import json_lines

        return json_lines.run(worker)
    if arguments.lines or keywords["one_shot"]:
        from chatwin.frontends import plain

        if arguments.lines:
            return plain.lines(worker)
        return plain.one_shot(worker, arguments.prompt, has_files=bool(arguments.file))

    from chatwin.frontends.terminal.keyboard import holding_keys

    screen = sys.stdout if sys.stdout.isatty() else sys.stderr
    with holding_keys(screen):
        from chatwin.frontends.terminal.repl import Repl

        return Repl(worker, screen, _on_model, vi=keywords["defaults"].get("vi", False)).run()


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


def _on_model(reference: str, name: str) -> str:
    """A model that is used in a terminal becomes the default. Returns a hint about it, if any."""
    catalog.remember(reference)
    if name.startswith(names.STARTER.partition("/")[2]):
        return "This small model is only a first taste: `chatwin models` suggests better ones.\n"
    return ""
