import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

from bench import inputs, peers, starting, variants, waiting, wide, writing
from bench.contest import Rules
from chatwin.models import catalog, names
from chatwin.tuning import hardware
from harness import environment

PARTS = {
    "chat": waiting.chat,
    "reread": waiting.reread,
    "edits": writing.edits,
    "free": writing.free_chat,
    "launch": starting.launch,
    "chores": starting.chores,
    "features": wide.features,
    "full": variants.full_window,
    "second-model": variants.second_model,
    "full-ollama": partial(variants.full_window, with_ollama=True),
}

parser = argparse.ArgumentParser(prog="make bench ARGS=")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
parser.add_argument("--model", default=names.STARTER)
parser.add_argument("--ctx", type=int, default=Rules.ctx)
parser.add_argument("--server-flash", choices=["on", "off"], default=Rules.server_flash)
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"there is no part {min(unknown)}")
for peer in ("llama-server", "ollama"):
    peers.program(peer)

for part in arguments.parts or [name for name in PARTS if name != "full"]:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(environment(Path(scratch)))
        model, threads = catalog.obtain(arguments.model), hardware.usable_cores()
        print(
            f"\n== {part}: {model.name}, {threads} threads",
            hardware.processor(),
            inputs.source(),
            sep=", ",
        )
        began = time.perf_counter()
        PARTS[part](
            Rules(
                model.path,
                Path(scratch),
                threads,
                arguments.ctx,
                server_flash=arguments.server_flash,
            )
        )
        print(f"({(time.perf_counter() - began) / 60:.1f} minutes)")
