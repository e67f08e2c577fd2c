"""Are facts answered once they have left the window, and how often does recall fire needlessly?"""

import statistics
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from chatwin import Session, events
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange
from chatwin.options import Options
from chatwin.search import recall
from chatwin.search.passages import Passages
from dev.bench import inputs
from dev.bench.contest import Rules, report, verdict
from dev.bench.peers import Ollama

_ACKNOWLEDGEMENTS = ("Got it.", "Thanks for telling me.", "Understood.")
_SMALL_TALK = ("Anyway, what is seven times eight?", "Seven times eight is 56.")


@dataclass(frozen=True)
class Fact:
    kind: str
    statements: list[str]
    question: str
    answers: list[str]

    def is_in(self, text: str) -> bool:
        return any(answer.lower() in text.lower() for answer in self.answers)


def facts(tuning: bool) -> list[Fact]:
    name = "facts-tuning.txt" if tuning else "facts-reported.txt"
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    rows = [line.split(" | ") for line in lines if not line.startswith("#")]
    return [Fact(k, said.split(" >> "), q, answers.split(";")) for k, said, q, answers in rows]


def buried(chosen: list[Fact]) -> list[tuple[str, str]]:
    """Each statement between two real exchanges, corrections later, then a window of filler."""
    statements = [f.statements[0] for f in chosen] + [s for f in chosen for s in f.statements[1:]]
    filler, said = cycle(inputs.exchanges()), []
    for statement, acknowledgement in zip(statements, cycle(_ACKNOWLEDGEMENTS)):
        said += [(statement, acknowledgement), next(filler)]
    return [*said, *islice(cycle(inputs.exchanges()[:20]), 10)]


def retrieval(tuning: bool) -> None:
    """Needs no model, so it is what the thresholds are tuned on."""
    chosen, index = facts(tuning), Passages()
    said = tuple(Exchange.of(*exchange) for exchange in buried(chosen))

    def look_up(message: str, *recent: Exchange, gone: tuple[Exchange, ...] = said) -> str:
        chat = Chat(Options(), exchanges=(*gone, *recent), start=len(gone))
        return " ".join(recall.look_up(index, chat, message, 128 * 4, len))

    missed = [fact for fact in chosen if not fact.is_in(look_up(fact.question))]
    in_chat = {exchange.user for exchange in said}
    unrelated = [pair for pair in inputs.questions().values() if pair[0] not in in_chat][
        not tuning :: 2
    ]
    fired = [
        bool(passages)
        for first, second in unrelated
        for passages in (look_up(first), look_up(second, Exchange.of(first, "Here it is.")))
    ]
    print(f"Found {len(chosen) - len(missed)} of {len(chosen)} facts. Missed:")
    print(*(f"  {fact.kind}: {fact.question}" for fact in missed), sep="\n")
    if fired:
        share = 100 * statistics.mean(fired)
        verdict(f"recall on {len(fired)} unrelated turns", share, 10, "%", most=True)

    long_chat, seconds = tuple(islice(cycle(said), 10_000)), []
    look_up("", gone=long_chat)
    for message in [*(fact.question for fact in chosen), *inputs.turns()]:
        began = time.perf_counter()
        look_up(message, gone=long_chat)
        seconds.append(time.perf_counter() - began)
    verdict("slowest look-up in 10,000 turns", max(seconds) * 1000, 10, " ms", most=True)


def answers(rules: Rules, tuning: bool) -> None:
    chosen, heard = facts(tuning), []
    session = Session(
        model=rules.model, ctx=rules.ctx, temp=0, max_tokens=rules.max_tokens, on_event=heard.append
    )
    for exchange in buried(chosen):
        session.add(*exchange)
    while session.status().used > rules.ctx - 300:  # room for the questions, with no slide
        session.add(*_SMALL_TALK)
    session.prefill()
    waits: dict[bool, list[float]] = {True: [], False: []}

    def ask(fact: Fact) -> bool:
        heard.clear()
        session.send(fact.question)
        recalled = any(isinstance(event, events.Recalled) for event in heard)
        waits[recalled].append(session.last_reply.wait_seconds)
        return fact.is_in(session.undo().reply.text)

    def ask_in_window(fact: Fact) -> bool:
        for statement in fact.statements:
            session.add(statement, _ACKNOWLEDGEMENTS[0])
        session.add(*_SMALL_TALK)
        is_right = ask(fact)
        for _ in range(len(fact.statements) + 1):
            session.undo()
        return is_right

    right = {"recall": list(filter(ask, chosen))}
    session.configure(recall=False)
    right["--no-recall"] = list(filter(ask, chosen))
    quiet_wait = statistics.mean(waits[False])
    right["in the window"] = list(filter(ask_in_window, chosen))
    with closing(Ollama(rules, flash=True)) as ollama:

        def ask_ollama(fact: Fact) -> bool:
            ollama.history[:] = [(e.question.text, e.reply.text) for e in session.exchanges]
            return fact.is_in(ollama.ask(fact.question).text)

        right["ollama"] = list(filter(ask_ollama, chosen))

    kinds = Counter(fact.kind for fact in chosen)
    heading = ("", f"ALL ({len(chosen)})", *(f"{kind} ({n})" for kind, n in kinds.items()))
    rows = [
        (name, str(len(found)), *(str(sum(f.kind == kind for f in found)) for kind in kinds))
        for name, found in right.items()
    ]
    report("Facts answered", [heading, *rows])
    share = 100 * len(right["recall"]) / len(right["in the window"])
    verdict("of the score with the fact in the window", share, 90, "%")
    print(f"Wait: {statistics.mean(waits[True]):.2f} s with a recall, {quiet_wait:.2f} s without.")
