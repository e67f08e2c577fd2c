"""One JSON object a line each way, for editors, scripts and benchmarks."""

import json
import sys
from dataclasses import asdict
from typing import Any

from chatwin import ChatwinError, events, files
from chatwin.frontends import notices
from chatwin.frontends.events import Copied, Error, Event, Full, Interrupted, Returned
from chatwin.frontends.plain import follow_lines
from chatwin.frontends.worker import Worker

_SHAPES = '{"user": TEXT}, {"user": TEXT, "assistant": TEXT} or {"command": TEXT}'


def run(worker: Worker) -> int:
    echoed: dict[str, Any] = {}  # the id of the line in hand, if it has one

    def submit(_: int, line: bytes) -> None:
        echoed.clear()
        request = parse(line)
        echoed.update({"id": request.pop("id")} if "id" in request else {})
        _submit(worker, request)

    def show(event: Event) -> None:
        if fields := _fields(event):
            sys.stdout.write(json.dumps(fields | echoed) + "\n")
            sys.stdout.flush()

    return follow_lines(worker, submit, show, stops_on_ctrl_c=False).exit_status or 0


def parse(line: bytes) -> dict[str, Any]:
    try:
        request = json.loads(files.decode(line, "The line", utf8_only=True).text)
    except (ValueError, RecursionError) as error:
        raise ChatwinError(f"The line is not JSON: {error}. Send {_SHAPES}.") from error
    if not isinstance(request, dict):
        raise ChatwinError(f"The line is not a request. Send {_SHAPES}.")
    return request


def _submit(worker: Worker, request: dict[str, Any]) -> None:
    match request:
        case {"user": str(text), "assistant": str(reply), **rest} if not rest:
            worker.submit(lambda session: session.add(text, reply))
        case {"user": str(text), **rest} if not rest:
            worker.send(text)
        case {"command": str(line), **rest} if not rest:
            worker.command(line)
        case _:
            raise ChatwinError(f"The line is not a request. Send {_SHAPES}.")


def _fields(event: Event) -> dict[str, Any] | None:
    match event:
        case events.Status():
            fields = {name: value for name, value in vars(event).items() if name != "options"}
            return {"event": "ready", **fields, "on_full": event.options.on_full}
        case events.Dropped():
            return {"event": event.policy, **asdict(event)}
        case events.Recalled():
            return {"event": "recall", **asdict(event)}
        case events.ToolCall() | events.ToolResult():
            kind = "tool_call" if isinstance(event, events.ToolCall) else "tool_result"
            return {"event": kind, **asdict(event)}
        case Copied() | events.Info():
            return {"event": "info", "text": event.text}
        case Interrupted():
            return {"event": "info", "text": notices.wording(event)}
        case Returned():
            text = notices.wording(event) or "This message has not been answered."
            return {"event": "info", "text": text, "message": event.message.content}
    named_alike = events.Text, events.Thinking, events.Reply, events.Context
    if isinstance(event, (*named_alike, events.Whole, Full, Error)):
        return {"event": type(event).__name__.lower(), **asdict(event)}
    return None
