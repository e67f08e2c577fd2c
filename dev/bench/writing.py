"""Generation speed: on edits, where a reply repeats its message, and on free chat."""

import math
from dataclasses import replace
from functools import partial

from dev.bench import inputs, ours
from dev.bench.contest import Rules, Timing, best, rate, report, running, take_turns, verdict
from dev.bench.peers import CACHE_REUSE, LlamaServer, both_ways

_SERVER = "llama-server"
_SPEC_TYPES = ("ngram-simple", "ngram-mod", "ngram-map-k")
_RUN = 4  # words in a row that count as copied
_TUNED_ON = 14  # speculation was tuned on the first edits, and on those from the 31st on


def edits(rules: Rules) -> None:
    messages = inputs.edits(8, skip=_TUNED_ON)
    rules = replace(rules, max_tokens=256)
    greedy = _edit_rounds(rules, messages, _SPEC_TYPES)
    sampled = _edit_rounds(replace(rules, temp=0.8), messages[:4], ())

    fair, fair_sampled = _without_loops(greedy), _without_loops(sampled)
    copied = [n for n in fair if _copied_share(greedy["chatwin"][n].text, messages[n]) >= 0.9]
    groups = {"NINE TENTHS COPIED": (greedy, copied), "ALL": (greedy, fair)}
    groups["ALL, SAMPLED"] = sampled, fair_sampled
    rates = {
        label: {name: rate(turns[n] for n in chosen) for name, turns in timings.items() if chosen}
        for label, (timings, chosen) in groups.items()
    }
    heading = ("", *(f"{label} ({len(chosen)})" for label, (_, chosen) in groups.items()))
    rows = [(n, *(f"{r[n]:.1f}" if n in r else "" for r in rates.values())) for n in greedy]
    report("Tokens a second on edits", [heading, *rows])
    if mostly := rates["NINE TENTHS COPIED"]:
        verdict("nine tenths copied", mostly["chatwin"] / best(max, mostly, _SERVER), 2.3)
    every = rates["ALL"]
    verdict("all edits against the default", every["chatwin"] / best(max, every, _SERVER), 1.5)
    speculating = best(max, every, *_SPEC_TYPES)
    verdict("all edits against the best --spec-type", every["chatwin"] / speculating, 1.1)


def free_chat(rules: Rules) -> None:
    rules = replace(rules, temp=0.8)
    messages = [first for first, _ in inputs.questions().values()]
    makers = {
        "chatwin": partial(ours.InTerminal, rules, pasted=math.inf),
        "--no-speculate": partial(ours.InTerminal, rules, "--no-speculate", pasted=math.inf),
        "--flash-attn on": partial(ours.InTerminal, rules, "--flash-attn", "on", pasted=math.inf),
        **both_ways(_SERVER, LlamaServer, rules),
    }
    with running(makers) as contenders:
        timings = take_turns(contenders, messages[1 :: max(1, len(messages) // 8)][:8], fresh=True)
    rates = {name: rate(turns) for name, turns in timings.items()}
    rows = [(name, f"{figure:.1f}") for name, figure in rates.items()]
    report("Free chat in the terminal, default sampling", [("", "TOKENS/S"), *rows])
    verdict("free chat against llama-server", rates["chatwin"] / best(max, rates, _SERVER), 1)
    pairs = zip(timings["chatwin"], timings["--no-speculate"], strict=True)
    worst = min(rate([a]) / rate([b]) for a, b in pairs if min(a.tokens, b.tokens) > 1)
    verdict("the worst prompt against --no-speculate", worst, 0.9)


def two_edits(rules: Rules) -> None:
    timings = _edit_rounds(rules, inputs.edits(2, skip=_TUNED_ON), ("ngram-simple",))
    fair = _without_loops(timings)
    rows = [(name, f"{rate(t[n] for n in fair):.1f}") for name, t in timings.items() if fair]
    report(f"Edits ({len(fair)})", [("", "TOKENS/S"), *rows])


def after_a_large_slide(rules: Rules) -> None:
    """A pasted file leaves the window, and what stays lies at the far end of the cache."""
    rules = replace(rules, max_tokens=96)
    makers = {
        "chatwin": partial(ours.Json, rules, "--no-speculate"),
        **both_ways("llama-server --cache-reuse", LlamaServer, rules, *CACHE_REUSE),
    }
    file = "\n\n".join([inputs.ROLE] * (rules.ctx * 3 // 4 // inputs.ROLE_TOKENS))
    with running(makers) as contenders:
        for contender in contenders.values():
            contender.give(file, "I have read it.")
        timings = take_turns(contenders, inputs.turns()[:7])
    rows = [(name, f"{rate(t[:1]):.1f}", f"{rate(t[-2:]):.1f}") for name, t in timings.items()]
    report("Tokens a second", [("", "WITH THE FILE", "ONCE IT HAS LEFT"), *rows])


def _edit_rounds(rules: Rules, messages: list[str], kinds: tuple[str, ...]) -> dict:
    makers = {"chatwin": partial(ours.Json, rules), **both_ways(_SERVER, LlamaServer, rules)}
    for kind in kinds:
        makers |= both_ways(kind, LlamaServer, rules, "--spec-type", kind)
    with running(makers) as contenders:
        return take_turns(contenders, messages, fresh=True)


def _runs(text: str, length: int) -> list[tuple[str, ...]]:
    words = text.split()
    return [tuple(words[start : start + length]) for start in range(len(words) - length + 1)]


def _copied_share(reply: str, message: str) -> float:
    known = set(_runs(message, _RUN))
    starts = [start for start, run in enumerate(_runs(reply, _RUN)) if run in known]
    return len({start + n for start in starts for n in range(_RUN)}) / max(1, len(reply.split()))


def _without_loops(timings: dict[str, list[Timing]]) -> list[int]:
    """A reply that repeats itself is fast for a worthless reason, so its round does not count."""

    def loops(reply: Timing) -> bool:
        runs = _runs(reply.text, 10)
        return len(set(runs)) < 0.8 * len(runs)

    rounds = zip(*timings.values(), strict=True)
    return [number for number, replies in enumerate(rounds) if not any(map(loops, replies))]
