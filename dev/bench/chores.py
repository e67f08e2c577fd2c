"""The work around a chat: starting, listing and saving among many, and converting a model."""

import statistics
import time
from contextlib import closing
from functools import partial
from itertools import cycle
from unittest import mock

from huggingface_hub import snapshot_download

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange
from chatwin.models import names
from chatwin.options import Options
from chatwin.store.chats import Chats
from dev.bench import inputs, ours
from dev.bench.contest import Rules, medians, report, timed, verdict
from dev.harness import ROOT, SMALL_MODEL, environment
from dev.harness.terminal import Terminal


def among_many_chats(rules: Rules) -> None:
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
