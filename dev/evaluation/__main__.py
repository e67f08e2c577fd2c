import argparse
import os
import tempfile
from functools import cache
from pathlib import Path

from chatwin.engine.tuning import hardware
from chatwin.models import catalog, names
from dev.bench import inputs
from dev.bench.contest import SUBJECTS, Rules
from dev.evaluation import data, documents, growth, perplexity, recall, whole
from dev.harness import SMOLLM2_LARGE, environment, models

parser = argparse.ArgumentParser(prog="make eval ARGS=")
parser.add_argument(
    "part",
    nargs="?",
    choices=["retrieval", "answers", "documents", "pdf", "growth", "perplexity", "scope", "whole"],
)
parser.add_argument(
    "--model", help=f"default: {', '.join(SUBJECTS)} for perplexity, and the last for answers"
)
parser.add_argument(
    "--scale", type=int, default=1, help="score N times as much, where that is slow"
)
parser.add_argument("--tuning", action="store_true", help="use the part meant for tuning")
arguments = parser.parse_args()


def rules_for(name: str) -> Rules:
    model, threads = catalog.obtain(name), hardware.usable_cores()
    print(f"\n== {model.name}, among {inputs.source()}", flush=True)
    return Rules(model.path, Path(scratch), threads, ctx=1024, max_tokens=24, scale=arguments.scale)


@cache
def stand_in() -> Path:
    """For the parts that generate nothing."""
    source = catalog.obtain(arguments.model or names.STARTER).path
    return models.tiny_with_tokenizer_of(source, Path(scratch, "stand-in.gguf"))


def is_wanted_with_data(part: str) -> bool:
    if arguments.part in (None, part) and not data.is_there():
        print(f"Skipped what needs CHATWIN_DATA in: {part}")
    return arguments.part in (None, part) and data.is_there()


with tempfile.TemporaryDirectory() as scratch:
    os.environ.update(environment(Path(scratch)))
    if arguments.part in (None, "retrieval"):
        recall.retrieval(stand_in(), arguments.tuning)
    if is_wanted_with_data("retrieval"):
        recall.locomo(stand_in(), arguments.tuning)
        documents.retrieval(stand_in(), arguments.tuning)
    if is_wanted_with_data("documents"):
        documents.answers(rules_for(arguments.model or SMOLLM2_LARGE), arguments.tuning)
    if is_wanted_with_data("pdf"):
        documents.pdf(rules_for(arguments.model or names.STARTER))
    if arguments.part in (None, "growth"):
        growth.documents(stand_in())
        growth.chats(stand_in())
    if arguments.part in (None, "answers"):
        recall.answers(rules_for(arguments.model or names.STARTER), arguments.tuning)
    if arguments.part in (None, "perplexity"):
        for subject in [arguments.model] if arguments.model else SUBJECTS:
            perplexity.compare(rules_for(subject))
    if is_wanted_with_data("scope"):
        whole.scopes(stand_in(), arguments.tuning)
    if is_wanted_with_data("whole"):
        whole.planted(catalog.obtain(arguments.model or SMOLLM2_LARGE).path)
