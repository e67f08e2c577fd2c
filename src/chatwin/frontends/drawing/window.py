"""The picture of the window that /context draws."""

from itertools import accumulate, islice

from rich.console import Group
from rich.table import Table
from rich.text import Text

from chatwin.events import Context, Share
from chatwin.frontends import notices
from chatwin.text import counted, printable

# Each part has its own glyph, so the bar reads without colour too.
_SYSTEM, _PINNED, _FREE = ("█", "magenta"), ("▚", "green"), ("·", "dim")
_EXCHANGES = (("▓", "cyan"), ("▒", "cyan"))
_MOST_DOCUMENTS = 8


def picture(context: Context, width: int) -> Group:
    used = context.role_tokens + sum(share.tokens for share in context.shares)
    parts = [
        (_SYSTEM, "", "system prompt", context.role_tokens, ""),
        *(
            (_look(share), str(share.number), printable(share.title), share.tokens, _tag(share))
            for share in context.shares
        ),
        (_FREE, "", "free", context.ctx - used, ""),
    ]
    ends = [round(width * n / context.ctx) for n in accumulate(part[3] for part in parts)]
    bar = Text.assemble(
        *(
            (glyph * (end - start), colour)
            for ((glyph, colour), *_), start, end in zip(parts, [0, *ends], ends, strict=False)
        )
    )

    legend = Table.grid(padding=(0, 1), expand=True)
    legend.add_column(no_wrap=True)
    legend.add_column(justify="right", style="dim", no_wrap=True)
    legend.add_column(ratio=1, no_wrap=True, overflow="ellipsis")
    legend.add_column(no_wrap=True)
    legend.add_column(justify="right", no_wrap=True)
    for (glyph, colour), number, title, tokens, tag in parts:
        legend.add_row(Text(glyph, colour), number, Text(title), Text(tag, colour), f"{tokens:,}")

    heading = Text(f"{used:,} of {context.ctx:,} tokens ({used / context.ctx:.0%})", "bold")
    documents = [
        Text(f"Document: {printable(name)} ({counted(size, 'character')})", "dim")
        for name, size in islice(context.documents.items(), _MOST_DOCUMENTS)
    ]
    if (more := len(context.documents) - _MOST_DOCUMENTS) > 0:
        documents.append(Text(f"and {counted(more, 'more document')}", "dim"))
    return Group(heading, bar, legend, *documents, Text(_outlook(context), "dim"))


def _outlook(context: Context) -> str:
    sentences = [notices.window(context.on_full)]
    if context.on_full == "slide" and context.slide == "reread":
        sentences.append("This model must then read the rest again, which takes a moment.")
    if context.left:
        left = counted(context.left, "earlier exchange")
        sentences.append(f"The model no longer sees {left}, which /history still shows.")
    return "\n".join(sentences)


def _look(share: Share) -> tuple[str, str]:
    glyph, colour = _PINNED if share.pinned else _EXCHANGES[share.number % 2]
    return glyph, "red" if share.goes_next else colour


def _tag(share: Share) -> str:
    return "pinned" if share.pinned else "leaves next" if share.goes_next else ""
