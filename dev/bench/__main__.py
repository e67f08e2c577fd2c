import argparse
import os
import tempfile
import time
from pathlib import Path

from chatwin.engine.tuning import hardware
from chatwin.models import catalog, names
from dev.bench import features, inputs, overhead, peers, starting, variants, waiting, writing
from dev.bench.contest import Rules
from dev.harness import environment

AGAINST_TARGETS = {
    "chat": waiting.chat,
    "reread": waiting.reread,
    "edits": writing.edits,
    "free": writing.free_chat,
}
PARTS = AGAINST_TARGETS | {
    "q4": variants.q4,
    "wide-window": variants.wide_window,
    "second-model": variants.second_model,
    "holes": writing.after_a_large_slide,
    "vocabulary": overhead.large_vocabulary,
    "long-reply": overhead.long_reply,
    "launch": starting.launch,
    "chores": starting.chores,
    "features": features.in_each_interface,
    "conversion": features.conversion,
}

parser = argparse.ArgumentParser(prog="make bench ARGS=")
parser.add_argument(
    "parts",
    nargs="*",
    default=list(AGAINST_TARGETS),
    help=f"all, or any of {', '.join(PARTS)} (default: the first {len(AGAINST_TARGETS)})",
)
parser.add_argument("--model", default=names.STARTER)
parser.add_argument("--ctx", type=int, default=Rules.ctx)
arguments = parser.parse_args()
if unknown := set(arguments.parts) - {*PARTS, "all"}:
    parser.error(f"there is no part {min(unknown)}")
for peer in ("llama-server", "ollama"):
    peers.program(peer)

for part in PARTS if "all" in arguments.parts else arguments.parts:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(environment(Path(scratch)))
        model, threads = catalog.obtain(arguments.model), hardware.usable_cores()
        print(f"\n== {part}: {threads} threads, {hardware.processor()}, {inputs.source()}")
        began = time.perf_counter()
        PARTS[part](Rules(model.path, Path(scratch), threads, arguments.ctx))
        print(f"({(time.perf_counter() - began) / 60:.1f} minutes)", flush=True)
