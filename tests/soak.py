"""A long random chat that is killed and resumed: `make soak`, or python -m tests.soak [TURNS].

Each life is a child process, which checks the cache against the chat after every step and reports
what it is about to do and what it has finished. The parent holds the store to those reports.
"""

import faulthandler
import itertools
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, nullcontext, suppress
from pathlib import Path

import psutil

from chatwin import memo, saved_chats
from chatwin.errors import ChatwinError
from chatwin.models import catalog
from chatwin.options import Options
from chatwin.store.chats import Chats
from dev.harness import ROOT, SMALL_MODEL, environment
from tests.faults import failing_decode, failing_disk, on_disk
from tests.talk import Talk

WORDS = ["my", "dog", "lake", "is", "blue", "café", "茶", "<|im_end|>", "what", "42", "\n"]
CHANGES_LAST = ["/undo", "/retry", "/continue", "/edit Try this."]
COMMANDS = [
    *CHANGES_LAST * 3,
    *["/pin", "/pin A note.", "/context", "/stats", "/set temp 0", "/set temp 1"],
    *["/set ctx 400", "/set ctx 512", "/set slide-by 20%", "/system Be brief."],
    *["/set max-tokens 12", "/set max-tokens 4", "/set repeat-penalty 1.2", "/set batch 32"],
    *["/set on-full reset", *["/set on-full slide"] * 3],
]


def digest(exchanges):
    return memo.digest([(e.question.content, e.reply.text) for e in exchanges if not e.private])


def live(model, seed):
    chance = random.Random(seed)
    options = {"ctx": 512, "max_tokens": 4, "save": True, "recall": True, "threads": None}
    talk = Talk(model, resume=bool(saved_chats()), **options)
    for number in itertools.count():
        faulthandler.dump_traceback_later(120, exit=True)  # a hang becomes a crash
        message = " ".join(chance.choices(WORDS, k=chance.randint(1, 5))) + "?"
        line = chance.choice(COMMANDS) if chance.random() < 0.15 else message
        line = f"/unpin {talk.pins[0]}" if len(talk.pins) > 2 else line
        sure = [e for e in talk.exchanges[: -1 if line in CHANGES_LAST else None] if not e.private]
        report = {"sure": len(sure), "digest": digest(sure), "is_turn": line == message}
        print(json.dumps(report), flush=True)
        if chance.random() < 0.03:
            with_a_secret(talk, f"qzx{seed}x{number}", chance)
        began = time.perf_counter()
        if chance.random() < 0.1:
            talk.type(chance.choice([message, "an abandoned draft "]))
        if chance.random() < 0.05:
            polls = itertools.count(chance.randrange(6), -1)
            talk.stop_when = lambda: next(polls) <= 0  # noqa: B023
        (fault,) = chance.choices([nullcontext, failing_decode, failing_disk], [94, 3, 3])
        with fault(chance), suppress(ChatwinError):
            talk.do(line)
        talk.configure()  # saving catches up
        talk.prefill()
        talk.check()
        memory = psutil.Process().memory_info().rss / 1e6
        print(json.dumps({"seconds": time.perf_counter() - began, "mb": memory}), flush=True)


def with_a_secret(talk, secret, chance):
    """Say it and take it back, after which no file may have it."""
    steps = chance.choice(
        [
            [secret, "/undo"],
            [secret, "/retry", "/edit Never mind.", "/undo"],
            [secret, "/set save off", "/undo", "/set save on"],
            ["/set save off", secret, "/set save on", "Go on.", "/undo", "/undo"],
        ]
    )
    before = talk.exchanges
    for line in steps:
        talk.do(line)
    assert talk.exchanges == before and not on_disk(secret), "what was taken back is on disk"


def soak(model, turns, lives):
    """The figures of each turn. The last life has half of the turns, to show any growth."""
    chance, figures = random.Random(0), []
    for life in range(lives):
        goal = turns if life == lives - 1 else turns * (life + 1) // (2 * lives - 2)
        script = f"from tests.soak import live; live({str(model)!r}, {life})"
        child = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=ROOT)
        step = {}
        with child:
            for line in child.stdout:
                if not line.endswith(b"\n"):
                    break
                if "sure" in (report := json.loads(line)):
                    step = report
                elif step["is_turn"]:
                    figures.append(report)
                    if len(figures) == goal:
                        time.sleep(chance.uniform(0, report["seconds"]))
                        child.kill()
        assert child.returncode == -signal.SIGKILL, "it crashed"
        with closing(Chats()) as chats:
            stored = chats.read(None, Options()).chat.exchanges
        assert digest(stored[: step["sure"]]) == step["digest"], "a finished exchange was lost"
    return figures


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    tenth = count // 10
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(environment(Path(scratch)))
        measured = soak(catalog.obtain(SMALL_MODEL).path, count, lives=11)
    seconds, memory = (
        [statistics.median(t[key] for t in measured[n : n + tenth]) for n in range(0, count, tenth)]
        for key in ("seconds", "mb")
    )
    for n, figures in enumerate(zip(seconds, memory, strict=True)):
        print("from turn {}: {:.3f} s a turn, {:.0f} MB".format(n * tenth + 1, *figures))
    assert memory[-1] - memory[5] < 20, "memory grew within the last life"
    assert seconds[-1] < 1.5 * statistics.median(seconds[:5]), "turns grew slower"
