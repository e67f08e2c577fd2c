"""Do the time and the memory of search grow no faster than the text?"""

import multiprocessing
import os
import random
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

from chatwin import Session
from chatwin.chat.messages import File
from dev.bench import inputs
from dev.bench.contest import megabytes, timed, verdict
from dev.evaluation.probing import recalled, work_ahead

_MEGABYTES = (6, 60)
_QUESTION = "Which function finds the longest common subsequence?"
_EXCHANGES = (20, 10_000)
_UNRELATED = ["Explain how a {} works.", "Who invented the {}?", "Write a haiku about a {}."]
_THINGS = ["barometer", "zip fastener", "harpsichord", "lighthouse", "telegraph", "sundial"]


def documents(model: Path) -> None:
    """Each size has a process of its own, so that none reuses memory which another has freed."""
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        small, large = pool.map(_first_question, [model] * 2, _MEGABYTES)
    for size, (seconds, memory) in zip(_MEGABYTES, (small, large), strict=True):
        print(f"{size} MB: {seconds:.1f} s to the first passages, and {memory:.0f} MB of memory")
    verdict("the time for ten times the text", large[0] / small[0], 10, most=True)
    verdict("the memory for ten times the text", large[1] / small[1], 10, most=True)


def chats(model: Path) -> None:
    """A tiny model takes next to no time, so all of this wait is chatwin's own."""
    waits = []
    said = ((message[:200], reply[:200]) for message, reply in cycle(inputs.exchanges()))
    with Session(model=model, ctx=1024, max_tokens=1, threads=1) as session:
        for length in _EXCHANGES:
            for exchange in islice(said, length - len(session.exchanges)):
                session.add(*exchange)
            work_ahead(session)
            messages = (wording.format(thing) for wording in _UNRELATED for thing in _THINGS)
            quiet = [message for message in messages if not recalled(session, message)]
            waits.append(1000 * statistics.median(timed(recalled, session, m) for m in quiet))
            print(f"A turn that recalls nothing, at exchange {length:,}: {waits[-1]:.1f} ms")
    verdict("the wait on such a turn", waits[-1], 30, " ms", most=True)


def _first_question(model: Path, size: int) -> tuple[float, float]:
    words, chance = inputs.long_text(0, 50_000).split(), random.Random(1)
    with Session(model=model, ctx=2048, max_tokens=1, threads=1) as session:
        assert recalled(session, _QUESTION, [File("loads-the-embedder.txt", " ".join(words))])
        before = megabytes(os.getpid())
        lines = (
            f"{n} {' '.join(chance.choices(words, k=20))[:90]:<90}" for n in range(size * 10**4)
        )
        file = File("large.txt", "\n".join(lines))
        began = time.perf_counter()
        assert recalled(session, _QUESTION, [file]), "it was gone through whole, not searched"
        return time.perf_counter() - began, megabytes(os.getpid()) - before
