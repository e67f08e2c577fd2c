"""Shows events to a person: Markdown on a terminal, and the bare reply anywhere else."""

import os
import sys
import threading
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, Self, TextIO

from chatwin import events
from chatwin.advice import Place, worded
from chatwin.frontends import notices
from chatwin.frontends.events import Asked, Copied, Error, Event, Reopened, Table, Transcript
from chatwin.frontends.signals import on_ctrl_c
from chatwin.text import printable

if TYPE_CHECKING:  # rich is slow to import, and a script's call may never need it
    from chatwin.frontends.drawing.screen import Screen


_EXCHANGES_REPLAYED = 2


class ReplyWriter(Protocol):
    def resume(self, text: str) -> None: ...
    def think(self, text: str) -> None: ...
    def write(self, text: str) -> None: ...
    def finish(self) -> None: ...


class _RawReply:
    def resume(self, text: str) -> None:
        """Pipes get only what is new."""

    def think(self, text: str) -> None:
        """Pipes get the answer alone."""

    def write(self, text: str) -> None:
        sys.stdout.write(printable(text))
        sys.stdout.flush()

    def finish(self) -> None:
        self.write("\n")


def can_draw(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


class Display:
    def __init__(self, place: Place, *, interactive: bool = False) -> None:
        self._place = place
        self._status: events.Status | None = None
        self._interactive = interactive
        self._stream = sys.stdout if interactive and sys.stdout.isatty() else sys.stderr
        self._reply: ReplyWriter | None = None
        self._held: list[Event] = []

    @cached_property
    def screen(self) -> Screen:
        from chatwin.frontends.drawing.screen import Screen

        return Screen(self._stream)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_reply()

    def notice(self, text: str) -> None:
        if can_draw(self._stream):
            self.screen.notice(text)
        else:
            print(printable(text), file=self._stream)

    def show(self, event: Event) -> None:
        match event:
            case events.Text():
                self._begin_reply().write(event.text)
            case events.Thinking():
                self._begin_reply().think(event.text)
            case events.Continued():
                self._begin_reply().resume(event.text)
            case events.Status():
                self._status = event
                self._clear_progress()
            case events.Progress():
                if can_draw(self._stream) and not self._reply:
                    self.screen.progress(event)
            case events.Reply():
                self._show_reply(event)
            case events.Dropped() | events.Info() if self._reply:
                self._hold(event)
            case _:
                self._end_reply()
                self._tell(event)

    def _show_reply(self, reply: events.Reply) -> None:
        if reply.stop == "end" or reply.reply_tokens:
            self._begin_reply()  # an empty reply is still a line
        self._end_reply()
        if not (reply.stop == "full" and self._status and self._status.options.on_full == "exit"):
            self._tell(reply)
        if self._status and self._status.options.verbose:
            self.notice(notices.figures(reply))

    def _hold(self, event: Event) -> None:
        """A notice waits for the reply to end, and a long reply's many cuts make one line."""
        match self._held[-1:], event:
            case [events.Dropped(exchanges=0) as last], events.Dropped(exchanges=0, tokens=more):
                self._held[-1] = replace(last, tokens=last.tokens + more)
            case _:
                self._held.append(event)

    def _tell(self, event: Event) -> None:
        match event:
            case Error():
                self.screen.error(event.message)
            case Table() if can_draw(self._stream):
                self.screen.table(event.rows)
            case Transcript() if can_draw(self._stream):
                self._draw_until_ctrl_c(event)
            case events.Info() if can_draw(self._stream):
                self.screen.say(event.text)
            case events.Info():
                self.notice(event.text)
            case events.Context():
                self.screen.window(event)
            case Asked():
                from chatwin.frontends.terminal import approval

                event.answer(approval.ask(self._stream))
            case Copied():
                self.screen.copy(event.text)
            case Reopened() if not self._interactive:
                pass
            case Reopened():
                self.notice(notices.wording(event) or "")
                self._replay(event)
            case events.Reply() if text := notices.wording(event):
                can_go_on = event.stop in ("max_tokens", "max_steps", "repetition")
                hint = " /continue carries on." if can_go_on and self._place == "chat" else ""
                self.notice(worded(text, self._place) + hint)
            case _ if text := notices.wording(event):
                self.notice(worded(text, self._place))

    def _draw_until_ctrl_c(self, transcript: Transcript) -> None:
        stopped = threading.Event()
        with on_ctrl_c(stopped.set):
            self.screen.transcript(transcript.entries, stopped.is_set)

    def _replay(self, reopened: Reopened) -> None:
        for exchange in reopened.exchanges[-_EXCHANGES_REPLAYED:]:
            self.screen.say(f"\n> {exchange.question.gist(400)}", "bold")
            self.screen.markdown(exchange.reply.text)
        self.screen.say("")

    def _begin_reply(self) -> ReplyWriter:
        if not self._reply:
            self._clear_progress()
            self._reply = _RawReply()
            if can_draw(sys.stdout):
                from chatwin.frontends.drawing.reply import DrawnReply

                folded = self._status is not None and self._status.options.think == "hide"
                self._reply = DrawnReply(sys.stdout, fold_reasoning=folded)
        return self._reply

    def _end_reply(self) -> None:
        reply, self._reply = self._reply, None
        if reply:
            reply.finish()
        while self._held:
            self._tell(self._held.pop(0))

    def _clear_progress(self) -> None:
        if "screen" in vars(self):
            self.screen.clear_progress()
