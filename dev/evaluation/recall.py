"""Are facts answered once they have left the window, and how often does recall fire needlessly?"""

import statistics
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from chatwin import Session, events
from dev.bench import inputs
from dev.bench.contest import Rules, report, verdict
from dev.bench.peers import Ollama
from dev.evaluation import data
from dev.evaluation.probing import percent, recalled, work_ahead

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


def retrieval(model: Path, tuning: bool) -> None:
    """Nothing is generated, so `model` matters only for how it counts tokens."""
    chosen = facts(tuning)
    with _chat_of(model, 1024, buried(chosen)) as session:
        missed = [f for f in chosen if not f.is_in(" ".join(recalled(session, f.question)))]
        in_chat = {message for message, _ in buried(chosen)}
        unrelated = [pair for pair in inputs.questions().values() if pair[0] not in in_chat]
        fired = _fired(session, unrelated[not tuning :: 2])
    print(f"Found {len(chosen) - len(missed)} of {len(chosen)} facts. Missed:")
    print(*(f"  {fact.kind}: {fact.question}" for fact in missed), sep="\n")
    reworded = [fact not in missed for fact in chosen if fact.kind == "reworded"]
    verdict(f"of {len(reworded)} reworded facts found", percent(reworded), 87.5, "%")
    if fired:
        verdict(f"recall on {len(fired)} unrelated turns", percent(fired), 10, "%", most=True)


def locomo(model: Path, tuning: bool) -> None:
    found, whole, fired = [], [], []
    for chat in data.rows("locomo/chats.jsonl")[not tuning :: 2]:
        filler = [(_SMALL_TALK[0], _SMALL_TALK[1] * 30)] * 10  # pushes all of the chat out
        with _chat_of(model, 2048, [*chat["exchanges"], *filler]) as session:
            for asked in chat["questions"]:
                texts, evidence = recalled(session, asked["question"]), asked["evidence"].strip()
                whole.append(any(evidence in text for text in texts))
                found.append(whole[-1] or any(len(t) > 40 and t in evidence for t in texts))
            fired += _fired(session, list(inputs.questions().values())[not tuning :: 2])
    verdict(f"LoCoMo, evidence recalled for {len(found)} questions", percent(found), 75, "%")
    print(f"       all of the evidence's turn in one passage: {percent(whole):.2f}%")
    verdict(f"LoCoMo, recall on {len(fired)} unrelated turns", percent(fired), 10, "%", most=True)


def _chat_of(model: Path, ctx: int, exchanges: list[tuple[str, str]]) -> Session:
    session = Session(model=model, ctx=ctx, max_tokens=1, threads=1)
    for exchange in exchanges:
        session.add(*exchange)
    work_ahead(session)
    return session


def _fired(session: Session, pairs: list[list[str]]) -> list[bool]:
    fired = []
    for first, second in pairs:
        fired.append(bool(recalled(session, first)))
        session.add(first, "Here it is.")
        fired.append(bool(recalled(session, second)))
        session.undo()
    return fired


def answers(rules: Rules, tuning: bool) -> None:
    chosen, heard = facts(tuning), []
    session = Session(
        model=rules.model, ctx=rules.ctx, temp=0, max_tokens=rules.max_tokens, on_event=heard.append
    )
    for exchange in buried(chosen):
        session.add(*exchange)
    while session.status().used > rules.ctx - 300:  # room for the questions, with no slide
        session.add(*_SMALL_TALK)
    work_ahead(session)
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
