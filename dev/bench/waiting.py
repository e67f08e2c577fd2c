"""The wait for the first token once the window is full."""

import statistics
from contextlib import closing
from dataclasses import replace
from itertools import cycle, takewhile

from dev.bench import chart, inputs, ours
from dev.bench.contest import (
    Rules,
    best,
    mean_wait,
    megabytes,
    rate,
    report,
    running,
    take_turns,
    verdict,
)
from dev.bench.peers import CACHE_REUSE, LlamaServer, Ollama, both_ways
from dev.harness import ROOT, models

_TURNS, _FULL_FROM = 20, 11
_SENT, _TYPED = "chatwin, sent at once", "chatwin, typed"
_SERVER = "llama-server --cache-reuse"


def chat(rules: Rules) -> None:
    """Twenty turns from an empty window."""
    rules = replace(rules, role=inputs.ROLE)
    makers = {
        _SENT: lambda: ours.Json(rules),
        _TYPED: lambda: ours.InTerminal(rules, pasted=_FULL_FROM),
        **both_ways(_SERVER, LlamaServer, rules, *CACHE_REUSE),
        **both_ways("ollama", Ollama, rules),
    }
    with running(makers) as contenders:
        for name in list(contenders)[2:]:  # chatwin has read the role by now, so the peers do too
            contenders[name].ask("Say only: ready.")
            contenders[name].clear()
        memory: dict[str, list[float]] = {name: [] for name in contenders}

        def messages():
            for message in inputs.turns()[:_TURNS]:
                yield message
                for name, contender in contenders.items():
                    memory[name].append(megabytes(contender.pid))

        timings = take_turns(contenders, messages())
        echoes = contenders[_TYPED].echoes

    waits = {name: mean_wait(turns[_FULL_FROM:]) for name, turns in timings.items()}
    totals = {name: sum(turn.total for turn in turns) for name, turns in timings.items()}
    rates = {name: rate(turns) for name, turns in timings.items()}
    peaks = {name: max(sizes) for name, sizes in memory.items()}
    rows = [
        (
            name,
            f"{waits[name]:.3f} s",
            f"{max(turn.wait for turn in turns[_FULL_FROM:]):.2f} s",
            f"{rates[name]:.1f}",
            f"{totals[name]:.0f} s",
            f"{peaks[name]:.0f} MB",
        )
        for name, turns in timings.items()
    ]
    heading = ("", "WAIT, FULL", "WORST", "TOKENS/S", "WHOLE CHAT", "MEMORY")
    report(f"A chat of {_TURNS} turns", [heading, *rows])
    ollama_wait, server_wait = best(min, waits, "ollama"), best(min, waits, _SERVER)
    verdict("wait, sent at once, against ollama", ollama_wait / waits[_SENT], 25)
    verdict("wait, sent at once, against llama-server", server_wait / waits[_SENT], 1.5)
    verdict("wait, typed, against ollama", ollama_wait / waits[_TYPED], 100)
    verdict("wait, typed, against llama-server", server_wait / waits[_TYPED], 5)
    verdict("generation against llama-server", rates[_SENT] / best(max, rates, _SERVER), 0.97)
    verdict("whole chat, typed, against ollama", best(min, totals, "ollama") / totals[_TYPED], 3)
    extra = peaks[_SENT] - best(min, peaks, _SERVER)
    verdict("memory above llama-server", extra, 100, " MB", most=True)
    growth = memory[_SENT][-1] - memory[_SENT][_FULL_FROM]
    verdict("memory growth with the window full", growth, 5, " MB", most=True)
    slowest = statistics.quantiles(echoes, n=100)[-1] * 1000
    verdict("key to echo, 99th percentile", slowest, 30, " ms", most=True)

    by_turn = {name: [turn.wait for turn in turns] for name, turns in timings.items()}
    (ROOT / ".cache" / "waits.svg").write_text(chart.draw(by_turn))


def reread(rules: Rules) -> None:
    """The same weights, labelled so that they cannot shift, from a window that is nearly full."""
    model = models.relabelled(rules.model, rules.scratch / "reread.gguf", "attn_factor")
    rules = replace(rules, model=model, role=inputs.ROLE, trim=rules.ctx * 3 // 7)  # as chatwin
    with closing(LlamaServer(rules, flash=True)) as server:  # the faster way for a long read
        with closing(ours.Json(rules)) as filler:
            assert filler.client.ready["slide"] == "reread"
            for message, reply in cycle(inputs.exchanges()):
                if filler.client.ready["used"] > rules.ctx * 0.72:
                    break
                filler.give(message[:120], reply[:120])
                server.give(message[:120], reply[:120])
        server.ask("Say only: ready.")
        server.history.pop()
        with closing(ours.InTerminal(rules, "--continue", pause=15)) as typed:
            short = [first for first, _ in inputs.questions().values() if len(first) < 130]
            oldest = server.history[0]
            until_trimmed = takewhile(lambda _: server.history[0] is oldest, cycle(short))
            timings = take_turns({_TYPED: typed, "llama-server": server}, until_trimmed)
            # Its worst turn is the one after a slide, so there must have been one.
            assert typed.terminal.text.partition("Slid")[2].count("Waited") > 1
    worst = {name: max(turn.wait for turn in turns) for name, turns in timings.items()}
    rows = [(name, f"{seconds:.2f} s") for name, seconds in worst.items()]
    report("A model that must re-read, 15 s between turns", [("", "WORST WAIT"), *rows])
    verdict("worst wait against llama-server", worst["llama-server"] / worst[_TYPED], 10)
