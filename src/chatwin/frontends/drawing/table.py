"""Markdown tables, which can be laid out only once their last row is known."""

import io
import re

from chatwin.frontends.drawing import inline
from chatwin.frontends.drawing.pen import Run

_CELL = re.compile(r"((?:\\\||`[^`]*`|[^|])*)\|")
_RULE = re.compile(r":?-+:?")
_NARROWEST_COLUMN = 7


def lay_out(lines: list[str], width: int) -> list[list[Run]] | None:
    """The rows to print. None if this is no table, or could not fit without losing text."""
    rows = [_cells(line) for line in lines]
    count = max(map(len, rows))
    if len(rows) < 2 or not all(map(_RULE.fullmatch, rows[1] or [""])):
        return None
    is_ragged = any(len(row) != count for row in rows)  # some bars are text, as in P(a|b)
    if is_ragged or count * _NARROWEST_COLUMN > width:
        return None

    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    head, rules, *body = rows
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
    for title, rule in zip(head, rules, strict=True):
        is_right = rule.endswith(":") and not rule.startswith(":")
        heading = Text.assemble(*inline.render(title)[0])
        table.add_column(heading, overflow="fold", justify="right" if is_right else "left")
    for row in body:
        table.add_row(*(Text.assemble(*inline.render(cell)[0]) for cell in row))
    console = Console(file=io.StringIO(), width=width)
    return [
        [(part.text, str(part.style) if part.style else "") for part in line]
        for line in console.render_lines(table, pad=False)
    ]


def _cells(line: str) -> list[str]:
    inner = line.strip().removeprefix("|")
    closed = inner if inner.endswith("|") and not inner.endswith("\\|") else inner + "|"
    return [cell.strip() for cell in _CELL.findall(closed)]
