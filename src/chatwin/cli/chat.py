"""Starts a chat: settles its options and model, and hands it to a front end."""

import argparse
import sys
from contextlib import closing
from dataclasses import replace

from chatwin import files, paths
from chatwin.chat.chat import Chat
from chatwin.cli import fetching
from chatwin.cli.parser import given_options
from chatwin.conversation.start import Start
from chatwin.conversation.worker import Worker
from chatwin.errors import ChatwinError, UsageError
from chatwin.models import catalog, local, names
from chatwin.options import Options, read_config
from chatwin.store.chats import Chats
from chatwin.text import printable


def run(arguments: argparse.Namespace) -> int:
    is_scripted = arguments.json or arguments.lines
    is_one_shot = not is_scripted and (arguments.prompt is not None or not sys.stdin.isatty())
    start = _start(arguments, is_one_shot=is_one_shot, may_ask=not (is_scripted or is_one_shot))
    with closing(Worker(start, settles=arguments.json)) as worker:
        if arguments.json:
            from chatwin.frontends import json_lines

            return json_lines.run(worker)
        if arguments.lines or is_one_shot:
            from chatwin.frontends import plain

            worker.start()  # the model loads while a pipe is still filling
            if arguments.lines:
                return plain.lines(worker)
            return plain.one_shot(worker, _message(arguments.prompt, bool(start.files)))

        from chatwin.frontends.terminal.keyboard import holding_keys

        screen = sys.stdout if sys.stdout.isatty() else sys.stderr
        with holding_keys(screen):
            from chatwin.frontends.terminal.repl import Repl

            return Repl(worker, screen, start.chat.options).run()


def model_path(name: str | None, *, may_ask: bool = False) -> str:
    name = name or catalog.last_used() or (may_ask and _ask_for_model()) or names.STARTER
    return catalog.obtain(name, report=fetching.report).reference


def _start(arguments: argparse.Namespace, *, is_one_shot: bool, may_ask: bool) -> Start:
    """The command line outranks a reopened chat's own settings, and those outrank config.toml."""
    given, chat, saved = given_options(arguments), Chat(Options(**read_config())), None
    if arguments.latest or arguments.resume is not None:
        with closing(Chats()) as chats:
            saved = chats.read(arguments.resume, chat.options)
        chat = saved.chat
        if "model" not in given and not catalog.find(chat.options.model or ""):
            raise ChatwinError(
                f"The chat's model, {chat.options.model}, is gone. Name one with -m."
            )
    model = model_path(given.get("model", chat.options.model), may_ask=may_ask)
    given |= {"model": model} if "model" in given else {}
    if not saved:  # a new chat has no old model, so a template from config.toml stays
        chat = replace(chat, options=replace(chat.options, model=model))
    chat = chat.changing(given)
    if chat.options.save is None and (saved or not is_one_shot):
        chat = chat.changing({"save": True})
    return Start(chat, saved, tuple(map(paths.expand, arguments.file)), given)


def _message(prompt: str | None, has_files: bool) -> str:
    piped = ""
    if not sys.stdin.isatty():
        data = sys.stdin.buffer.read(files.MAX_TEXT_BYTES + 1)
        piped = files.decode(data, "Standard input").text
    message = "\n\n".join(part for part in (piped.rstrip(), prompt) if part)
    if not (message.strip() or has_files):
        raise UsageError("There is no message. Pipe one in, give -p TEXT, or run in a terminal.")
    return message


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
