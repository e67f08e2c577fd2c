"""The script with which a shell completes chatwin's flags and their values."""

import argparse
import re
from collections.abc import Iterator
from contextlib import suppress

import shtab

from chatwin.cli.parser import build_parser
from chatwin.config import preset_names
from chatwin.errors import ChatwinError
from chatwin.options import SPECS


def script(shell: str) -> str:
    parser = build_parser()
    for action in _actions(parser):
        spec = SPECS.get(action.dest.replace("_", "-"))
        if spec and spec.kind.choices and action.nargs != 0:
            action.choices = spec.kind.choices
        elif action.dest == "preset":
            with suppress(ChatwinError):  # a shell runs this as it starts, and must stay quiet
                # The names become part of the script, so only plain words may.
                action.choices = [n for n in preset_names() if re.fullmatch(r"[\w.-]+", n)] or None
        elif action.metavar in ("FILE", "PATH", "NAME"):
            vars(action)["complete"] = shtab.FILE
    return str(shtab.complete(parser, shell))


def _actions(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    for action in parser._actions:
        yield action
        if isinstance(action, argparse._SubParsersAction):
            for subcommand in action.choices.values():
                yield from _actions(subcommand)
