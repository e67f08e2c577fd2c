"""The one event loop, on a thread of its own, that runs MCP connections and async functions."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Awaitable, Callable

from chatwin.errors import Cancelled, never

_POLL_SECONDS = 0.05

_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, name="chatwin tools", daemon=True).start()


def wait[Result](work: Awaitable[Result], cancelled: Callable[[], bool] = never) -> Result:
    """Raises Cancelled once `cancelled()` holds. The work is then cancelled, but not waited for."""
    future = asyncio.run_coroutine_threadsafe(_contained(work), _loop)
    try:
        while not concurrent.futures.wait([future], _POLL_SECONDS).done:
            if cancelled():
                raise Cancelled
        return future.result()
    finally:
        future.cancel()


async def _contained[Result](work: Awaitable[Result]) -> Result:
    try:
        return await work
    except (SystemExit, KeyboardInterrupt) as error:  # either would stop the loop for good
        raise RuntimeError(repr(error)) from error
