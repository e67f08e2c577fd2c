"""Questions about a document larger than the window: is the answer found, given, and how soon?"""

import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from chatwin import Session, events
from chatwin.chat.messages import File, Passage
from chatwin.llama.header import Header
from dev.bench import inputs
from dev.bench.contest import Rules, verdict
from dev.bench.peers import LlamaServer
from dev.evaluation import data
from dev.evaluation.probing import percent, recalled

_TARGETS = {"en": 95, "es": 85, "zh": 85}
_PDF = "pdf/GeoTopo-komprimiert.pdf"
_PDF_QUESTION = "Wann heißt ein topologischer Raum kompakt?"
_QUESTIONS_ANSWERED = 30  # each costs a prefill of over 1,000 tokens


def retrieval(model: Path, tuning: bool) -> None:
    for language, target in _TARGETS.items():
        file, questions = xquad(language, tuning)
        with Session(model=model, ctx=2048, max_tokens=1, threads=1) as session:
            found = {"with the question": [_is_found(session, q, [file]) for q in questions]}
            session.send(questions[0]["question"], files=[file])
            found["earlier"] = [_is_found(session, q, []) for q in questions]
            fired = [bool(recalled(session, turn)) for turn in inputs.turns()[::2][not tuning :: 2]]
        for when, outcomes in found.items():
            what = f"XQuAD ({language}), {len(questions)} questions, the file sent {when}"
            verdict(what, percent(outcomes), target, "%")
        print(f"       passages for {len(fired)} unrelated messages: {percent(fired):.0f}%")


def answers(rules: Rules, tuning: bool) -> None:
    file, questions = xquad("en", tuning)
    count = _QUESTIONS_ANSWERED * rules.scale
    questions = questions[:: max(1, len(questions) // count)][:count]
    with Session(model=rules.model, ctx=2048, temp=0, max_tokens=48) as session:

        def is_right(asked: dict[str, Any], given: File) -> bool:
            reply = session.send(asked["question"], files=[given])
            session.undo()
            return asked["answer"].casefold() in reply.text.casefold()

        searched = sum(is_right(asked, file) for asked in questions)
        handed = sum(is_right(asked, File(file.name, asked["paragraph"])) for asked in questions)
    print(f"Right of {len(questions)}: {searched} from the file, {handed} from the right paragraph")
    verdict("of the score with the right paragraph", 100 * searched / max(handed, 1), 90, "%")


def pdf(rules: Rules) -> None:
    """The server is given as much of the text as the window that the model was trained on holds."""
    with Session(model=rules.model, temp=0, max_tokens=8) as session:
        session.send(inputs.long_text(0, 3000))  # the first long prefill times the kernels
        session.clear()
        began = time.perf_counter()
        session.attach(data.path(_PDF))
        (document,) = session.attached
        with closing(session.stream(_PDF_QUESTION)) as stream:
            next(event for event in stream if isinstance(event, events.Text))
            ours = time.perf_counter() - began
        pages = [passage.page for passage in session.exchange().question.all(Passage)]
    print(f"Passages from pages {pages}")
    verdict("from attaching the PDF to the first token", ours, 10, " s", most=True)

    largest = Header.read(rules.model).trained_length
    with closing(LlamaServer(replace(rules, ctx=largest, max_tokens=8))) as server:
        text = document.text
        while (size := server.size(f"{text}\n\n{_PDF_QUESTION}")) > largest - 16:
            text = text[: len(text) * (largest - 32) // size]
        theirs = server.ask(f"{text}\n\n{_PDF_QUESTION}").wait
    share = 100 * len(text) / len(document.text)
    print(f"llama-server: {theirs:.1f} s for {size:,} tokens, which is {share:.0f}% of the text")
    verdict("sooner than llama-server", theirs / ours, 10)


def xquad(language: str, tuning: bool) -> tuple[File, list[dict[str, Any]]]:
    """All of the articles as one file, and the questions about every other one."""
    articles = data.rows(f"xquad/{language}.jsonl")
    text = "\n\n".join(p["text"] for article in articles for p in article["paragraphs"])
    return File("articles.txt", text), [
        {**asked, "paragraph": paragraph["text"]}
        for article in articles[not tuning :: 2]
        for paragraph in article["paragraphs"]
        for asked in paragraph["questions"]
    ]


def _is_found(session: Session, asked: dict[str, Any], files: list[File]) -> bool:
    return any(asked["answer"] in text for text in recalled(session, asked["question"], files))
