"""Emphasis, code spans and links within a line. Whatever is in doubt stays as it was written."""

import re
from functools import cache
from typing import TYPE_CHECKING

from chatwin.frontends.drawing.pen import Run

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MARKUP = frozenset("*`~[])")

_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
_CODE = "cyan"
# Markdown would read 2*3*4, src/*/x/*/ and __init__ as emphasis, and lose their characters.
_NOT_EMPHASIS = re.compile(r"(?<=[A-Za-z0-9)\]])\*+(?=[A-Za-z0-9(])|(?<=/)\*+|\*+(?=/)|_+")
_HIDE, _REVEAL = str.maketrans("*_", "\ufdd2\ufdd3"), str.maketrans("\ufdd2\ufdd3", "*_")
_STILL_OPEN = re.compile(r"`|(\*|~~)[^\s*~]|\[[^\]]*$")


def render(source: str, base: str = "") -> tuple[list[Run], bool]:
    """The styled text, and whether more source could still change it."""
    if MARKUP.isdisjoint(source.replace(")", "")):
        return [(source, base)], False
    hidden = _NOT_EMPHASIS.sub(lambda found: found[0].translate(_HIDE), source)
    runs: list[Run] = []
    styles, targets, unmatched = [base], [], ""
    for token in _parser().parseInline(hidden)[0].children or []:
        name = token.type.rpartition("_")[0]
        if token.nesting > 0:
            styles.append(_STYLES[name])
            targets += [" ".join(map(str, token.attrs.values()))] * (name == "link")
        elif token.nesting < 0:
            styles.pop()
            if name == "link" and [(target := targets.pop())] != [text for text, _ in runs[-1:]]:
                runs.append((f" ({target})", "dim"))
        else:
            is_code = token.type == "code_inline"
            runs.append((token.content, " ".join(styles + [_CODE] * is_code).strip()))
            unmatched += "c" if is_code else token.content
    revealed = [(text.translate(_REVEAL), style) for text, style in runs]
    return revealed, bool(_STILL_OPEN.search(unmatched))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Literal(MarkdownIt):
        def normalizeLink(self, url: str) -> str:
            return url

    # No HTML, entities or escapes: List<T>, &amp; and C:\* mean themselves.
    return Literal("zero").enable(["emphasis", "strikethrough", "backticks", "link"])
