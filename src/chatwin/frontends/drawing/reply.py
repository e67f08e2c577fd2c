"""One reply on a terminal: its reasoning, behind a labelled bar or folded, then its answer."""

from typing import TextIO

from chatwin.frontends.drawing.markdown import MarkdownStream
from chatwin.frontends.drawing.pen import Pen
from chatwin.text import counted, printable

_LABEL, _GUTTER = "italic magenta", ("┃ ", "magenta")


class DrawnReply:
    def __init__(self, stream: TextIO, *, fold_reasoning: bool = False) -> None:
        self._pen = Pen(stream)
        self._reasoning = None if fold_reasoning else MarkdownStream(Pen(stream, _GUTTER), "italic")
        self._answer = MarkdownStream(self._pen)
        self._words_thought = 0

    def resume(self, text: str) -> None:
        self._answer.resume(printable(text))

    def think(self, text: str) -> None:
        if self._reasoning and not self._words_thought:
            self._label("Thinking…")
        self._words_thought += text.count(" ") + (self._words_thought == 0)
        if self._reasoning:
            self._reasoning.feed(printable(text))
        else:
            self._pen.flush(f"Thinking… {counted(self._words_thought, 'word')}", _LABEL)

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
            self._label(f"Thought for {counted(self._words_thought, 'word')}.")
        self._pen.end_line()
        self._words_thought = 0

    def _label(self, text: str) -> None:
        self._pen.verbatim([(text, _LABEL)])
        self._pen.end_line()
        self._pen.flush()
