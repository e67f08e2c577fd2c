"""The one event loop, on a thread of its own, that runs MCP connections and async functions."""

import asyncio
import threading
from collections.abc import Awaitable, Callable

from chatwin import waiting
from chatwin.errors import never

_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, name="chatwin tools", daemon=True).start()


def wait[Result](work: Awaitable[Result], cancelled: Callable[[], bool] = never) -> Result:
    """Raises Cancelled once `cancelled()` holds. The work is then cancelled, but not waited for."""
    future = asyncio.run_coroutine_threadsafe(_contained(work), _loop)
    try:
        return waiting.result_of(future, cancelled)
    finally:
        future.cancel()


async def _contained[Result](work: Awaitable[Result]) -> Result:
    try:
        return await work
    except (SystemExit, KeyboardInterrupt) as error:  # either would stop the loop for good
        raise RuntimeError(repr(error)) from error
