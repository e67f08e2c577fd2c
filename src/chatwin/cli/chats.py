"""`chatwin chats`: lists, shows, searches, imports and deletes saved chats."""

import argparse
import sys
from contextlib import closing
from dataclasses import replace

from chatwin import files, paths
from chatwin.chat import transcript
from chatwin.chat.chat import Chat
from chatwin.cli import fetching
from chatwin.config import read_config
from chatwin.frontends.notices import listing
from chatwin.models import catalog
from chatwin.options import Options
from chatwin.store.chats import Chats, SavedChat
from chatwin.text import columns, counted, printable

_HIGHLIGHTED = "\x1b[1;4m{}\x1b[0m"


def run(arguments: argparse.Namespace) -> None:
    with closing(Chats()) as saved:
        match arguments.action:
            case "show":
                chat = saved.read(arguments.id, Options()).chat
                write = transcript.as_json if arguments.json else transcript.as_markdown
                print(printable(write(chat).removesuffix("\n")))
            case "search":
                print(_with_excerpts(saved.search(printable(" ".join(arguments.words)))))
            case "import":
                saved.write(chat := _imported(arguments.path))
                print(chat.id, flush=True)
                size = counted(len(chat.everything), "exchange")
                fetching.report(f"Imported {size}. To go on: chatwin --resume {chat.id}")
            case "delete":
                for chat_id in [saved.find(start) for start in arguments.ids]:
                    saved.delete(chat_id)
                    print(f"Deleted {chat_id}.")
            case _:
                print(printable(listing(saved.recent())))


def _with_excerpts(found: list[SavedChat]) -> str:
    """A terminal gets each excerpt below its chat. A pipe gets one line for each chat."""
    header, *rows = printable(listing(found)).split("\n")
    if not rows:
        return header
    if not sys.stdout.isatty():
        matches = ["MATCH", *(printable("".join(chat.excerpt)) for chat in found)]
        return columns(list(zip([header, *rows], matches, strict=True)))
    lines = [header]
    for row, chat in zip(rows, found, strict=True):
        pieces = enumerate(map(printable, chat.excerpt))
        excerpt = "".join(_HIGHLIGHTED.format(text) if n % 2 else text for n, text in pieces)
        lines += [row, f"    {excerpt}"] if excerpt else [row]
    return "\n".join(lines)


def _imported(name: str) -> Chat:
    from chatwin.session.importing import MAX_BYTES, chat_from_json

    if name == "-":
        name, data = "standard input", sys.stdin.buffer.read(MAX_BYTES + 1)
    else:
        with files.explaining_errors(path := paths.expand(name)):
            data = files.read_bytes(path, MAX_BYTES)
    decoded = files.decode(data, name, limit=MAX_BYTES)
    if decoded.notice:
        fetching.report(decoded.notice)
    options = Options(**read_config(fetching.report))
    model = catalog.find(options.model or catalog.last_used() or "")
    options = replace(options, model=model.reference if model else None)
    return chat_from_json(decoded.text, name, options)
