"""A short comparison in a window filled beforehand, for another quantisation, window or model."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import cycle

from chatwin.models import catalog, names
from dev.bench import inputs, ours, writing
from dev.bench.contest import Rules, mean_wait, rate, report, running, take_turns
from dev.bench.peers import CACHE_REUSE, LlamaServer, both_ways

_SECOND_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_WARM_UP, _TURNS = slice(9, 11), slice(11, 15)  # the first in a full window in the 20-turn chat


def q4(rules: Rules) -> None:
    rules = replace(rules, model=catalog.obtain(f"{names.STARTER}:Q4_0").path)
    _full_window(replace(rules, max_tokens=96))
    writing.two_edits(rules)


def wide_window(rules: Rules) -> None:
    _full_window(replace(rules, ctx=4096, max_tokens=64))


def second_model(rules: Rules) -> None:
    """In a smaller window, as this model reads five times slower."""
    rules = replace(rules, model=catalog.obtain(_SECOND_MODEL).path, ctx=768)
    _full_window(replace(rules, max_tokens=32))
    writing.two_edits(replace(rules, max_tokens=96))


def _full_window(rules: Rules) -> None:
    rules, given = replace(rules, role=inputs.ROLE), []
    with closing(ours.Json(rules)) as filler:
        for message, reply in cycle(inputs.exchanges()):
            used = filler.client.ready["used"]
            given.append((message, reply[:200]))
            filler.give(*given[-1])
            if filler.client.ready["used"] < used:  # it has slid
                break
    makers = {
        "chatwin, typed": partial(ours.InTerminal, rules, "--continue", pasted=2),
        "chatwin, sent at once": partial(ours.Json, rules, "--continue"),
    }
    servers = both_ways("llama-server --cache-reuse", LlamaServer, rules, *CACHE_REUSE)
    with running(makers | servers) as contenders:
        for name in servers:
            contenders[name].history += given
        take_turns(contenders, inputs.turns()[_WARM_UP])
        timings = take_turns(contenders, inputs.turns()[_TURNS])
    rows = [(name, f"{mean_wait(t):.3f} s", f"{rate(t):.1f}") for name, t in timings.items()]
    title = f"Four turns of {rules.model.stem} in a full window of {rules.ctx:,}"
    report(title, [("", "WAIT", "TOKENS/S"), *rows])
