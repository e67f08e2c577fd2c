"""The wait for a reply: in a full window, over a whole chat, and after a long message."""

import statistics
from bisect import bisect_left
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

from dev.bench import inputs, ours
from dev.bench.contest import (
    SERVER,
    Rules,
    Timing,
    against_server,
    mean_wait,
    megabytes,
    rate,
    report,
    running,
    take_turns,
    verdict,
)
from dev.bench.peers import CACHE_REUSE, LlamaServer, Ollama, servers

_SENT, _TYPED = "chatwin, sent at once", "chatwin, typed"
_LONG_MESSAGE = 1500  # tokens, with the template's


def turns(rules: Rules) -> None:
    """Short turns in a window that is full from the start, and then some that are typed."""
    rules = replace(rules, ctx=768, max_tokens=8, system_prompt=inputs.SHORT_SYSTEM_PROMPT)
    history = _fill_window(rules)
    # A recalled passage would count as prefill, and the server has nothing like it.
    reopened = rules, "--continue", "--no-save", "--no-recall"
    peers = servers(rules, "-fa off", "--no-repack", base=CACHE_REUSE)
    messages = inputs.turns()[: 10 * rules.scale]
    short = [message for message in inputs.turns() if 50 < len(message) <= 80]

    with running(peers) as others:
        for server in others.values():
            server.history += history
        with closing(ours.Json(*reopened)) as sent:
            take_turns({_SENT: sent, **others}, ["Go on."])  # the servers prefill the window
            timings = take_turns({_SENT: sent, **others}, messages, burst=5)
        with closing(ours.InTerminal(*reopened)) as typed:
            typings = take_turns({_TYPED: typed, **others}, short[: 3 * rules.scale])
        new_tokens = [_new_tokens(server, message) for message in messages]

    means = {name: statistics.mean(t.total for t in each) for name, each in timings.items()}
    worst = {name: max(t.total for t in each) for name, each in timings.items()}
    excess = {
        name: max(t.prefilled - new for t, new in zip(each, new_tokens, strict=True))
        for name, each in timings.items()
    }
    rows = [
        (
            name,
            *(f"{seconds:.3f} s" for seconds in (means[name], worst[name], mean_wait(each))),
            f"{statistics.mean(t.prefilled for t in each):.1f}",
            str(excess[name]),
        )
        for name, each in timings.items()
    ]
    heading = ("", "WHOLE TURN", "WORST", "WAIT", "PREFILLED", "MOST BEYOND THE MESSAGE")
    report(f"{len(messages)} turns in a full window of {rules.ctx}", [heading, *rows])
    # A reply's last token is decoded with the next turn, and a shift takes a decode to apply.
    verdict("prefilled beyond the new message", excess[_SENT], 2, " tokens", most=True)
    against_server("whole turns", means, _SENT, 1.2)
    against_server("the worst turn", worst, _SENT, 1)

    waits = {name: mean_wait(each) for name, each in typings.items()}
    report("The wait after a typed message", [(name, f"{s:.3f} s") for name, s in waits.items()])
    against_server("typed wait", waits, _TYPED, 50)


def _fill_window(rules: Rules) -> list[tuple[str, str]]:
    """Leave a saved chat, with its snapshot, that is about to slide. Gives its exchanges."""
    history, exchanges = [], cycle(inputs.exchanges())
    with closing(ours.Json(rules)) as filler:
        while filler.client.ready["used"] < 0.77 * rules.ctx:
            user, reply = next(exchanges)
            history.append((user[:120].strip(), reply[:80].strip()))
            filler.give(*history[-1])
    return history


def _new_tokens(server: LlamaServer, message: str) -> int:
    """What a message adds to a chat, with the template's markers around it."""
    server.clear()
    before = server.size("Yes")
    server.give(message, "")
    return server.size("Yes") - before


def prefill(rules: Rules) -> None:
    """A long message in an empty window."""
    rules = replace(rules, ctx=2048, max_tokens=1)
    peers = servers(rules, "--no-repack -ub 256")
    with running({"chatwin": partial(ours.Json, rules), **peers}) as contenders:

        def message(number: int, tokens: int) -> str:
            text = partial(inputs.long_text, number)
            size = contenders[SERVER].size
            return text(bisect_left(range(8 * tokens), tokens, key=lambda n: size(text(n))))

        messages = [message(number, _LONG_MESSAGE) for number in range(2 * rules.scale)]
        # The first long message pays for paging the weights in, and for choosing kernels.
        take_turns(contenders, [message(len(messages), 300)])
        timings = take_turns(contenders, messages, fresh=True)
    waits = {name: mean_wait(each) for name, each in timings.items()}
    rows = [(name, f"{s:.2f} s", f"{_LONG_MESSAGE / s:.0f}") for name, s in waits.items()]
    report(f"A prompt of {_LONG_MESSAGE:,} tokens", [("", "WAIT", "TOKENS/S"), *rows])
    against_server("prefill", waits, "chatwin", 1.5)


def chat(rules: Rules) -> None:
    """Twenty turns from an empty window, with ollama too."""
    rules, full_from = replace(rules, system_prompt=inputs.SYSTEM_PROMPT), 11
    makers = {
        _SENT: partial(ours.Json, rules),
        _TYPED: partial(ours.InTerminal, rules, pasted=full_from),
        **servers(rules, "-fa off", base=CACHE_REUSE),
        "ollama": partial(Ollama, rules, flash=False),
        "ollama, flash attention": partial(Ollama, rules, flash=True),
    }
    with running(makers) as contenders:
        for peer in islice(contenders.values(), 2, None):
            peer.ask("Say only: ready.")  # chatwin too has prefilled its system prompt by now
            peer.clear()
        timings = take_turns(contenders, inputs.turns()[:20])
        memory = {name: megabytes(contender.pid) for name, contender in contenders.items()}
        echoes = contenders[_TYPED].echoes

    def row(name: str, each: list[Timing]) -> tuple[str, ...]:
        full, whole = each[full_from:], sum(turn.total for turn in each)
        waits = f"{mean_wait(full):.3f} s", f"{max(turn.wait for turn in full):.2f} s"
        return name, *waits, f"{rate(each):.1f}", f"{whole:.0f} s", f"{memory[name]:.0f} MB"

    heading = ("", "WAIT, FULL", "WORST", "TOKENS/S", "WHOLE CHAT", "MEMORY")
    report("A chat of 20 turns", [heading, *map(row, timings, timings.values())])
    slowest = statistics.quantiles(echoes, n=100)[-1] * 1000
    verdict("key to echo, 99th percentile", slowest, 30, " ms", most=True)
