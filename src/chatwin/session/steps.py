"""Runs the tool calls of one step, if they are right and allowed."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chatwin import events
from chatwin.advice import Advice
from chatwin.chat.messages import Document, Exchange, Message, ToolCall, ToolResult
from chatwin.session import sources
from chatwin.tools import config
from chatwin.tools.toolbox import Toolbox
from chatwin.window import admission
from chatwin.window.manager import WindowManager

type Approve = Callable[[str, dict[str, Any]], bool]

_REFUSED = "The user did not allow this call. Do not try it again."
_IN_PARTS = "The result is long, so only parts of it follow."
_SHORT_RESULT = 16  # tokens; saying that a result is long takes as many


@dataclass(frozen=True)
class Runner:
    toolbox: Toolbox
    approve: Approve | None
    restart: Callable[[str | None], Runner]  # with the servers of another file

    @classmethod
    def start(
        cls,
        tools: Sequence[Any],
        mcp: str | None,
        approve: Approve | None,
        cancelled: Callable[[], bool],
    ) -> Runner:
        toolbox = Toolbox(tools, config.read(Path(mcp)) if mcp else None, cancelled)
        return cls(toolbox, approve, lambda other: cls.start(tools, other, approve, cancelled))

    @contextmanager
    def changing(self, changes: Mapping[str, Any]) -> Iterator[Runner]:
        """The runner for the new options. The old servers stop only if the block succeeds."""
        if "mcp" not in changes:
            yield self
            return
        unneeded = new = self.restart(changes["mcp"])
        try:
            yield new
            unneeded = self
        finally:
            unneeded.toolbox.close()

    @property
    def definitions(self) -> tuple[str, ...]:
        return tuple(tool.definition for tool in self.toolbox.tools.values())

    def is_for_caller(self, calls: tuple[ToolCall, ...]) -> bool:
        """Calls to tools that are only definitions go back to the caller."""
        return not any(tool.is_runnable for tool in self.toolbox.tools.values()) or any(
            (tool := self.toolbox.tools.get(call.name)) and not tool.is_runnable for call in calls
        )

    def run(self, window: WindowManager, call: ToolCall) -> str:
        if mistake := self.toolbox.mistake(call):
            return mistake
        # The caller's own functions need no permission. A server's tools do.
        if self.toolbox.tools[call.name].server and call.name not in window.chat.options.allow:
            if not self.approve:
                advice = Advice("{allow} lets it run.", allow=call.name)
                window.notify(events.Info(f"{call.name} was not run. " + advice))
            if not (self.approve and self.approve(call.name, json.loads(call.text))):
                return _REFUSED
        return self.toolbox.run(call)


def result_message(
    window: WindowManager, index: sources.LazyIndex, asked: Exchange, call: ToolCall, text: str
) -> Message:
    """A result that would crowd the window becomes a document, and its best passages are shown."""
    room = _room_for_result(window, asked, call)
    if admission.estimate(window.slot, text) <= room:
        return Message("tool", (ToolResult(call.id, call.name, text),))
    document = _document(call, text)
    passages = sources.consult(window, index, Message.user(asked.question.text, document), room)
    window.notify(events.Recalled.of(passages))
    return _in_parts(call, document).adding(*passages)


def _room_for_result(window: WindowManager, asked: Exchange, call: ToolCall) -> int:
    """Older steps can leave the window. This one cannot, so its results share what it leaves."""
    calling = next(
        message
        for message in reversed(asked.messages)
        if any(made.id == call.id for made in message.all(ToolCall))
    )
    bare = [_in_parts(made, _document(made, "")) for made in calling.all(ToolCall)]
    step = Exchange((asked.question, calling, *bare))
    return max(_SHORT_RESULT, sources.spare_room(window, step) // max(2, len(bare)))


def _document(call: ToolCall, text: str) -> Document:
    return Document(f"result of {call.name}", text)


def _in_parts(call: ToolCall, document: Document) -> Message:
    return Message("tool", (document, ToolResult(call.id, call.name, _IN_PARTS)))
