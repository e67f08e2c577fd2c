"""Generation speed: on free chat, and on edits, where a reply repeats some of its message."""

from dataclasses import replace
from functools import partial

from dev.bench import inputs, ours
from dev.bench.contest import (
    Rules,
    Timing,
    against_server,
    rate,
    report,
    running,
    take_turns,
    verdict,
)
from dev.bench.peers import servers

_OURS, _PLAIN = "chatwin", "chatwin --no-speculate"
# Its default sizes, 12 and 48, draft too late and too far for a CPU. 15 fills a batch of 16.
_NGRAMS = "--spec-type ngram-simple --spec-ngram-simple-size-n 6 --spec-ngram-simple-size-m 15"


def free(rules: Rules) -> None:
    """Opening questions of every category, sampled."""
    openings = [first for first, _ in inputs.questions().values() if len(first) < 300]
    count = 5 * rules.scale
    messages = openings[:: max(1, len(openings) // count)][:count]
    timings = _rounds(replace(rules, temp=0.8, max_tokens=64), messages, "-fa off")
    _compare("free text", timings, {"ALL": range(len(messages))}, 1.0)


def edits(rules: Rules) -> None:
    """Greedy, so that the contenders give much the same replies."""
    kinds, messages = zip(*inputs.edits(3 * rules.scale), strict=True)
    timings = _rounds(replace(rules, max_tokens=80), messages, _NGRAMS, f"{_NGRAMS} -fa off")
    # A reply that repeats itself is fast for a worthless reason, so its round does not count.
    rounds = enumerate(zip(*timings.values(), strict=True))
    fair = [number for number, replies in rounds if not any(map(_loops, replies))]
    groups = {kind.upper(): [n for n in fair if kinds[n] == kind] for kind in kinds}
    _compare("edits", timings, {**groups, "ALL": fair}, 1.3)


def _rounds(rules: Rules, messages: list[str], *settings: str) -> dict[str, list[Timing]]:
    makers = {
        _OURS: partial(ours.Json, rules),
        _PLAIN: partial(ours.Json, rules, "--no-speculate"),
        **servers(rules, *settings),
    }
    with running(makers) as contenders:
        return take_turns(contenders, messages, fresh=True)


def _compare(what: str, timings: dict[str, list[Timing]], groups: dict, target: float) -> None:
    """`groups` gives the numbers of the rounds that each column counts."""
    rates = {
        f"{label} ({len(chosen)})": {
            name: rate(replies[n] for n in chosen) for name, replies in timings.items()
        }
        for label, chosen in groups.items()
        if chosen
    }
    rows = [(name, *(f"{column[name]:.1f}" for column in rates.values())) for name in timings]
    report(f"Tokens a second on {what}", [("", *rates), *rows])
    for label, column in rates.items():
        seconds = {name: 1 / figure for name, figure in column.items()}
        against_server(f"{what}, {label.lower()}", seconds, _OURS, target)
    pairs = zip(timings[_OURS], timings[_PLAIN], strict=True)
    gains = [rate([a]) / rate([b]) for a, b in pairs if min(a.tokens, b.tokens) > 1]
    print(f"Each prompt against --no-speculate: {', '.join(f'{gain:.2f}' for gain in gains)}")
    verdict("the worst of them", min(gains), 0.95)


def _loops(reply: Timing) -> bool:
    words = reply.text.split()
    runs = [tuple(words[start : start + 10]) for start in range(len(words) - 9)]
    return len(set(runs)) < 0.8 * len(runs)
