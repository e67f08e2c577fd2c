"""chatwin's own costs: each feature on a small and a large input, with no peer."""

import io
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from itertools import cycle, islice

from bench import inputs, ours
from bench.contest import Rules, report
from chatwin.chat.chat import Chat, Exchange
from chatwin.frontends.drawing.reply import DrawnReply
from chatwin.options import Options
from chatwin.store.chats import Chats

_COMMANDS = ["/context", "/retry", "/undo", "/set temp 0.5", "/set ctx 600", "/export --force {}"]


def features(rules: Rules) -> None:
    rules = replace(rules, ctx=512, max_tokens=1)
    columns = [_in_chat_of(rules, length) for length in (20, 2000)]
    rows = [(name, *(f"{column[name] * 1000:,.0f}" for column in columns)) for name in columns[0]]
    report("Milliseconds, in the terminal", [("", "TURN 20", "TURN 2,000"), *rows])

    text = "\n\n".join(islice(cycle(reply for _, reply in inputs.exchanges()), 400))
    rows = []
    for tokens in (500, 8000):
        reply, pieces = DrawnReply(io.StringIO()), [text[4 * n : 4 * n + 4] for n in range(tokens)]
        seconds = _timed(lambda: list(map(reply.write, pieces)))  # noqa: B023
        rows.append((f"{tokens:,} tokens", f"{seconds / tokens * 1000:.3f} ms a token"))
    report("Drawing a reply", rows)


def _in_chat_of(rules: Rules, length: int) -> dict[str, float]:
    short = [Exchange(message[:100], reply[:100]) for message, reply in inputs.exchanges()[:20]]
    said = tuple(islice(cycle(short), length))
    options = Options(model=str(rules.model), ctx=rules.ctx)
    with closing(Chats()) as chats:
        chats.write(Chat(options, exchanges=said, start=length - 4), None)
    with closing(ours.InTerminal(rules, "--continue", pasted=9)) as chatwin:
        terminal = chatwin.terminal
        seconds = {"a short message": chatwin.ask("Why is the sky blue?").total}
        for command in _COMMANDS:
            line = command.format(rules.scratch / "chat.md")
            seconds[command.removesuffix(" --force {}")] = _timed(lambda: terminal.enter(line))  # noqa: B023
            chatwin.wait_until_idle()
        paste = (inputs.ROLE + "\n") * (100_000 // len(inputs.ROLE))
        seconds["a 100 KB paste, refused"] = _timed(
            lambda: (terminal.paste(paste), terminal.enter())
        )
        terminal.press("\x03")
    return seconds


def _timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began
