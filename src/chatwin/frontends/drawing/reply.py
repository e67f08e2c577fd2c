"""One reply on a terminal: its reasoning dimmed or folded, then its answer."""

from typing import TextIO

from chatwin.frontends.drawing.markdown import MarkdownStream
from chatwin.frontends.drawing.pen import Pen
from chatwin.text import counted, printable


class DrawnReply:
    def __init__(self, stream: TextIO, *, fold_reasoning: bool = False) -> None:
        self._pen = Pen(stream)
        self._reasoning = None if fold_reasoning else MarkdownStream(self._pen, "dim")
        self._answer = MarkdownStream(self._pen)
        self._words_thought = 0

    def resume(self, text: str) -> None:
        self._answer.resume(printable(text))

    def think(self, text: str) -> None:
        self._words_thought += text.count(" ") + (self._words_thought == 0)
        if self._reasoning:
            self._reasoning.feed(printable(text))
        else:
            self._pen.flush(f"Thinking… {self._words_thought:,}", "dim")

    def write(self, text: str) -> None:
        self._end_reasoning()
        self._answer.feed(printable(text))

    def finish(self) -> None:
        self._end_reasoning()
        self._answer.finish()

    def _end_reasoning(self) -> None:
        if not self._words_thought:
            return
        if self._reasoning:
            self._reasoning.finish()
        else:
            self._pen.verbatim([(f"Thought for {counted(self._words_thought, 'word')}.", "dim")])
            self._pen.end_line()
        self._pen.end_line()
        self._words_thought = 0
