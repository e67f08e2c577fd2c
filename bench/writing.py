"""Generation speed: on edits, where a reply repeats its message, and on free chat."""

import math
from contextlib import ExitStack, closing
from dataclasses import replace

from bench import inputs, ours
from bench.contest import Rules, Timing, rate, report, take_turns, verdict
from bench.peers import LlamaServer

_SPEC_TYPES = ("ngram-simple", "ngram-mod", "ngram-map-k")
_RUN = 4  # words in a row that count as copied
_TUNED_ON = 6  # the first edits were used to tune speculation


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
        verdict("nine tenths copied", mostly["chatwin"] / mostly["llama-server"], 2.3)
    every = rates["ALL"]
    verdict("all edits against the default", every["chatwin"] / every["llama-server"], 1.5)
    best = max(every[kind] for kind in _SPEC_TYPES)
    verdict("all edits against the best --spec-type", every["chatwin"] / best, 1.1)


def free_chat(rules: Rules) -> None:
    rules = replace(rules, temp=0.8)
    messages = [first for first, _ in inputs.questions().values()]
    with (
        closing(ours.InTerminal(rules, pasted=math.inf)) as usual,
        closing(ours.InTerminal(rules, "--no-speculate", pasted=math.inf)) as plain,
        closing(LlamaServer(rules)) as server,
    ):
        contenders = {"chatwin": usual, "--no-speculate": plain, "llama-server": server}
        timings = take_turns(contenders, messages[1 :: max(1, len(messages) // 8)][:8], fresh=True)
    rates = {name: rate(turns) for name, turns in timings.items()}
    rows = [(name, f"{figure:.1f}") for name, figure in rates.items()]
    report("Free chat in the terminal, default sampling", [("", "TOKENS/S"), *rows])
    verdict("free chat against llama-server", rates["chatwin"] / rates["llama-server"], 1)
    pairs = zip(timings["chatwin"], timings["--no-speculate"], strict=True)
    worst = min(rate([a]) / rate([b]) for a, b in pairs if min(a.tokens, b.tokens) > 1)
    verdict("the worst prompt against --no-speculate", worst, 0.9)


def _edit_rounds(rules: Rules, messages: list[str], kinds: tuple[str, ...]) -> dict:
    with ExitStack() as stack:
        contenders = {"chatwin": stack.enter_context(closing(ours.Json(rules)))}
        flags = {"llama-server": [], **{kind: ["--spec-type", kind] for kind in kinds}}
        for name, more in flags.items():
            contenders[name] = stack.enter_context(closing(LlamaServer(rules, *more)))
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
