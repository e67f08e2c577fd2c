"""Shows events to a person: Markdown on a terminal, and the bare reply anywhere else."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, TextIO

from chatwin import events
from chatwin.chat.attachments import gist
from chatwin.conversation.worker import Worker
from chatwin.frontends import notices
from chatwin.frontends.signals import on_ctrl_c
from chatwin.text import printable

if TYPE_CHECKING:  # rich is slow to import, and a script's call may never need it
    from chatwin.frontends.drawing.screen import Screen


@dataclass
class Outcome:
    exit_status: int | None = None
    failed: bool = False
    interrupted: bool = False


class ReplyWriter(Protocol):
    def take_up(self, text: str) -> None: ...
    def think(self, text: str) -> None: ...
    def write(self, text: str) -> None: ...
    def finish(self) -> None: ...


class _RawReply:
    def take_up(self, text: str) -> None:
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
    def __init__(self, *, interactive: bool = False) -> None:
        self.ready: events.Ready | None = None
        self._interactive = interactive
        self._stream = sys.stdout if interactive and sys.stdout.isatty() else sys.stderr
        self._reply: ReplyWriter | None = None
        self._held: list[events.Event] = []

    @cached_property
    def screen(self) -> "Screen":
        from chatwin.frontends.drawing.screen import Screen

        return Screen(self._stream)

    def follow(self, worker: Worker, show: Callable[[events.Event], None] | None = None) -> Outcome:
        """Show what happens until every request is done. Ctrl-C stops a reply."""
        outcome = Outcome()
        try:
            with on_ctrl_c(worker.interrupt):
                for event in worker.events():
                    (show or self.show)(event)
                    match event:
                        case events.Ended():
                            outcome.exit_status = event.status
                        case events.Error():
                            outcome.failed = True
                        case events.Reply(stop="interrupted"):
                            outcome.interrupted = True
        finally:
            self._end_reply()
        return outcome

    def show(self, event: events.Event) -> None:
        match event:
            case events.Text():
                self._begin_reply().write(event.text)
            case events.Thinking():
                self._begin_reply().think(event.text)
            case events.TakenUp():
                self._begin_reply().take_up(event.text)
            case events.Ready():
                self.ready = event
                self._clear_progress()
            case events.Progress():
                if can_draw(self._stream) and not self._reply:
                    self.screen.progress(event.done, event.total)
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
        if not (reply.stop == "full" and self.ready and self.ready.options.on_full == "exit"):
            self._tell(reply)
        if self.ready and self.ready.options.verbose:
            self.screen.notice(reply.figures)

    def _hold(self, event: events.Event) -> None:
        """A notice waits for the reply to end, and a long reply's many cuts make one line."""
        match self._held[-1:], event:
            case [events.Dropped(exchanges=0) as last], events.Dropped(exchanges=0, tokens=more):
                self._held[-1] = replace(last, tokens=last.tokens + more)
            case _:
                self._held.append(event)

    def _tell(self, event: events.Event) -> None:
        match event:
            case events.Error():
                self.screen.error(event.message)
            case events.Info():
                self.screen.say(event.text)
            case events.Context():
                self.screen.window(event)
            case events.Copied():
                self.screen.copy(event.text)
            case events.Reopened() if not self._interactive:
                pass
            case events.Reopened():
                self.screen.notice(notices.wording(event) or "")
                self._replay(event)
            case events.Reply(stop="max_tokens") if self._interactive:
                self.screen.notice(f"{notices.wording(event)} /continue carries on.")
            case _ if text := notices.wording(event):
                self.screen.notice(text)

    def _replay(self, reopened: events.Reopened) -> None:
        for exchange in reopened.latest:
            self.screen.say(f"\n> {gist(exchange.user, 400)}", "bold")
            self.screen.markdown(exchange.reply)
        self.screen.say("")

    def _begin_reply(self) -> ReplyWriter:
        if not self._reply:
            self._clear_progress()
            self._reply = _RawReply()
            if can_draw(sys.stdout):
                from chatwin.frontends.drawing.reply import DrawnReply

                folded = self.ready is not None and self.ready.options.think == "hide"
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
