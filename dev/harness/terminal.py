"""The real program in a pseudo-terminal, with an emulator to read its screen."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import pexpect
import pyte

from dev.harness import CHATWIN

PASTE_MODE_ON = "\x1b[?2004h"
_CODES = re.compile(r"\x1b\[[0-9;?]*[ a-zA-Z]q?")


class Terminal:
    def __init__(
        self,
        *arguments: object,
        env: Mapping[str, str],
        columns: int = 80,
        rows: int = 24,
        program: str = CHATWIN,
    ) -> None:
        # Programs trust these over the terminal, and readline exports them to child processes.
        env = {name: value for name, value in env.items() if name not in ("COLUMNS", "LINES")}
        self.child = pexpect.spawn(
            program,
            list(map(str, arguments)),
            env={**env, "TERM": "xterm-256color"},
            dimensions=(rows, columns),
            encoding="utf-8",
        )
        self.child.delaybeforesend = None
        self.child.ptyproc.delayafterterminate = 0.5  # a large model takes a while to be killed
        self.screen = pyte.HistoryScreen(columns, rows, history=100_000)
        self.screen.write_process_input = self.child.send  # answers cursor position requests
        self._stream = pyte.Stream(self.screen)
        self.output = ""

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.close(force=True)

    @property
    def lines(self) -> list[str]:
        """Scrollback, then the screen."""
        rows = [
            *self.screen.history.top,
            *map(self.screen.buffer.__getitem__, range(self.screen.lines)),
        ]
        return [
            "".join(row[x].data for x in range(max(row, default=-1) + 1)).rstrip() for row in rows
        ]

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def cursor_line(self) -> str:
        return self.lines[len(self.screen.history.top) + self.screen.cursor.y]

    def pump(self, seconds: float) -> None:
        with suppress(pexpect.TIMEOUT):
            chunk = self.child.read_nonblocking(65536, seconds)
            self.output += chunk
            self._stream.feed(chunk)

    def idle(self, seconds: float) -> None:
        until = time.perf_counter() + seconds
        while (left := until - time.perf_counter()) > 0:
            self.pump(left)

    def wait(self, holds: Callable[[], object], timeout: float = 120) -> float:
        """Returns the time at which the condition came to hold."""
        deadline = time.perf_counter() + timeout
        while not holds():
            if time.perf_counter() > deadline:
                raise TimeoutError(self.text)
            try:
                self.pump(0.05)
            except pexpect.EOF:
                raise EOFError(self.text) from None
        return time.perf_counter()

    def expect(self, text: str) -> None:
        self.wait(lambda: text in self.text)

    def press(self, keys: str) -> None:
        self.child.send(keys)

    def paste(self, text: str) -> None:
        data = f"\x1b[200~{text}\x1b[201~"
        for start in range(0, len(data), 1000):  # or both sides block on full buffers
            self.press(data[start : start + 1000])
            self.pump(0)

    def enter(self, text: str = "") -> tuple[float, float]:
        """Send a line, and wait for the next prompt. Returns when output began, and ended."""
        mark = len(self.output)
        self.press(text + "\r")

        def stages() -> list[str]:
            """Paste mode comes on as a request starts, and again with the next prompt."""
            return self.output[mark:].rpartition("\x1b[?2004l")[2].split(PASTE_MODE_ON)

        def has_output() -> bool:
            shown = re.sub(r"Reading [━─]+ [\d,/]+", "", _CODES.sub("", "".join(stages()[1:])))
            return "\x1b[?2004l" in self.output[mark:] and bool(shown.strip())

        began = self.wait(has_output)
        ended = self.wait(lambda: len(stages()) > 2)
        return began, ended

    def resize(self, columns: int) -> None:
        self.screen.resize(self.screen.lines, columns)
        self.child.setwinsize(self.screen.lines, columns)

    def finish(self) -> int | None:
        """Wait for the program to end, and give its exit status."""
        with suppress(EOFError):
            self.wait(lambda: False)
        self.child.close()
        return self.child.exitstatus
