"""Draws Markdown as it streams in, holding back only what later text could still change.

Line breaks are kept, so a line's first characters settle what it is. Prose then goes out a word
at a time, code a line at a time, and a table at its end. Every decision is made character by
character, so how the stream was split makes no difference.
"""

import io
import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from chatwin.frontends.drawing import inline, table
from chatwin.frontends.drawing.pen import IDEOGRAPH, Pen, Run

if TYPE_CHECKING:
    from chatwin.frontends.drawing.code import Highlighter

_UNDECIDED = re.compile(r"[\s>#*+\-_\d.)]{0,120}|\s*(``?|~~?|\$|\\)")
_WHOLE_LINE = re.compile(r"\s*(```|~~~|\||\$\$|\\\[)")
_FENCE = re.compile(r"(\s*)(`{3,}|~{3,})\s*([^`]*)")
_RULE = re.compile(r"\s*([-*_])(\s*\1){2,}\s*")
_LEAD = re.compile(r"(\s*)((?:> )*)(?:(\s*)([-*+]|\d{1,9}[.)]) +|(#{1,6}) +)?")
_MATHS_CLOSERS = {"$$": "$$", "\\[": "\\]"}
_BULLETS = {"-": "•", "*": "•"}  # a "+" stays, since it may be a sum that goes on
_LONGEST_HELD = 240  # characters; markup that is still open after these is only text


class _Line(Enum):
    UNDECIDED = auto()
    PROSE = auto()
    WHOLE = auto()  # nothing is drawn until it ends


@dataclass(frozen=True)
class _Fence:
    indent: int
    marks: str
    highlighter: Highlighter


class MarkdownStream:
    def __init__(self, pen: Pen, style: str = "") -> None:
        self._pen, self._base = pen, style
        self._style = style
        self._line, self._held = _Line.UNDECIDED, ""
        self._fence: _Fence | None = None
        self._maths_closer = ""  # set inside display maths, where "- x" is no list item
        self._table: list[str] = []
        self._in_list = self._has_drawn = self._owes_blank = self._is_open = False

    def resume(self, text: str) -> None:
        """Go on from `text`, inside any block that it leaves open. Its last line is drawn again."""
        finished, _, last = text.rpartition("\n")
        pen, self._pen = self._pen, Pen(io.StringIO())
        self.feed(f"{finished}\n")
        self._pen, self._has_drawn, self._owes_blank = pen, False, False
        self.feed(last)

    def feed(self, text: str) -> None:
        for character in text:
            self._take(character)
        self._pen.flush(self._held, self._base)

    def finish(self) -> None:
        if self._held or self._line is _Line.PROSE:
            self._end_line()
        self._draw_table()
        self._pen.flush()

    def _take(self, character: str) -> None:
        if character == "\n":
            self._end_line()
        elif self._line is _Line.PROSE:
            self._take_prose(character)
        else:
            self._held += character
            if self._line is _Line.UNDECIDED and not _UNDECIDED.fullmatch(self._held):
                if _WHOLE_LINE.match(self._held) or self._is_indented_code(self._held):
                    self._line = _Line.WHOLE
                else:
                    self._draw_table()
                    self._begin_prose(self._held)

    def _end_line(self) -> None:
        if self._line is _Line.PROSE:
            self._end_prose()
        else:
            line, self._held = self._held, ""
            self._whole_line(line)
        self._line = _Line.WHOLE if self._fence or self._maths_closer else _Line.UNDECIDED

    def _whole_line(self, line: str) -> None:
        if self._fence:
            self._fenced_line(self._fence, line)
            return
        if line.strip() and (self._maths_closer or line.lstrip()[:2] in _MATHS_CLOSERS):
            self._maths_line(line)
            return
        self._maths_closer = ""  # as in TeX, maths cannot span a blank line
        if line.lstrip().startswith("|"):
            self._table.append(line)
            return
        self._draw_table()
        if not line.strip():
            self._owes_blank = self._has_drawn
        elif opening := _FENCE.fullmatch(line):
            from chatwin.frontends.drawing.code import Highlighter

            indent, marks, label = opening.groups()
            self._fence = _Fence(len(indent), marks, Highlighter(label.partition(" ")[0]))
            self._draw([(f"─── {label}".rstrip(), "dim")])
        elif self._is_indented_code(line):
            self._draw([(line, self._base)])
        elif _RULE.fullmatch(line):
            self._draw([("─" * min(self._pen.room, 40), "dim")])
        else:
            self._begin_prose(line)
            self._end_prose()

    def _is_indented_code(self, line: str) -> bool:
        is_item = bool((lead := _LEAD.match(line)) and lead[4])
        return line.startswith(("    ", "\t")) and not (self._in_list or is_item)

    def _fenced_line(self, fence: _Fence, line: str) -> None:
        indent = len(line) - len(line.lstrip(" "))
        marks = line.strip()
        if marks.startswith(fence.marks) and len(set(marks)) == 1 and indent < fence.indent + 4:
            self._fence = None
            self._draw([("───", "dim")])
            return
        # At the left edge and unpadded, so that a selection pastes as it was written.
        code = line[min(indent, fence.indent) :]
        self._draw([(code, self._base)] if self._base else fence.highlighter.line(code))

    def _maths_line(self, line: str) -> None:
        self._draw_table()
        self._draw([(line, self._base)])
        closer, rest = self._maths_closer, line.lstrip()
        if not closer:
            closer, rest = _MATHS_CLOSERS[rest[:2]], rest[2:]
        self._maths_closer = "" if closer in rest else closer

    def _draw_table(self) -> None:
        lines, self._table, held = self._table, [], self._held
        if lines and (rows := table.lay_out(lines, self._pen.room)):
            for row in rows:
                self._draw(row)
            return
        for line in lines:
            self._begin_prose(line)
            self._end_prose()
        self._held = held

    def _draw(self, runs: list[Run]) -> None:
        self._begin(runs)
        self._pen.end_line()

    def _begin(self, marker: list[Run], margin: Run = ("", "")) -> None:
        if self._owes_blank:
            self._pen.end_line()
        self._has_drawn, self._owes_blank = True, False
        self._pen.begin_line(marker, margin)

    def _begin_prose(self, line: str) -> None:
        lead = _LEAD.match(line)
        assert lead
        indent, quotes, item_indent, item, heading = lead.groups("")
        self._in_list = bool(item) or (self._in_list and bool(indent))
        edge = (indent.expandtabs(4) + "│ " * quotes.count(">"))[: self._pen.width // 2]
        bullet = item and f"{item_indent}{_BULLETS.get(item, item)} "
        edge_style = "dim" if quotes else ""
        self._begin(
            [(edge, edge_style), (bullet, self._base)], (edge + " " * len(bullet), edge_style)
        )
        emphasis = "bold underline" if heading == "#" else "bold" if heading else ""
        self._style = f"{self._base} {emphasis}".strip()
        self._line, self._held = _Line.PROSE, ""
        for character in line[lead.end() :]:
            self._take_prose(character)

    def _take_prose(self, character: str) -> None:
        is_long = len(self._held) >= _LONGEST_HELD
        ends_word = character.isspace() or (
            IDEOGRAPH.match(character) and self._held[-1:] not in inline.MARKUP
        )
        if len(self._held) >= 4 * _LONGEST_HELD or (ends_word and (is_long or not self._is_open)):
            self._settle(force=is_long)
        self._is_open &= character not in inline.MARKUP  # it may close what was open
        self._held += character

    def _end_prose(self) -> None:
        self._settle(force=True)
        self._pen.end_line()

    def _settle(self, *, force: bool) -> None:
        runs, is_open = inline.render(self._held, self._style)
        self._is_open = is_open and not force
        if not self._is_open:
            self._pen.words(runs)
            self._held = ""
