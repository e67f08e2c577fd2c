"""One JSON object a line each way, for editors, scripts and benchmarks."""

import json
import sys
from dataclasses import asdict
from typing import Any

from chatwin import events, files
from chatwin.conversation.worker import Worker
from chatwin.errors import ChatwinError
from chatwin.frontends import notices
from chatwin.frontends.signals import on_ctrl_c

_SHAPES = '{"user": TEXT}, {"user": TEXT, "assistant": TEXT} or {"command": TEXT}'


def run(worker: Worker) -> int:
    lines = (line for line in files.read_lines(sys.stdin.buffer) if line.strip())
    while (status := relay(worker)) is None and (line := next(lines, None)):
        try:
            _submit(worker, parse(line))
        except ChatwinError as error:
            worker.refuse(error)
    return status or 0


def relay(worker: Worker) -> int | None:
    """Write the events of what was asked. Gives the exit status if the chat has ended."""
    with on_ctrl_c(worker.interrupt):
        for event in worker.events():
            if isinstance(event, events.Ended):
                return event.status
            if fields := _fields(event):
                sys.stdout.write(json.dumps(fields) + "\n")
                sys.stdout.flush()
    return None


def parse(line: bytes) -> dict[str, str]:
    try:
        request = json.loads(files.decode(line, "The line", utf8_only=True).text)
    except (ValueError, RecursionError) as error:
        raise ChatwinError(f"The line is not JSON: {error}. Send {_SHAPES}.") from error
    if (
        not isinstance(request, dict)
        or set(request) not in ({"user"}, {"user", "assistant"}, {"command"})
        or not all(isinstance(value, str) for value in request.values())
    ):
        raise ChatwinError(f"The line is not a request. Send {_SHAPES}.")
    return {key: files.require_unicode(value) for key, value in request.items()}


def _submit(worker: Worker, request: dict[str, str]) -> None:
    match request:
        case {"user": user, "assistant": reply}:
            worker.submit(lambda conversation: conversation.add(user, reply))
        case {"user": user}:
            worker.send(user)
        case {"command": line}:
            worker.command(line)


def _fields(event: events.Event) -> dict[str, Any] | None:
    match event:
        case events.Text() | events.Thinking() | events.Info() | events.Copied():
            kind = "info" if isinstance(event, events.Copied) else type(event).__name__.lower()
            return {"event": kind, "text": event.text}
        case events.Ready():
            fields = {name: value for name, value in vars(event).items() if name != "options"}
            return {"event": "ready", **fields, "on_full": event.options.on_full}
        case events.Dropped():
            return {"event": event.policy, **asdict(event)}
        case events.Recalled():
            return {"event": "recall", "texts": event.texts}
        case events.Reply() | events.Full() | events.Context() | events.Error():
            return {"event": type(event).__name__.lower(), **asdict(event)}
        case events.Returned():
            text = notices.wording(event) or "This message has not been answered."
            return {"event": "info", "text": text, "message": event.text}
    return None
