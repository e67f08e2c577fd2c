"""The ways to use chatwin. Each has a method for every feature that it offers, and for no other.

A method that fails raises, so that no refusal is timed as if it were the work. Those that
hold no chat open have `select` in place of `resume`, to say which the next calls are about.
"""

import base64
import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import chatwin
from chatwin.chat import transcript
from chatwin.chat.chat import Chat
from dev.bench import ours, tool_server
from dev.bench.contest import Rules
from dev.bench.peers import _Server
from dev.harness import CHATWIN, environment
from dev.harness.server import Served

_JSON_TOKENS = 1000


def _flags(rules: Rules, mmproj: Path | None) -> list[str]:
    """A model either has a projector, or calls the tool."""
    if mmproj:
        return ["--mmproj", str(mmproj)]
    server = {"command": sys.executable, "args": [tool_server.__file__]}
    (path := rules.scratch / "mcp.json").write_text(json.dumps({"mcpServers": {"files": server}}))
    return ["--mcp", str(path), "--allow", "read"]


class Commands:
    """The terminal, --lines and --json, which take the same lines."""

    def __init__(self, front_end: type, rules: Rules, mmproj: Path | None) -> None:
        self._chatwin = front_end(rules, *_flags(rules, mmproj))
        self.close, self._max_tokens = self._chatwin.close, rules.max_tokens
        for name in ("context", "retry", "undo", "fork", "history", "clear"):
            setattr(self, name, partial(self._enter, f"/{name}"))

    def send(self, text: str) -> None:
        self._enter(text)

    def ask_about(self, path: Path, text: str) -> None:
        self._enter(f"/file {path}", text)

    show = ask_about

    def fill(self, schema: Path, text: str) -> None:
        self._enter(f"/set schema {schema}", f"/set max-tokens {_JSON_TOKENS}", text)
        self._enter('/set schema ""', f"/set max-tokens {self._max_tokens}")

    def resume(self, chat_id: str) -> None:
        self._enter(f"/resume {chat_id}")

    def write(self, path: Path) -> None:
        self._enter(f"/write --force {path}")

    def export(self, path: Path) -> None:
        self._enter(f"/export --force {path}")

    def search(self, words: str) -> None:
        self._enter(f"/chats {words}")

    def _enter(self, *lines: str) -> None:
        for line in lines:
            self._chatwin.enter(line)


class Python:
    def __init__(self, rules: Rules, mmproj: Path | None) -> None:
        options = {name: getattr(rules, name) for name in ("ctx", "threads", "max_tokens", "temp")}
        more: dict[str, Any] = {"mmproj": mmproj} if mmproj else {"tools": [tool_server.read]}
        self._session = chatwin.Session(model=rules.model, save=True, **options, **more)
        for name in ("send", "resume", "export", "context", "undo", "fork", "clear", "close"):
            setattr(self, name, getattr(self._session, name))

    def ask_about(self, path: Path, text: str) -> None:
        self._session.send(text, files=[path])

    show = ask_about

    def fill(self, schema: Path, text: str) -> None:
        self._session.send(text, schema=schema, max_tokens=_JSON_TOKENS)

    def retry(self) -> None:
        list(self._session.retry())

    def history(self) -> None:
        assert self._session.messages

    def search(self, words: str) -> None:
        assert chatwin.saved_chats(words)


class Http(_Server):
    """A client that keeps the chat, sends all of it each time, and runs the tool itself."""

    def __init__(self, rules: Rules, mmproj: Path | None) -> None:
        flags = _flags(rules, mmproj) if mmproj else []
        served = Served(*ours.arguments(rules), *flags, env=environment(rules.scratch))
        self.port, self.close = served.port, served.close
        self._tools = {} if mmproj else {"tools": [_READ]}
        self._messages: list[dict[str, Any]] = []

    def send(self, content: object, **more: object) -> None:
        reply = self._answer({"role": "user", "content": content}, **more)
        for call in reply.get("tool_calls") or ():
            result = tool_server.read(**json.loads(call["function"]["arguments"]))
            self._answer({"role": "tool", "tool_call_id": call["id"], "content": result})

    def show(self, path: Path, text: str) -> None:
        url = f"data:image/jpeg;base64,{base64.b64encode(path.read_bytes()).decode()}"
        self.send(
            [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]
        )

    def fill(self, schema: Path, text: str) -> None:
        form = {"name": "form", "schema": json.loads(schema.read_text())}
        wanted = {"type": "json_schema", "json_schema": form}
        self.send(text, response_format=wanted, max_tokens=_JSON_TOKENS)

    def select(self, chat: Chat) -> None:
        self._messages = transcript.messages(chat)

    def clear(self) -> None:
        self._messages = []

    def _answer(self, message: dict[str, Any], **more: object) -> dict[str, Any]:
        self._messages.append(message)
        body = {"messages": self._messages, **self._tools, **more}
        (response,) = self.post("/v1/chat/completions", body)
        self._messages.append(reply := response["choices"][0]["message"])
        return reply


class Shell:
    """A new process for each call."""

    def __init__(self, rules: Rules, mmproj: Path | None) -> None:
        self._options = [*ours.arguments(rules), *_flags(rules, mmproj)]
        self._env, self._chat = environment(rules.scratch), ""

    def send(self, text: str, *more: object) -> None:
        resumed = ["--resume", self._chat] if self._chat else []
        self._run(*self._options, *resumed, "-p", text, *more)

    def ask_about(self, path: Path, text: str) -> None:
        self.send(text, "--file", path)

    show = ask_about

    def fill(self, schema: Path, text: str) -> None:
        self.send(text, "--schema", schema, "--max-tokens", _JSON_TOKENS)

    def history(self) -> None:
        self._run("chats", "show", self._chat)

    def export(self, _: Path) -> None:
        self._run("chats", "show", self._chat, "--json")

    def import_chat(self, path: Path) -> None:
        self._run("chats", "import", path)

    def search(self, words: str) -> None:
        self._run("chats", "search", words)

    def select(self, chat: Chat) -> None:
        self._chat = chat.id

    def clear(self) -> None:
        self._chat = ""

    def close(self) -> None:
        pass

    def _run(self, *words: object) -> None:
        command = [CHATWIN, *map(str, words)]
        done = subprocess.run(command, env=self._env, input=b"", capture_output=True)
        assert not done.returncode, done.stderr


_READ = {
    "type": "function",
    "function": {"name": "read", "parameters": {"type": "object"}, "description": "Read a file."},
}
INTERFACES = {
    **{name: partial(Commands, front_end) for name, front_end in ours.INTERFACES.items()},
    "Python": Python,
    "HTTP": Http,
    "shell": Shell,
}
