"""Runs untrusted Jinja in a child process, with bounded time and memory."""

import json
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from chatwin.advice import Advice
from chatwin.errors import ChatwinError


class TemplateError(ChatwinError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"The model's chat template cannot hold this chat: {reason.rstrip('.')}. "
            + Advice("Give another with {template}.", template="FILE")
        )


class TemplateTimeoutError(TemplateError):
    pass


class Sandbox:
    """Threads may share one. Its process ends on `close`, or once nothing refers to it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._start()

    def close(self) -> None:
        """End the process. A later `render` starts another."""
        with self._lock:
            self._stop()

    def render(self, source: str, date: datetime, variables: dict[str, Any]) -> str:
        with self._lock:
            line = self._ask(json.dumps([source, date.isoformat(), variables]))
        if not line:
            raise TemplateTimeoutError("it runs for too long")
        answer: dict[str, str] = json.loads(line)
        if "error" in answer:
            raise TemplateError(answer["error"])
        return answer["text"]

    def _ask(self, request: str) -> str:
        if self._process.poll() is not None:
            self._stop()
            self._start()
        assert self._process.stdin and self._process.stdout
        line = ""
        try:
            with suppress(OSError):  # a closed pipe is EPIPE, or EINVAL on Windows
                print(request, file=self._process.stdin, flush=True)
            line = self._process.stdout.readline()
        finally:
            # After a KeyboardInterrupt, the next request would get this one's answer.
            if not line:
                self._stop()
        return line

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("jinja_process.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="ascii",
            # Out of reach of Ctrl-C: the first on POSIX, the second on Windows.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._stop = weakref.finalize(self, _end, self._process)


def _end(process: subprocess.Popen[str]) -> None:
    with suppress(OSError), process:
        process.kill()
