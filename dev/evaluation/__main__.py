import argparse
import os
import tempfile
from pathlib import Path

from chatwin.engine.tuning import hardware
from chatwin.models import catalog, names
from dev.bench import inputs
from dev.bench.contest import Rules
from dev.evaluation import perplexity, recall
from dev.harness import environment

parser = argparse.ArgumentParser(prog="make eval ARGS=")
parser.add_argument("part", nargs="?", choices=["retrieval", "answers", "perplexity"])
parser.add_argument("--model", default=names.STARTER)
parser.add_argument("--tuning", action="store_true", help="use the facts meant for tuning")
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    os.environ.update(environment(Path(scratch)))
    model = catalog.obtain(arguments.model)
    rules = Rules(model.path, Path(scratch), hardware.usable_cores(), ctx=1024, max_tokens=24)
    print(f"{model.name}, among {inputs.source()}")
    if arguments.part in (None, "retrieval"):
        recall.retrieval(arguments.tuning)
    if arguments.part in (None, "answers"):
        recall.answers(rules, arguments.tuning)
    if arguments.part in (None, "perplexity"):
        perplexity.compare(rules)
