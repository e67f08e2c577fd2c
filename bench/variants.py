"""A short comparison in a window filled beforehand, for other models, quantisations and windows."""

from contextlib import closing
from dataclasses import replace
from itertools import cycle

from bench import inputs, ours
from bench.contest import Rules, mean_wait, rate, report, take_turns
from bench.peers import LlamaServer


def full_window(rules: Rules) -> None:
    rules = replace(rules, role=inputs.ROLE, max_tokens=48)
    with (
        closing(ours.Json(rules)) as chatwin,
        closing(LlamaServer(rules, "--cache-reuse", "32")) as server,
    ):
        for message, reply in cycle(inputs.exchanges()):
            if chatwin.client.ready["used"] > rules.ctx - 420:
                break
            for contender in (chatwin, server):
                contender.give(message, reply[:200])
        server.ask("Say only: ready.")
        server.history.pop()
        contenders = {"chatwin": chatwin, "llama-server --cache-reuse": server}
        timings = take_turns(contenders, inputs.turns()[:5])
    rows = [(name, f"{mean_wait(t):.2f} s", f"{rate(t):.1f}") for name, t in timings.items()]
    report(f"Five turns in a full window of {rules.ctx:,}", [("", "WAIT", "TOKENS/S"), *rows])
