"""Highlights a code block a line at a time, at a cost that does not grow with the block."""

from functools import cache, lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String, Text, is_token_subtype
from pygments.util import ClassNotFound

from chatwin.frontends.drawing.pen import Run

# The terminal's own colours, less those that vanish on a light or a dark background.
_STYLES = (
    (Comment, "dim italic"),
    (String, "green"),
    (Keyword, "magenta"),
    (Number, "cyan"),
    (Name.Builtin, "cyan"),
    (Name.Function, "bold"),
    (Name.Class, "bold"),
    (Name.Tag, "magenta"),
    (Generic.Inserted, "green"),
    (Generic.Deleted, "red"),
)
_LONGEST_LINE = 1000  # some lexers take quadratic time


class Highlighter:
    def __init__(self, language: str) -> None:
        self._lexer = _lexer(language)
        self._opener = ""  # the line that began a string or comment which is still open

    def line(self, line: str) -> list[Run]:
        if not self._lexer or len(line) > _LONGEST_LINE:
            return [(line, "")]
        runs, skip, kind = [], len(self._opener), Text
        for _, kind, text in self._lexer.get_tokens_unprocessed(f"{self._opener}{line}\n"):
            runs.append((text[skip:].removesuffix("\n"), _style(kind)))
            skip = max(0, skip - len(text))
        is_open = any(is_token_subtype(kind, family) for family in (String, Comment.Multiline))
        self._opener = (self._opener or f"{line}\n") if is_open else ""
        # A few lexers drop what they do not understand.
        return runs if "".join(text for text, _ in runs) == line else [(line, "")]


@lru_cache
def _lexer(language: str) -> Lexer | None:
    """Pygments looks for an unknown name among all installed packages, which is slow."""
    try:
        return get_lexer_by_name(language) if language else None
    except ClassNotFound:
        return None


@cache
def _style(kind: tuple[str, ...]) -> str:
    return next((style for family, style in _STYLES if kind[: len(family)] == family), "")
