"""MCP servers, through the official SDK.

The SDK's connections must be opened and closed by the same task, so each has a task that holds
it open on the background loop. Before each call the server is asked for its tools, and one that
does not answer is started again. That covers a server that has died, one that is stuck in an
earlier call, and an HTTP session that has expired, and it never sends a call twice.
"""

import asyncio
import json
import logging
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TextIO, cast

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from chatwin.errors import ChatwinError
from chatwin.tools import background
from chatwin.tools.tool import Json, Tool, ToolError, plain

START_SECONDS = 60  # npx and uvx may have to download the server first
CALL_SECONDS = 120
CHECK_SECONDS = 5
_STDERR_BYTES = 1000
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}

# Without a handler, logging prints the SDK's warnings and tracebacks in the terminal.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Server:
    def __init__(self, name: str, settings: Json) -> None:
        self._name, self._settings = name, settings
        self._stderr = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._client: Client | None = None
        self._scope: anyio.CancelScope | None = None
        self._holder: asyncio.Task[None] | None = None

    async def start(self) -> list[Tool]:
        await self._stop()
        started: asyncio.Future[list[Tool]] = asyncio.get_running_loop().create_future()
        self._scope = anyio.CancelScope()
        self._holder = asyncio.create_task(self._hold(self._scope, started))
        try:
            return await asyncio.wait_for(started, START_SECONDS)
        except Exception as error:
            failure = self._explain(error, START_SECONDS)
            raise ChatwinError(f"The MCP server {self._name} did not start: {failure}") from error
        finally:
            if started.cancelled():
                self._scope.cancel()

    async def close(self) -> None:
        await self._stop()
        self._stderr.close()

    async def _stop(self) -> None:
        if self._scope and self._holder:
            self._client = None
            self._scope.cancel()  # Task.cancel would cut the SDK's shielded shutdown short
            await asyncio.shield(self._holder)

    async def _hold(self, scope: anyio.CancelScope, started: asyncio.Future[list[Tool]]) -> None:
        try:
            with scope:
                async with self._connect() as client:
                    tools = await self._list(client)
                    self._client = client
                    started.set_result(tools)
                    await anyio.sleep_forever()
        except Exception as error:
            if not started.done():
                started.set_exception(error)
        finally:
            self._client = None

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client]:
        settings = self._settings
        async with AsyncExitStack() as stack:
            if "command" in settings:
                transport = stdio_client(_process(settings), cast(TextIO, self._stderr))
            elif settings.get("type") == "sse":
                transport = sse_client(settings["url"], httpx_client_factory=self._http)
            else:
                http = await stack.enter_async_context(self._http())
                transport = streamable_http_client(
                    settings["url"], http_client=http, keep_open_on_network_error=True
                )
            # A result is only ever text here, so one that misses its output schema still serves.
            client = Client(transport, cache=None, validate_tool_results=False)
            yield await stack.enter_async_context(client)

    def _http(self, *_: object, **__: object) -> httpx2.AsyncClient:
        """Without timeouts, since a start and a call have their own."""

        async def note_refusal(response: httpx2.Response) -> None:  # the SDK drops the status
            if response.status_code in (401, 403) or response.is_server_error:
                self._stderr.write(
                    f"HTTP {response.status_code} {response.reason_phrase}\n".encode()
                )

        return httpx2.AsyncClient(
            headers=self._settings.get("headers"),
            timeout=None,
            event_hooks={"response": [note_refusal]},
            # A proxy cannot reach this machine's loopback, and must not see the headers.
            trust_env=httpx2.URL(self._settings["url"]).host not in _LOOPBACK,
        )

    async def _list(self, client: Client) -> list[Tool]:
        if client.server_capabilities.tools is None:
            return []
        pages = [await client.list_tools()]
        while cursor := pages[-1].next_cursor:
            pages.append(await client.list_tools(cursor=cursor))
        return [
            Tool(
                tool.name,
                plain(tool.description or "").strip(),
                tool.input_schema,
                partial(self._run, tool.name),
                self._name,
            )
            for page in pages
            for tool in page.tools
            if tool.name not in self._settings.get("disabledTools", ())
        ]

    def _run(self, name: str, arguments: Json, cancelled: Callable[[], bool]) -> str:
        result = background.wait(self._call(name, arguments), cancelled)
        text = "\n".join(map(_as_text, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(text or f"{name} failed.")
        return text

    async def _call(self, name: str, arguments: Json) -> types.CallToolResult:
        if self._stderr.closed:
            raise ToolError(f"The MCP server {self._name} has been closed.")
        # Only the end of stderr is ever read, so a talkative server need not fill the disk.
        self._stderr.truncate(self._stderr.seek(0))
        if not await self._answers():
            await self.start()
        assert self._client
        seconds = self._settings.get("timeout", CALL_SECONDS)
        try:
            return await asyncio.wait_for(self._client.call_tool(name, arguments), seconds)
        except (TimeoutError, ConnectionClosedError) as error:
            failure = self._explain(error, seconds)
            raise ToolError(f"The MCP server {self._name} failed: {failure}") from error
        except MCPError as error:
            raise ToolError(error.message) from error

    async def _answers(self) -> bool:
        if self._client is None:
            return False
        try:
            await asyncio.wait_for(self._client.list_tools(), CHECK_SECONDS)
        except Exception:
            return False
        return True

    def _explain(self, error: BaseException, seconds: float) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ConnectionClosedError):
            error = error.__cause__ or error
        is_late = isinstance(error, TimeoutError)
        cause = f"no answer in {seconds:g} s" if is_late else str(error) or type(error).__name__
        self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - _STDERR_BYTES))
        stderr = self._stderr.read().decode(errors="replace")
        lines = (line for line, _ in groupby(plain(stderr).splitlines()))  # a retry repeats them
        return "\n".join([f"{plain(cause).rstrip('.')}.", *lines]).strip()


def start(servers: Sequence[Server], cancelled: Callable[[], bool]) -> list[Tool]:
    """Start them all at once. If one fails, all are ended in the background."""

    async def start_all() -> list[Tool]:
        starts = [asyncio.create_task(server.start()) for server in servers]
        try:
            return [tool for tools in await asyncio.gather(*starts) for tool in tools]
        except BaseException:
            for task in starts:
                task.cancel()
            asyncio.gather(*(server.close() for server in servers))
            raise

    return background.wait(start_all(), cancelled)


def close(servers: Sequence[Server]) -> None:
    async def close_all() -> None:
        await asyncio.gather(*(server.close() for server in servers))

    background.wait(close_all())


def _process(settings: Json) -> StdioServerParameters:
    command = [settings["command"], *settings.get("args", ())]
    if sys.platform != "win32":
        supervisor = Path(__file__).with_name("supervisor.py")
        command = [sys.executable, "-I", "-S", str(supervisor), str(os.getpid()), *command]
    return StdioServerParameters(
        command=command[0], args=command[1:], env=settings.get("env"), cwd=settings.get("cwd")
    )


def _as_text(content: types.ContentBlock) -> str:
    match content:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink(uri=uri):
            return f"[link to {uri}]"
        case types.EmbeddedResource(resource=resource):
            return f"[binary file {resource.uri}, not shown]"
    return f"[{content.type} ({content.mime_type}), not shown]"
