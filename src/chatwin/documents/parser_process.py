"""Runs the parsers in a child process, so that a crash, a hang or a zip bomb costs one file.

A request is a line with the format, the seconds allowed and the size, and then the file's bytes.
The answer is a line of JSON.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from typing import Literal

from chatwin import waiting
from chatwin.documents.limits import PARSER_SECONDS
from chatwin.errors import ChatwinError
from chatwin.files import Decoded

type Format = Literal["pdf", "docx", "html"]


class ParserProcess:
    """Starts with the first file, and again after one that ended it."""

    def __init__(self, cancelled: Callable[[], bool]) -> None:
        self._cancelled = cancelled
        self._process: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()

    def parse(self, form: Format, data: bytes, source: str) -> Decoded:
        started = time.monotonic()
        line = self._ask(f"{form} {PARSER_SECONDS} {len(data)}\n".encode(), data)
        if not line.endswith(b"\n"):
            self.close()
            if time.monotonic() - started >= PARSER_SECONDS:
                raise ChatwinError(f"{source} takes over {PARSER_SECONDS} s to read. Split it up.")
            raise ChatwinError(f"{source} is damaged or too complex: it crashed its reader.")
        answer: dict[str, str] = json.loads(line)
        if "error" in answer:
            raise ChatwinError(f"{source} {answer['error']}")
        return Decoded(answer["text"], answer["notice"] and f"{source} {answer['notice']}")

    def _ask(self, *request: bytes) -> bytes:
        process = self._process = self._process or _start()
        # Pipes cannot be polled on Windows, so a thread waits on them.
        with futures.ThreadPoolExecutor(1) as pool:
            try:
                return waiting.result_of(pool.submit(_exchange, process, request), self._cancelled)
            except BaseException:
                process.kill()  # which ends the thread's wait
                raise


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "chatwin.documents.parsers"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # Out of reach of Ctrl-C: the first on POSIX, the second on Windows.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _exchange(process: subprocess.Popen[bytes], request: tuple[bytes, ...]) -> bytes:
    assert process.stdin and process.stdout
    with suppress(OSError):  # the process has died, and the empty answer says so
        process.stdin.writelines(request)
        process.stdin.flush()
    return process.stdout.readline()
