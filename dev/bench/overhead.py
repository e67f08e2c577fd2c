"""What a token costs beyond the model, on random models that cost next to nothing."""

import io
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

from chatwin.frontends.drawing.reply import DrawnReply
from dev.bench import inputs, ours
from dev.bench.contest import Rules, rate, report, running, take_turns, timed
from dev.bench.peers import servers
from dev.harness import models

_LENGTHS = (500, 8000)


def large_vocabulary(rules: Rules) -> None:
    model = models.tiny(rules.scratch / "wordy.gguf", words=150_000)
    rules = replace(rules, model=model, temp=0.8, max_tokens=400)
    makers = {
        "chatwin": partial(ours.Json, rules, "--no-speculate"),
        **servers(rules, "-fa off"),
    }
    with running(makers) as contenders:
        timings = take_turns(contenders, [f"Question {n}?" for n in range(8)], fresh=True)
    rows = [(name, f"{1000 / rate(turns):.2f}") for name, turns in timings.items()]
    report("A vocabulary of 150,000, default sampling", [("", "MS A TOKEN"), *rows])


def long_reply(rules: Rules) -> None:
    model = models.tiny(rules.scratch / "endless.gguf", words=2000, ends_turns=False)
    rules = replace(rules, model=model, ctx=1024, temp=0.8, threads=1)

    def through(interface: type, tokens: int) -> float:
        with closing(interface(replace(rules, max_tokens=tokens))) as chatwin:
            return timed(chatwin.enter, "Go on.")

    timers = {name: partial(through, interface) for name, interface in ours.INTERFACES.items()}
    rows = [
        (name, *(f"{1000 * timer(tokens) / tokens:.2f}" for tokens in _LENGTHS))
        for name, timer in (timers | {"drawing Markdown alone": _drawing}).items()
    ]
    report("Milliseconds a token", [("", *(f"{n:,} TOKENS" for n in _LENGTHS)), *rows])


def _drawing(tokens: int) -> float:
    text = "\n\n".join(islice(cycle(reply for _, reply in inputs.exchanges()), 400))
    pieces = [text[4 * n : 4 * n + 4] for n in range(tokens)]
    return timed(list, map(DrawnReply(io.StringIO()).write, pieces))
