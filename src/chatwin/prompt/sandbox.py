"""Runs untrusted Jinja in a child process, with bounded time and memory."""

import json
import subprocess
import sys
import weakref
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from chatwin.errors import ChatwinError


class TemplateError(ChatwinError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"The chat template cannot hold this chat: {reason.rstrip('.')}. "
            "Give another with --template FILE."
        )


class TemplateTimeoutError(TemplateError):
    pass


class Sandbox:
    def __init__(self) -> None:
        self._start()

    def render(self, source: str, date: datetime, variables: dict[str, Any]) -> str:
        if self._process.poll() is not None:
            self._start()
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            request = json.dumps([source, date.isoformat(), variables])
            print(request, file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            self._stop()
            raise TemplateTimeoutError("it runs for too long")
        answer: dict[str, str] = json.loads(line)
        if "error" in answer:
            raise TemplateError(answer["error"])
        return answer["text"]

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("jinja_process.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="ascii",
            start_new_session=True,  # out of reach of Ctrl-C
        )
        self._stop = weakref.finalize(self, _end, self._process)


def _end(process: subprocess.Popen[str]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()
