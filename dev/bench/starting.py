"""From launch to the first token."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import cycle

from dev.bench import inputs, ours
from dev.bench.contest import SERVER, Rules, against_server, medians, report
from dev.bench.peers import LlamaServer, servers

_QUICK_START = "--no-repack --no-warmup --fit off"


def launch(rules: Rules) -> None:
    """A short one-shot call, against a server started for it. The file is in the page cache."""
    rules, message = replace(rules, ctx=4096, max_tokens=2), "Name three rivers in Europe."

    def peer(make: Callable[[], LlamaServer]) -> float:
        began = time.perf_counter()
        with closing(make()) as server:
            return time.perf_counter() - began + server.ask(message).wait

    timers = {"chatwin": partial(ours.launch_seconds, rules, message)}
    first = timers["chatwin"]()  # only the very first call checks and measures the model
    for name, make in servers(rules, _QUICK_START, f"{_QUICK_START} -fa off").items():
        timers[name] = partial(peer, make)
    seconds = medians(timers, 3 * rules.scale)
    _report("Launch to first token", {"chatwin, its first call ever": first, **seconds})
    against_server("launch", seconds, "chatwin", 1.5)


def resume(rules: Rules) -> None:
    """A long chat and a long system prompt, each seen before, against a server's saved slot."""
    rules, message = replace(rules, ctx=4096, max_tokens=2), "Thanks. What next?"
    flags = *_QUICK_START.split(), "-fa", "off", "--slot-save-path", rules.scratch
    history = []
    with closing(ours.Json(rules)) as filler:
        for user, reply in cycle(inputs.exchanges()):
            if filler.client.ready["used"] >= 3500:
                break
            history.append((user, reply[:400]))
            filler.give(*history[-1])
        chat, size = filler.client.ready["chat"], filler.client.ready["used"]
    with closing(LlamaServer(rules, *flags)) as server:
        server.history += history
        server.ask("Hello.")
        list(server.post("/slots/0?action=save", {"filename": "slot"}))

    def peer() -> float:
        began = time.perf_counter()
        with closing(LlamaServer(rules, *flags)) as server:
            list(server.post("/slots/0?action=restore", {"filename": "slot"}))
            server.history += history
            return time.perf_counter() - began + server.ask(message).wait

    prompted = replace(rules, system_prompt="\n\n".join([inputs.SYSTEM_PROMPT] * 7))
    ours.launch_seconds(prompted, message)
    timers = {
        "new chat": partial(ours.launch_seconds, rules, message),
        "long system prompt": partial(ours.launch_seconds, prompted, message),
        "resumed": partial(ours.launch_seconds, rules, message, "--resume", chat),
        f"{SERVER}, slot restored": peer,
    }
    _report(f"Launch to first token, resuming {size:,} tokens", medians(timers))


def _report(title: str, seconds: dict[str, float]) -> None:
    report(title, [(name, f"{figure:.2f} s") for name, figure in seconds.items()])
