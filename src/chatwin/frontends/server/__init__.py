"""`chatwin serve`: OpenAI's HTTP API over a pool of sessions. docs/serve.md is its manual.

The main thread only parses and sends. One other thread runs the model, for every request.
"""

import logging
import socket
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from chatwin import ChatwinError, UsageError
from chatwin.frontends.server.app import create_app
from chatwin.frontends.server.guard import Guard, is_loopback
from chatwin.frontends.server.scheduler import Scheduler
from chatwin.text import byte_size, counted

_GRACE = 2  # seconds for connections to close at the end

log = logging.getLogger(__name__)


def check_address(host: str, port: int, api_key: str | None) -> None:
    if not 0 <= port < 2**16:
        raise UsageError(f"port must be from 0 to 65,535, not {port}.")
    if not (api_key or is_loopback(host)):
        raise UsageError(f"Other machines could reach {host!r}, so give a key with --api-key KEY.")


def run(
    options: Mapping[str, Any], host: str, port: int, api_key: str | None, cache_mb: int
) -> None:
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    scheduler = Scheduler()
    with _bound(host, port) as listener, ThreadPoolExecutor(1, "chatwin-model") as model_thread:
        try:
            pool = model_thread.submit(scheduler.open, options, cache_mb * 2**20).result()
            address = f"[{host}]" if ":" in host else host
            log.info(
                f"Serving {pool.status.model} at http://{address}:{listener.getsockname()[1]}/v1\n"
                f"Keeping up to {counted(pool.size, 'chat')} ready, each with a window of "
                f"{pool.status.ctx:,} tokens, in {byte_size(pool.size * pool.bytes_each)}."
            )
            app = Guard(create_app(scheduler), api_key, is_local=is_loopback(host))
            server, running = _Server(app, scheduler), model_thread.submit(scheduler.run)
            running.add_done_callback(lambda _: setattr(server, "should_exit", True))
            server.run([listener])
        finally:
            scheduler.stop()
    running.result()


def _bound(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = (error.strerror or "").partition(" (while")[0].lower()
        raise ChatwinError(
            f"Cannot listen on {host}:{port}: {reason}. Choose another with --host or --port."
        ) from error
    # asyncio sets this only on sockets of its own making, and a piece would wait 40 ms without it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


class _Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, scheduler: Scheduler) -> None:
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            log_level="error",
            proxy_headers=False,
            timeout_graceful_shutdown=_GRACE,
        )
        super().__init__(config)
        self._scheduler = scheduler

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._scheduler.stop()  # or uvicorn would wait for the replies to end
        await super().shutdown(sockets)
