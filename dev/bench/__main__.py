import argparse
import os
import tempfile
import time
from pathlib import Path

from chatwin.engine.tuning import hardware
from chatwin.models import catalog, names
from dev.bench import (
    chores,
    features,
    generation,
    inputs,
    overhead,
    schemas,
    seeing,
    serving,
    starting,
    waiting,
)
from dev.bench.contest import SUBJECTS, Rules
from dev.harness import SMALL_MODEL, environment, vision

MAIN_PARTS = {
    "turns": waiting.turns,
    "prefill": waiting.prefill,
    "free": generation.free,
    "edits": generation.edits,
    "launch": starting.launch,
}
PARTS = MAIN_PARTS | {
    "chat": waiting.chat,
    "resume": starting.resume,
    "schemas": schemas.records,
    "chores": chores.among_many_chats,
    "features": features.in_each_interface,
    "conversion": chores.conversion,
    "images": seeing.images,
    "vocabulary": overhead.large_vocabulary,
    "long-reply": overhead.long_reply,
    "serve-everything": serving.everything,
    "serve-trimmed": serving.trimmed,
    "serve-generation": serving.generation,
    "serve-load": serving.load,
}

parser = argparse.ArgumentParser(prog="make bench ARGS=")
parser.add_argument(
    "parts",
    nargs="*",
    default=list(MAIN_PARTS),
    help=f"any of {', '.join(PARTS)} (default: the first {len(MAIN_PARTS)})",
)
parser.add_argument(
    "--model",
    help=f"default: {', '.join(SUBJECTS)} for the first {len(MAIN_PARTS)} parts, else the last",
)
parser.add_argument("--scale", type=int, default=1, help="run those parts for N times the rounds")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"there is no part {min(unknown)}")
if forced := os.environ.get("OPENBLAS_CORETYPE"):
    print(f"OPENBLAS_CORETYPE holds OpenBLAS to its {forced} kernels, which may be slower.")

for part in arguments.parts:
    usual = SUBJECTS if part in MAIN_PARTS else [names.STARTER]
    usual = [str(vision.smolvlm())] if part == "images" else usual
    usual = [SMALL_MODEL] if part == "features" else usual
    for subject in [arguments.model] if arguments.model else usual:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ.update(environment(Path(scratch)))
            model, threads = catalog.obtain(subject), hardware.usable_cores()
            machine = f"{threads} threads of {hardware.processor()}"
            print(f"\n== {part}: {model.name}, {machine}, {inputs.source()}", flush=True)
            began = time.perf_counter()
            PARTS[part](Rules(model.path, Path(scratch), threads, scale=arguments.scale))
            print(f"({time.perf_counter() - began:.0f} s)", flush=True)
