"""chatwin's own costs: each feature on a small and a large input, with no peer."""

import time
from contextlib import closing
from dataclasses import replace
from itertools import cycle, islice

from huggingface_hub import snapshot_download

from chatwin.chat.chat import Chat, Exchange
from chatwin.models import catalog, names
from chatwin.options import Options
from chatwin.store.chats import Chats
from dev.bench import inputs, ours
from dev.bench.contest import Rules, report, timed
from dev.harness import ROOT, SMALL_MODEL, environment

_LENGTHS = (20, 2000)


def in_each_interface(rules: Rules) -> None:
    rules = replace(rules, ctx=512, max_tokens=1)
    ours.Json(rules).close()  # the first start probes the model
    ours.Json(replace(rules, model=catalog.obtain(SMALL_MODEL).path)).close()
    columns = {
        f"{name} {length:,}": _in_chat_of(length, rules, interface)
        for name, interface in ours.INTERFACES.items()
        for length in _LENGTHS
    }
    features = next(iter(columns.values()))
    rows = [(f, *(f"{column[f] * 1000:,.0f}" for column in columns.values())) for f in features]
    report("Milliseconds, by interface and turn", [("", *columns), *rows])


def conversion(rules: Rules) -> None:
    env, rows = environment(rules.scratch, CHATWIN_MODELS=str(rules.scratch)), []
    for repository in (SMALL_MODEL, names.STARTER):
        wanted = ["*.safetensors", "*.json"]
        folder = snapshot_download(
            repository, allow_patterns=wanted, cache_dir=ROOT / ".cache" / "hub"
        )
        rows.append((repository, f"{ours.command_seconds(env, 'pull', folder):.1f} s"))
    report("Converting safetensors to Q8_0", rows)


def _in_chat_of(length: int, rules: Rules, interface: type) -> dict[str, float]:
    short = [Exchange(message[:100], reply[:100]) for message, reply in inputs.exchanges()[:20]]
    said = tuple(islice(cycle(short), length))
    options = Options(model=str(rules.model), ctx=rules.ctx)
    with closing(Chats()) as chats:
        chats.write(Chat(options, exchanges=said, start=length - 4), None)
    ours.Json(rules, "--continue").close()  # leaves a snapshot, as any earlier sitting does
    lines = {
        "a short message": "Why is the sky blue?",
        **{line: line for line in ("/context", "/retry", "/undo", "/set ctx 600")},
        "/export": f"/export --force {rules.scratch / 'chat.md'}",
        "/model": f"/model {catalog.obtain(SMALL_MODEL).path}",
        "the message after it": "Why is the sea salty?",
        "100 KB, refused": " ".join(inputs.ROLE.split()) * (100_000 // len(inputs.ROLE)),
    }
    began = time.perf_counter()
    with closing(interface(rules, "--continue")) as chatwin:
        seconds = {"reopening": getattr(chatwin, "shown_at", time.perf_counter()) - began}
        return seconds | {name: timed(chatwin.enter, line) for name, line in lines.items()}
