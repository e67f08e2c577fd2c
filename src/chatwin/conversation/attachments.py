"""Files that wait to be sent with the next message."""

import re
from dataclasses import dataclass
from pathlib import Path

from chatwin import files
from chatwin.text import printable


@dataclass(frozen=True)
class Attachments:
    texts: tuple[str, ...] = ()

    def adding(self, path: Path) -> "Attachments":
        content = files.read_text(path).rstrip("\n")
        fence = "`" + max(re.findall("``+", content), key=len, default="``")
        return Attachments((*self.texts, f"{printable(path.name)}:\n{fence}\n{content}\n{fence}"))

    def before(self, message: str) -> str:
        """The files come first, so that they can be read while the message is being typed."""
        return "\n\n".join([*self.texts, message])
