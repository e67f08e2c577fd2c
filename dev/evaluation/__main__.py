import argparse
import os
import tempfile
from pathlib import Path

from chatwin.engine.tuning import hardware
from chatwin.models import catalog, names
from dev.bench import inputs
from dev.bench.contest import SUBJECTS, Rules
from dev.evaluation import perplexity, recall, whole
from dev.harness import SMOLLM2_LARGE, environment

parser = argparse.ArgumentParser(prog="make eval ARGS=")
parser.add_argument("part", nargs="?", choices=["retrieval", "answers", "perplexity", "whole"])
parser.add_argument(
    "--model", help=f"default: {', '.join(SUBJECTS)} for perplexity, and the last for answers"
)
parser.add_argument("--scale", type=int, default=1, help="score N times as much for perplexity")
parser.add_argument("--tuning", action="store_true", help="use the facts meant for tuning")
arguments = parser.parse_args()


def rules_for(name: str) -> Rules:
    model, threads = catalog.obtain(name), hardware.usable_cores()
    print(f"\n== {model.name}, among {inputs.source()}", flush=True)
    return Rules(model.path, Path(scratch), threads, ctx=1024, max_tokens=24, scale=arguments.scale)


with tempfile.TemporaryDirectory() as scratch:
    os.environ.update(environment(Path(scratch)))
    if arguments.part in (None, "retrieval"):
        recall.retrieval(arguments.tuning)
    if arguments.part in (None, "answers"):
        recall.answers(rules_for(arguments.model or names.STARTER), arguments.tuning)
    if arguments.part in (None, "perplexity"):
        for subject in [arguments.model] if arguments.model else SUBJECTS:
            perplexity.compare(rules_for(subject))
    if arguments.part in (None, "whole"):
        whole.report(catalog.obtain(arguments.model or SMOLLM2_LARGE).path, arguments.tuning)
