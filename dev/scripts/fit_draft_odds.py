"""Fit the odds that a draft token is accepted: `make odds`.

Each model answers draft_prompts.toml once, and the replies are kept under .cache. A logistic
regression on them gives `speculation.ODDS`. The replies are then replayed through the drafter at
this machine's batch costs, so that any change to the drafter can be judged in seconds.
"""

import argparse
import json
import os
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chatwin.engine.tuning import hardware
from chatwin.engine.tuning.costs import batch_costs
from chatwin.generation.speculation import ODDS, Drafter, Match
from chatwin.llama.context import Context
from chatwin.llama.model import Model
from chatwin.models import catalog
from dev.bench.contest import SUBJECTS, report
from dev.harness import ROOT, environment
from dev.harness.json_client import JsonClient, only

_PROMPTS = tomllib.loads(Path(__file__).with_name("draft_prompts.toml").read_text())
_RECORDINGS = ROOT / ".cache" / "draft-replies"


class Stream(NamedTuple):
    kind: str
    prompt: list[int]  # ends with the token that ends a turn
    reply: list[int]


def recorded(model: Path) -> list[dict]:
    """Replies, greedy and sampled by turns. An interrupted run carries on where it stopped."""
    _RECORDINGS.mkdir(parents=True, exist_ok=True)
    flags = "--ctx", 512, "--seed", 1, "--think", "off", "--no-save"
    with (_RECORDINGS / f"{model.stem}.jsonl").open("a+") as file:
        file.seek(0)
        rows = list(map(json.loads, file))
        known = {row["message"] for row in rows}
        missing = [
            {"kind": kind, "message": message, "temp": temp}
            for kind, messages in _PROMPTS.items()
            for message, temp in zip(messages, cycle([0, 0.8]))
            if message not in known
        ]
        if not missing:
            return rows
        with JsonClient("-m", model, *flags) as chat:
            for row in missing:
                longest = 112 if row["kind"] == "free" else 192
                for command in ("/clear", f"/set temp {row['temp']}", f"/set max-tokens {longest}"):
                    chat.ask(command=command)
                rows.append(row | {"reply": only(chat.ask(user=row["message"]), "reply")["text"]})
                print(json.dumps(rows[-1]), file=file, flush=True)
    return rows


def fit(streams: Sequence[Stream]) -> list[float]:
    """Logistic regression, by Newton's method."""
    features, hits = map(np.array, zip(*_predictions(streams), strict=True))
    weights = np.zeros(len(ODDS))
    for _ in range(20):
        chances = 1 / (1 + np.exp(-features @ weights))
        curvature = (features.T * chances * (1 - chances)) @ features
        weights += np.linalg.solve(curvature, features.T @ (hits - chances))
    return weights.round(1).tolist()


def _predictions(streams: Sequence[Stream]) -> Iterator[tuple[tuple[float, ...], bool]]:
    for stream in streams:
        match = Match()
        match.restart(stream.prompt)
        for token in stream.reply:
            if match.following(1) not in ([], stream.prompt[-1:]):
                yield match.features(), match.following(1) == [token]
            match.add(token)


def replay(stream: Stream, costs: dict[int, float], odds: Sequence[float]) -> float:
    """The time that the reply would take, in single tokens."""
    drafter = Drafter(costs, stream.prompt[-1].__eq__, repeatable=True, odds=odds)
    drafter.restart(stream.prompt)
    spent, draft = 0.0, []
    for token in stream.reply:
        drafter.add(token)
        if draft[:1] == [token]:
            del draft[0]
        else:
            draft = drafter.draft(max(costs))
            spent += costs.get(1 + len(draft), 1)
    return spent


def speed_ups(streams: list[Stream], costs: dict[int, float], odds: Sequence[float]) -> list[str]:
    """For each kind of prompt: on all of them, and on the worst."""
    cells = []
    for kind in _PROMPTS:
        chosen = [stream for stream in streams if stream.kind == kind]
        tokens, spent = np.transpose([(len(s.reply), replay(s, costs, odds)) for s in chosen])
        cells.append(f"{tokens.sum() / spent.sum():.2f}x ({min(tokens / spent):.2f}x)")
    return cells


def measured(path: Path) -> tuple[list[Stream], dict[int, float]]:
    rows, model = recorded(path), Model(path)
    context = Context(model, size=256, threads=hardware.usable_cores(), batch=128, flash=False)
    streams = [
        Stream(r["kind"], [*model.tokenize(r["message"]), model.eos], model.tokenize(r["reply"]))
        for r in rows
    ]
    return streams, batch_costs(context)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make odds ARGS=", description=__doc__)
    parser.add_argument("models", nargs="*", default=SUBJECTS)
    names = parser.parse_args().models
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(environment(Path(scratch)))
        subjects = {file.name: measured(file.path) for file in map(catalog.obtain, names)}

    fitted = fit([stream for streams, _ in subjects.values() for stream in streams])
    fits = [(name, str(fit(streams))) for name, (streams, _) in subjects.items()]
    report("Odds", [*fits, ("all together", str(fitted)), ("in use", str(list(ODDS)))])
    rows = [
        (name, label, *speed_ups(streams, costs, odds))
        for name, (streams, costs) in subjects.items()
        for label, odds in {"in use": ODDS, "fitted": fitted}.items()
    ]
    report("Replayed speed-up (and the worst)", [("", "ODDS", *map(str.upper, _PROMPTS)), *rows])


if __name__ == "__main__":
    main()
