"""chatwin's own costs: each feature on a small and a large input, with no peer."""

import statistics
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from unittest import mock

from huggingface_hub import snapshot_download

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange
from chatwin.models import catalog, names
from chatwin.options import Options
from chatwin.store.chats import Chats
from dev.bench import inputs, ours
from dev.bench.contest import Rules, medians, report, timed, verdict
from dev.harness import ROOT, SMALL_MODEL, environment
from dev.harness.terminal import Terminal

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


def chores(rules: Rules) -> None:
    env, exchanges = environment(rules.scratch / "many"), cycle(inputs.exchanges())
    writes = []
    with mock.patch.dict("os.environ", env), closing(Chats()) as chats:
        for _ in range(10_000):
            chat = Chat(Options(), exchanges=tuple(Exchange.of(*next(exchanges)) for _ in range(2)))
            writes.append(timed(chats.write, chat, None))

    def first_key() -> float:
        began = time.perf_counter()
        with Terminal("-m", rules.model, env=env) as terminal:
            terminal.press("x")
            return terminal.wait(lambda: "> x" in terminal.text) - began

    limits = {"--help": 0.2, "--version": 0.2, "chats": 0.5, "chats search the": 0.5}
    timers = {line: partial(ours.command_seconds, env, *line.split()) for line in limits}
    seconds = medians({**timers, "first key": first_key})
    report("With 10,000 saved chats", [("one save", f"{statistics.mean(writes) * 1000:.2f} ms")])
    for name, figure in seconds.items():
        verdict(name, figure, limits.get(name, 0.5), " s", most=True)
    with closing(ours.Json(rules)) as client:
        turn = client.ask(inputs.turns()[0]).total
    saves = 2 + turn / 2  # the message, the reply, and one every two seconds between
    verdict("saving, of a turn", 100 * saves * statistics.mean(writes) / turn, 1, "%", most=True)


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
    short = [Exchange.of(message[:100], reply[:100]) for message, reply in inputs.exchanges()[:20]]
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
        "100 KB, refused": " ".join(inputs.SYSTEM_PROMPT.split())
        * (100_000 // len(inputs.SYSTEM_PROMPT)),
    }
    began = time.perf_counter()
    with closing(interface(rules, "--continue")) as chatwin:
        seconds = {"reopening": getattr(chatwin, "shown_at", time.perf_counter()) - began}
        return seconds | {name: timed(chatwin.enter, line) for name, line in lines.items()}
