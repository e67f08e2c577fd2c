import argparse
import os
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from chatwin.models import catalog
from dev.harness import SMALL_MODEL, calling, environment, vision
from tests.soak.lives import soak

PROJECTORS = {
    "plain": "qwen2vl_merger",
    "m-rope": "qwen2vl_merger",
    "hybrid": "qwen2vl_merger",
    "sliding-window": "gemma3",
}
SUBJECTS = [*PROJECTORS, "135M"]


def options_for(subject, folder):
    if subject not in PROJECTORS:
        return {"model": catalog.obtain(SMALL_MODEL).path, "threads": None}
    return {
        "model": calling.tiny(folder / "tiny.gguf", subject),
        "mmproj": vision.tiny_projector(folder / "projector.gguf", PROJECTORS[subject]),
    }


def judge(turns):
    size = len(turns) // 10
    tenths = [turns[n * size : (n + 1) * size] for n in range(10)]
    seconds, memory = (
        [statistics.median(turn[key] for turn in tenth) for tenth in tenths]
        for key in ("seconds", "mb")
    )
    for n, figures in enumerate(zip(seconds, memory, strict=True)):
        print("from turn {}: {:.3f} s a turn, {:.0f} MB".format(n * size + 1, *figures))
    seen = Counter(kind for turn in turns for kind in turn["seen"])
    print("turns with:", ", ".join(f"{kind} {count}" for kind, count in seen.most_common()))
    assert memory[-1] - memory[5] < 20, "memory grew within the last life"
    assert seconds[-1] < 1.5 * statistics.median(seconds[:5]), "turns grew slower"


parser = argparse.ArgumentParser(prog="make soak ARGS=")
parser.add_argument("turns", nargs="?", type=int, default=2000, help="for each model")
parser.add_argument("--model", choices=SUBJECTS, help="a tiny kind, or the 135M (default: each)")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

for subject in [arguments.model] if arguments.model else SUBJECTS:
    print(f"== {subject}, seed {arguments.seed}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(environment(Path(scratch, "home")))
        judge(soak(options_for(subject, Path(scratch)), arguments.turns, 11, arguments.seed))
