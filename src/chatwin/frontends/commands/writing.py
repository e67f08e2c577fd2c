"""What /copy, /write and /export take out of a chat, and the file that it may go to."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from chatwin import ChatwinError, Exchange, paths
from chatwin.frontends.commands.arguments import NUMBER
from chatwin.text import counted

_FORCE = re.compile(r"^--force(\s+|$)|\s+--force$")
_BLOCK = re.compile(rf"(--force\s+)?({NUMBER})(?:\s+(.*))?")


@dataclass(frozen=True)
class Excerpt:
    name: str
    text: str
    is_cut_short: bool


def excerpt(exchange: Exchange, block: int | None) -> Excerpt:
    """The answer, or one of its code blocks. Its reasoning is no part of either."""
    text, was_stopped = exchange.reply.text, exchange.stop != "end"
    if not text.strip():
        raise ChatwinError("The last reply has no answer yet. /continue or /retry asks for one.")
    if block is None:
        return Excerpt("the last reply", text, was_stopped)
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark", {"html": False}).parse(text.removesuffix("\n") + "\n")
    blocks = [token for token in tokens if token.type in ("fence", "code_block")]
    if not 1 <= block <= len(blocks):
        raise ChatwinError(
            f"There is no code block {block}: the last reply has "
            f"{counted(len(blocks), 'code block')}."
        )
    code = blocks[block - 1]
    first, end = code.map or (0, 0)
    is_closed = end - first == code.content.count("\n") + 2  # a line for each of its fences
    is_at_end = end > text.rstrip().count("\n")
    return Excerpt(f"code block {block}", code.content, was_stopped and is_at_end and not is_closed)


def block_and_file(typed: str) -> tuple[int | None, str]:
    """A number that comes first is always a block, so a forgotten name makes no file "2"."""
    if not (found := _BLOCK.fullmatch(typed)):
        return None, typed
    force, block, name = found.groups("")
    if not _FORCE.sub("", name):
        raise ChatwinError(
            f"Name a file too: /write {block} FILE. For a file called {block}, /write ./{block}."
        )
    return int(block), force + name


def destination(command: str, typed: str) -> Path:
    """The file that `typed` names. It may exist only with --force before or after it."""
    name, is_forced = _FORCE.subn("", typed)
    if not name:
        raise ChatwinError(f"Name a file too: {command} --force FILE")
    path = paths.one_from_typed(name)
    if path.is_dir() or name.rstrip("'\"").endswith(("/", os.sep)):
        raise ChatwinError(f"{path} is a folder. Name a file in it.")
    if os.path.lexists(path) and not is_forced:
        raise ChatwinError(f"{path} exists. {command} --force {name} replaces it.")
    return path
