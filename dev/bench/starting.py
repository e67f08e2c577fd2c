"""From launch to the first token, and what keeping chats costs."""

import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import cycle
from unittest import mock

from chatwin.chat.chat import Chat, Exchange
from chatwin.options import Options
from chatwin.store.chats import Chats
from dev.bench import inputs, ours
from dev.bench.contest import Rules, report, timed, verdict
from dev.bench.peers import LlamaServer, Ollama
from dev.harness import CHATWIN, environment
from dev.harness.terminal import Terminal

_ROUNDS = 5
_MESSAGE = "Thanks. What next?"


def launch(rules: Rules) -> None:
    rules = replace(rules, ctx=4096, max_tokens=2)
    # Part `chat` finds both peers quicker to a first token without flash attention.
    make_server = partial(LlamaServer, rules, "--slot-save-path", str(rules.scratch), flash=False)
    make_ollama = partial(Ollama, rules, flash=False)
    history = []
    with closing(ours.Json(rules)) as filler:
        for exchange in cycle(inputs.exchanges()):
            if filler.client.ready["used"] >= 3500:
                break
            history.append((exchange[0], exchange[1][:400]))
            filler.give(*history[-1])
        chat, size = filler.client.ready["chat"], filler.client.ready["used"]
    with closing(make_server()) as server:
        server.history += history
        server.ask("Hello.")
        list(server.post("/slots/0?action=save", {"filename": "slot"}))
    make_ollama().close()  # imports the model
    long_role = replace(rules, role="\n\n".join([inputs.ROLE] * 7))

    def chatwin(rules: Rules, *more: str) -> float:
        command = [CHATWIN, *ours.arguments(rules), "-p", _MESSAGE, *more]
        began = time.perf_counter()
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment(rules.scratch),
        ) as process:
            assert process.stdout.read(1)
            waited = time.perf_counter() - began
            process.stdout.read()
        return waited

    def peer(make: Callable[[], LlamaServer | Ollama]) -> float:
        began = time.perf_counter()
        with closing(make()) as server:
            if isinstance(server, LlamaServer):
                list(server.post("/slots/0?action=restore", {"filename": "slot"}))
            server.history += history
            return time.perf_counter() - began + server.ask(_MESSAGE).wait

    chatwin(long_role)
    seconds = _interleaved(
        {
            "new chat": lambda: chatwin(rules),
            "resumed": lambda: chatwin(rules, "--resume", chat),
            "long role": lambda: chatwin(long_role),
            "llama-server, slot restored": lambda: peer(make_server),
        }
    )
    seconds["ollama, once"] = peer(make_ollama)
    rows = [(name, f"{figure:.2f} s") for name, figure in seconds.items()]
    report(f"Launch to first token, resuming {size:,} tokens", rows)
    for name in ("resumed", "long role"):
        verdict(
            f"{name}, above a new chat", seconds[name] - seconds["new chat"], 0.5, " s", most=True
        )
    verdict("resumed against ollama", seconds["ollama, once"] / seconds["resumed"], 10)


def chores(rules: Rules) -> None:
    env, exchanges = environment(rules.scratch / "many"), cycle(inputs.exchanges())
    writes = []
    with mock.patch.dict("os.environ", env), closing(Chats()) as chats:
        for _ in range(10_000):
            chat = Chat(Options(), exchanges=tuple(Exchange(*next(exchanges)) for _ in range(2)))
            writes.append(timed(chats.write, chat, None))

    def first_key() -> float:
        began = time.perf_counter()
        with Terminal("-m", rules.model, env=env) as terminal:
            terminal.press("x")
            return terminal.wait(lambda: "> x" in terminal.text) - began

    limits = {"--help": 0.2, "--version": 0.2, "chats": 0.5, "chats search the": 0.5}
    timers = {line: partial(ours.command_seconds, env, *line.split()) for line in limits}
    seconds = _interleaved({**timers, "first key": first_key})
    report("With 10,000 saved chats", [("one save", f"{statistics.mean(writes) * 1000:.2f} ms")])
    for name, figure in seconds.items():
        verdict(name, figure, limits.get(name, 0.5), " s", most=True)
    with closing(ours.Json(rules)) as client:
        turn = client.ask(inputs.turns()[0]).total
    saves = 2 + turn / 2  # the message, the reply, and one every two seconds between
    verdict("saving, of a turn", 100 * saves * statistics.mean(writes) / turn, 1, "%", most=True)


def _interleaved(timers: dict[str, Callable[[], float]]) -> dict[str, float]:
    rounds = [[timer() for timer in timers.values()] for _ in range(_ROUNDS)]
    return dict(zip(timers, map(statistics.median, zip(*rounds, strict=True)), strict=True))
