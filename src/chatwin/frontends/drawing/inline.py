"""Emphasis, code spans and links within a line.

Models write code and maths in their prose, where Markdown would take `a[i](x)` for a link and
`a^{*} b^{*}` for emphasis, and drop characters. So the parser sees only the delimiters that pair
up beyond doubt. The others are swapped for placeholders, and are shown as they were written.
"""

import re
from functools import cache
from typing import TYPE_CHECKING

from chatwin.frontends.drawing.pen import Run

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MARKUP = frozenset("*`~[])")

_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
_CODE = "cyan"
_DELIMITERS, _PLACEHOLDERS = "*_~`", "\ufdd0\ufdd1\ufdd2\ufdd3"
_HIDE = str.maketrans(_DELIMITERS, _PLACEHOLDERS)
_REVEAL = str.maketrans(_PLACEHOLDERS, _DELIMITERS)

# Markup wraps whole words, so only space, punctuation or unspaced script may touch its outside.
_WIDE = "\u2013-\u2026\u3000-\ud7af\uff00-\uffef"
_OPENS = rf"(?:(?<![^\s(\[«{_WIDE}])|(?<=\")(?=\*\*\w))"
_CLOSES = rf"(?=[.,:;!?)\]'\"»]*(?:[\s{_WIDE}]|\Z)|'s\b|-[a-z][a-z]|\]\(|\[\d)"
_OPENER = rf"{_OPENS}(?!\*+(?:args|kwargs)\b)(?P<mark>\*\*\*?(?![\s*/])|~~(?=\w)|\*(?=[^\W_]))"
_PAIR = re.compile(
    r"(?P<code>(?<![A-Za-z0-9=\\`])(?P<ticks>`++).+?(?<!`)(?P=ticks)(?![A-Za-z0-9`]))"
    rf"|{_OPENER}(?P<inner>.+?)(?<![\s/^_\\{{(])(?P=mark){_CLOSES}"
    r"|[*_~`]"
)
_BRACKETED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_FORMULA = re.compile(r"[=^{}\\<>;]")
_URL = re.compile(r"(https?|ftp|file)://|mailto:")
_STILL_OPEN = re.compile(rf"`|{_OPENER}|\[[^\]]*$")


def render(source: str, base: str = "") -> tuple[list[Run], bool]:
    """The styled text, and whether more source could still change it."""
    if MARKUP.isdisjoint(source.replace(")", "")):
        return [(source, base)], False
    runs: list[Run] = []
    styles, targets, unmatched = [base], [], ""
    for token in _parser().parseInline(_hide_doubtful(source))[0].children or []:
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
    return revealed, bool(_STILL_OPEN.search(unmatched.translate(_REVEAL)))


def _hide_doubtful(source: str) -> str:
    shown, position = "", 0
    while found := _PAIR.search(source, position):
        shown += source[position : found.start()]
        position = found.end()
        if found["code"]:
            shown += found[0]
        elif (mark := found["mark"]) and _is_phrase(found["inner"], mark):
            shown += mark + _hide_doubtful(found["inner"]) + mark
        else:
            shown += found[0][0].translate(_HIDE)
            position = found.start() + 1
    return shown + source[position:]


def _is_phrase(inner: str, mark: str) -> bool:
    """False for what lies between the stars of `(*p) or (char*)`, or of `*p = a* b`."""
    is_balanced = set("()[]").isdisjoint(_BRACKETED.sub("", _BRACKETED.sub("", inner)))
    return is_balanced and mark not in inner and not (mark == "*" and _FORMULA.search(inner))


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    class Literal(MarkdownIt):
        def normalizeLink(self, url: str) -> str:
            return url

        def validateLink(self, url: str) -> bool:
            return bool(_URL.match(url))

    # No HTML, entities or escapes: List<T>, &amp; and C:\* mean themselves.
    return Literal("zero").enable(["emphasis", "strikethrough", "backticks", "link"])
