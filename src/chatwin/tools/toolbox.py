"""The tools of one session, by name. pydantic and the MCP SDK load only for those who use them."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from chatwin import waiting
from chatwin.chat.messages import ToolCall
from chatwin.errors import Cancelled, ChatwinError, UsageError, did_you_mean, never
from chatwin.text import first_words
from chatwin.tools.tool import Json, Tool, ToolError, plain

MAX_RESULT = 1_000_000  # characters


class Toolbox:
    """`mcp` is what `config.read` returns. `cancelled` stops the start of servers, and any call."""

    def __init__(
        self,
        functions: Sequence[Callable[..., Any] | Json] = (),
        mcp: Mapping[str, Json] | None = None,
        cancelled: Callable[[], bool] = never,
    ) -> None:
        self.cancelled = cancelled
        self._close: Callable[[], None] = lambda: None
        tools = [*map(_described, functions), *(self._start(mcp) if mcp else ())]
        try:
            self.tools: Mapping[str, Tool] = _by_name(tools)
        except UsageError:
            self.close()
            raise

    def mistake(self, call: ToolCall) -> str | None:
        """What the model must correct before this call can run."""
        try:
            self._checked(call)
        except ToolError as error:
            return _cleaned(f"Error: {error}")
        return None

    def run(self, call: ToolCall) -> str:
        """The result, or the failure, as text for the model. Only Cancelled is raised."""
        try:
            tool, arguments = self._checked(call)
            if tool.runner is None:
                raise ToolError(f"{tool.name} cannot be run here.")
            waiting.check(self.cancelled)
            text = tool.runner(arguments, self.cancelled)
        except Cancelled:
            raise
        except (ToolError, ChatwinError) as error:
            text = f"Error: {error}"
        except (Exception, SystemExit) as error:
            text = f"Error: {call.name} raised {type(error).__name__}: {error}"
        return _cleaned(text) or "(no output)"

    def close(self) -> None:
        """End the servers, and wait for them."""
        close, self._close = self._close, lambda: None
        close()

    def _checked(self, call: ToolCall) -> tuple[Tool, Json]:
        from chatwin.tools import arguments

        if not (tool := self.tools.get(call.name)):
            name = first_words(call.name, 80)
            problem = f"There is no tool named {name}." if name else "The call is malformed."
            advice = did_you_mean(name, self.tools) or f" The tools are: {', '.join(self.tools)}."
            raise ToolError(problem + advice if self.tools else problem)
        return tool, arguments.parse(tool, call.text)

    def _start(self, mcp: Mapping[str, Json]) -> list[Tool]:
        import asyncio

        from chatwin.tools import background

        # The SDK takes about a second to import, which is too long to ignore Ctrl-C for.
        background.wait(asyncio.to_thread(import_module, "chatwin.tools.servers"), self.cancelled)
        from chatwin.tools import servers

        running = [servers.Server(name, settings) for name, settings in mcp.items()]
        self._close = partial(servers.close, running)
        return servers.start(running, self.cancelled)


def _described(function: Callable[..., Any] | Json) -> Tool:
    if isinstance(function, dict):
        return Tool.from_definition(function)
    from chatwin.tools import functions

    return functions.describe(function)


def _by_name(tools: list[Tool]) -> dict[str, Tool]:
    """A server's tool whose name is not unique becomes SERVER_NAME, so none can pose as another."""
    uses = Counter(tool.name for tool in tools)
    named: dict[str, Tool] = {}
    for tool in tools:
        if tool.server is not None:
            name = f"{tool.server}_{tool.name}" if uses[tool.name] > 1 else tool.name
            tool = replace(tool, name=re.sub(r"[^\w.-]", "_", name))
        if other := named.get(tool.name):
            servers = " and ".join(each.server for each in (other, tool) if each.server)
            advice = f"Rename or disable a server: see {servers}." if servers else "Rename one."
            raise UsageError(f"Two tools are named {tool.name}. {advice}")
        named[tool.name] = tool
    return named


def _cleaned(text: str) -> str:
    kept = plain(text[:MAX_RESULT])
    left_out = len(text) - MAX_RESULT
    return f"{kept}\n[{left_out:,} more characters were cut]" if left_out > 0 else kept
