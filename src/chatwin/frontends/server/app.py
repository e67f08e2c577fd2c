"""The routes."""

import asyncio
import time
from collections.abc import AsyncIterator

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from chatwin import ChatwinError
from chatwin.events import Text, Thinking
from chatwin.frontends.events import Event
from chatwin.frontends.server.completion import Completion, as_event
from chatwin.frontends.server.job import Done, Job, Outcome
from chatwin.frontends.server.refusal import Refusal
from chatwin.frontends.server.request import parse
from chatwin.frontends.server.scheduler import Scheduler

MAX_BODY = 32 * 2**20  # bytes; a client sends its images with every message

_Inbox = asyncio.Queue[Event | Outcome]


def create_app(scheduler: Scheduler) -> Starlette:
    status = scheduler.pool.status
    model = {"id": status.model, "object": "model", "created": int(time.time())}
    models = {"object": "list", "data": [model | {"owned_by": "chatwin"}]}
    routes = [
        Route("/health", JSONResponse({"status": "ok"}), methods=["GET"]),
        Route("/v1/models", JSONResponse(models), methods=["GET"]),
        Route("/v1/chat/completions", _Completions(scheduler), methods=["POST"]),
    ]
    failures = [Refusal, ChatwinError, HTTPException, ClientDisconnect]
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _refuse))


class _Completions:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._status = scheduler, scheduler.pool.status

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body, system = await _body(Request(scope, receive)), self._status.options.system
        request = await asyncio.to_thread(parse, body, system)  # decoding an image takes a while
        inbox: _Inbox = asyncio.Queue()
        loop = asyncio.get_running_loop()
        job = Job(request, lambda item: loop.call_soon_threadsafe(inbox.put_nowait, item))
        self._scheduler.submit(job)
        watching = asyncio.create_task(self._cancel_on_disconnect(job, receive))
        try:
            # The status waits for the first piece, so that a refusal can have its own.
            completion, first = Completion(request, self._status.model), await inbox.get()
            if job.is_cancelled:
                return
            if isinstance(first, Refusal):
                raise first
            if isinstance(first, Done) and not request.stream:
                await JSONResponse(completion.whole(first))(scope, receive, send)
            else:
                events, headers = _events(completion, first, inbox), {"Cache-Control": "no-cache"}
                response = StreamingResponse(events, 200, headers, "text/event-stream")
                await response.stream_response(send)
        finally:
            watching.cancel()

    async def _cancel_on_disconnect(self, job: Job, receive: Receive) -> None:
        await receive()  # the body has been read, so nothing else can come
        job.is_cancelled = True
        self._scheduler.wake()


async def _body(request: Request) -> bytes:
    """Starlette's own limit answers in plain text, which clients do not show."""
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > MAX_BODY:
            raise Refusal(
                413, "body_too_large", f"A request may have {MAX_BODY // 2**20} MiB at most."
            )
    return bytes(data)


async def _events(
    completion: Completion, item: Event | Outcome, inbox: _Inbox
) -> AsyncIterator[str]:
    yield as_event(completion.first_chunk())
    while not isinstance(item, Outcome):
        if isinstance(item, Text | Thinking):
            yield as_event(completion.chunk(item))
        item = await inbox.get()
    chunks = completion.last_chunks(item) if isinstance(item, Done) else [item.body()]
    yield "".join(map(as_event, chunks)) + "data: [DONE]\n\n"


async def _refuse(_: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return error.response()
        case ChatwinError():
            return Refusal.of(error).response()
        case HTTPException():
            message = f"{error.detail}. There are POST /v1/chat/completions and GET /v1/models."
            return Refusal(error.status_code, "unknown_url", message).response()
    return Response(status_code=400)  # the client has gone
