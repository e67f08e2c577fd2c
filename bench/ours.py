"""chatwin as a contender: through JSON lines, and through its terminal."""

import re
import time

import psutil

from bench.contest import Rules, Timing
from harness import environment
from harness.json_client import JsonClient, only
from harness.terminal import Terminal

_KEY_GAP = 60 / (80 * 5)  # 80 words a minute
_BEFORE_ENTER = 0.3


def arguments(rules: Rules) -> list[str]:
    flags = {
        "--model": rules.model,
        "--threads": rules.threads,
        "--ctx": rules.ctx,
        "--max-tokens": rules.max_tokens,
        "--temp": rules.temp,
        "--seed": rules.seed,
        "--system": rules.role,
    }
    return [str(part) for flag in flags.items() for part in flag]


class Json:
    def __init__(self, rules: Rules, *more: str) -> None:
        self.client = JsonClient(*arguments(rules), *more, env=environment(rules.scratch))
        self.pid = self.client.process.pid

    def ask(self, message: str) -> Timing:
        sent = time.perf_counter()
        events = self.client.ask(user=message)
        reply = only(events, "reply")
        first = next((event for event in events if event["event"] == "text"), reply)["at"]
        total = events[-1]["at"] - sent
        return Timing(
            reply["text"], reply["reply_tokens"], first - sent, reply["at"] - first, total
        )

    def give(self, message: str, reply: str) -> None:
        self.client.ask(user=message, assistant=reply)

    def clear(self) -> None:
        self.client.ask(command="/clear")

    def close(self) -> None:
        self.client.close()


class InTerminal:
    """Pastes its first `pasted` messages, and types the rest."""

    def __init__(self, rules: Rules, *more: str, pasted: float = 0, pause: float = 0) -> None:
        self.terminal = Terminal(*arguments(rules), *more, env=environment(rules.scratch))
        self.pid = self.terminal.child.pid
        self.echoes: list[float] = []
        self._pasted, self._pause = pasted, pause
        self.terminal.expect("when full")
        self.wait_until_idle()

    def ask(self, message: str) -> Timing:
        terminal = self.terminal
        self._pasted -= 1
        if self._pasted >= 0:
            terminal.paste(message)
        else:
            self._type(message)
        sent = time.perf_counter()
        first, done = terminal.enter()
        terminal.enter("/stats")
        tokens = int(re.findall(r"wrote (\d+)", "".join(terminal.lines[-30:]))[-1])
        terminal.idle(max(0.0, done + self._pause - time.perf_counter()))
        if not self._pause:
            self.wait_until_idle()
        return Timing("", tokens, first - sent, done - first, done - sent)

    def clear(self) -> None:
        self.terminal.enter("/clear")

    def close(self) -> None:
        self.terminal.press("\x04")
        self.terminal.finish()

    def _type(self, message: str) -> None:
        terminal = self.terminal
        for count, key in enumerate(message, 1):
            before, pressed = self._cursor(), time.perf_counter()
            terminal.press(key)
            self.echoes.append(terminal.wait(lambda: self._cursor() != before) - pressed)  # noqa: B023
            gap = _KEY_GAP if count < len(message) else _BEFORE_ENTER
            terminal.idle(pressed + gap - time.perf_counter())

    def _cursor(self) -> tuple[int, int]:
        return self.terminal.screen.cursor.x, self.terminal.screen.cursor.y

    def wait_until_idle(self) -> None:
        """Its chores must not run during another contender's turn."""
        process = psutil.Process(self.pid)
        while True:
            process.cpu_percent()
            self.terminal.idle(0.2)
            if process.cpu_percent() < 10:
                return
