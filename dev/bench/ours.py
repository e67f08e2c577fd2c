"""chatwin as a contender: through JSON lines, and through its terminal."""

import re
import subprocess
import time
from functools import partial

import psutil

from dev.bench.contest import Rules, Timing, timed
from dev.harness import CHATWIN, environment
from dev.harness.json_client import JsonClient, only
from dev.harness.terminal import Terminal

_KEY_GAP = 60 / (80 * 5)  # 80 words a minute
_BEFORE_ENTER = 0.3
# Paste mode goes off with Enter, on as the request starts, and on again with the next prompt.
_STAGES = [rf"\x1b\[\?2004{switch}" for switch in "lhh"]
_WHERE_IS_THE_CURSOR, _ERROR = r"\x1b\[6n", r"\x1b\[31m(?=[A-Z])"


def arguments(rules: Rules) -> list[str]:
    flags = {
        "--model": rules.model,
        "--threads": rules.threads,
        "--ctx": rules.ctx,
        "--max-tokens": rules.max_tokens,
        "--temp": rules.temp,
        "--seed": rules.seed,
        "--system": rules.system_prompt,
        "--think": "off",
    }
    return [str(part) for flag in flags.items() for part in flag]


def command_seconds(env: dict[str, str], *words: str) -> float:
    run = partial(subprocess.run, env=env, check=True, stdout=subprocess.DEVNULL)
    return timed(run, [CHATWIN, *words])


def launch_seconds(rules: Rules, message: str, *more: str) -> float:
    """From launch to the first text of a one-shot call."""
    began = time.perf_counter()
    with subprocess.Popen(
        [CHATWIN, *arguments(rules), "-p", message, *more],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment(rules.scratch),
    ) as process:
        assert process.stdout.read(1)
        waited = time.perf_counter() - began
        process.stdout.read()
    return waited


class Json:
    def __init__(self, rules: Rules, *more: str) -> None:
        self.client = JsonClient(*arguments(rules), *more, env=environment(rules.scratch))
        self.pid = self.client.process.pid

    def ask(self, message: str) -> Timing:
        sent = time.perf_counter()
        events = self.client.ask(user=message)
        reply = only(events, "reply")
        first = next((event for event in events if event["event"] == "text"), reply)["at"]
        seconds = first - sent, reply["at"] - first, events[-1]["at"] - sent
        return Timing(reply["text"], reply["reply_tokens"], *seconds, reply["read_tokens"])

    def enter(self, line: str) -> None:
        events = self.client.ask(**{"command" if line.startswith("/") else "user": line})
        assert not (errors := [event for event in events if event["event"] == "error"]), errors

    def finish_work(self) -> None:
        self.client.ask(command="/stats")  # after a command, `ready` means that nothing is left

    def give(self, message: str, reply: str) -> None:
        self.client.ask(user=message, assistant=reply)

    def clear(self) -> None:
        self.client.ask(command="/clear")

    def close(self) -> None:
        self.client.close()


class Piped:
    """`--lines`, which has no sign that a line is done, so each is followed by one that answers."""

    def __init__(self, rules: Rules, *more: str) -> None:
        self._process = subprocess.Popen(
            [CHATWIN, "--lines", *arguments(rules), *more],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env=environment(rules.scratch),
        )
        self.enter("")

    def enter(self, line: str) -> None:
        print(line, "/set vi", sep="\n", file=self._process.stdin, flush=True)
        assert "vi  off\n" in self._process.stdout

    def close(self) -> None:
        self._process.communicate()
        assert not self._process.returncode, "a line failed"


class InTerminal:
    """Pastes its first `pasted` messages, and types the rest."""

    def __init__(self, rules: Rules, *more: str, pasted: float = 0) -> None:
        self.terminal = Terminal(*arguments(rules), *more, env=environment(rules.scratch))
        self.pid = self.terminal.child.pid
        self.echoes: list[float] = []
        self._pasted = pasted
        self._process = psutil.Process(self.pid)
        self.shown_at = self.terminal.wait(lambda: "when full" in self.terminal.text)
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
        self.wait_until_idle()
        return Timing("", tokens, first - sent, done - first, done - sent)

    def enter(self, line: str) -> None:
        """This bypasses the emulator, which takes far longer over long output than chatwin does."""
        child, stage = self.terminal.child, 0
        self.terminal.paste(line)
        self.terminal.press("\r")
        while stage < len(_STAGES):
            wanted = [_STAGES[stage], _WHERE_IS_THE_CURSOR, _ERROR]
            match child.expect(wanted, timeout=120, searchwindowsize=2 * child.maxread):
                case 0:
                    stage += 1
                case 1:
                    self.terminal.press("\x1b[1;1R")
                case 2:
                    raise RuntimeError(child.readline())

    def clear(self) -> None:
        self.terminal.enter("/clear")

    def close(self) -> None:
        self.terminal.press("\x03\x04")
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
        while True:
            self._process.cpu_percent()
            self.terminal.idle(0.2)
            if self._process.cpu_percent() < 10:
                return


INTERFACES = {"terminal": InTerminal, "--lines": Piped, "--json": Json}
