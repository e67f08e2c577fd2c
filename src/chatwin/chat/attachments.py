"""Text files sent with a message."""

import re
from dataclasses import dataclass
from pathlib import Path

from chatwin import files
from chatwin.text import first_words, printable

_ATTACHED = re.compile(r"([^\n]{1,255}):\n(`{3,}+)\n.*?\n\2\n\n", re.DOTALL)


@dataclass(frozen=True)
class Attachments:
    """Those that wait for the next message."""

    texts: tuple[str, ...] = ()

    def adding(self, path: Path) -> "Attachments":
        content = files.read_text(path).rstrip("\n")
        fence = "`" + max(re.findall("``+", content), key=len, default="``")
        return Attachments((*self.texts, f"{printable(path.name)}:\n{fence}\n{content}\n{fence}"))

    def before(self, message: str) -> str:
        """The files come first, so that they can be read while the message is being typed."""
        return "\n\n".join([*self.texts, message])


def apart(message: str) -> tuple[list[str], str]:
    """The names of a message's files, and the words that follow them."""
    names, start = [], 0
    while attached := _ATTACHED.match(message, start):
        names.append(attached[1])
        start = attached.end()
    return names, message[start:]


def gist(message: str, limit: int = 40) -> str:
    """How a message begins, with its files named rather than quoted."""
    names, typed = apart(message)
    return first_words(f"[{', '.join(names)}] {typed}" if names else typed, limit)
