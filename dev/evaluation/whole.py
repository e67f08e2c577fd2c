"""Requests about all of a text: are they told from questions, and is every part then read?"""

import time
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from chatwin import File, Session
from chatwin.events import Event, Progress, Whole
from dev.evaluation import data
from dev.evaluation.documents import xquad
from dev.evaluation.probing import opening

_REQUEST = "List every secret word."
_PARAGRAPHS = 3  # in each tenth
# Every other fact shares no word with the request, so that only the model can find it.
_WORDINGS = ["The secret word for the {} is {}.", "The password at the {} is {}."]
_PLACES = ["harbour", "mill", "bridge", "tower", "farm", "quarry", "chapel", "inn", "well", "gate"]
_WORDS = ["marzipan", "walrus", "cobalt", "saffron", "banjo"]
_WORDS += ["tulip", "igloo", "zeppelin", "nutmeg", "origami"]


def scopes(model: Path, tuning: bool) -> None:
    """Nothing is generated, so `model` matters only for how it counts tokens."""
    written = tomllib.loads(Path(__file__).with_name("requests.toml").read_text(encoding="utf-8"))
    ours, half = written["tuning" if tuning else "reported"], slice(0 if tuning else 1, None, 2)
    memories = [q["question"] for c in data.rows("locomo/chats.jsonl") for q in c["questions"]]
    tasks = [turn for task in data.rows("mt-bench/question.jsonl") for turn in task["turns"]]
    unrelated = {"MT-Bench turns": tasks[half], "Our unrelated turns": ours["unrelated"]}
    with Session(model=model, ctx=2048, max_tokens=1, threads=1) as session:

        def report(situation: str, messages: dict[str, list[str]], *files: File) -> None:
            print(f"Gone through whole, {situation}:")
            for name, texts in messages.items():
                count = sum(isinstance(opening(session, text, files), Whole) for text in texts)
                print(f"  {name}: {count} of {len(texts)}")

        for language in ("zh", "es", "en"):
            file, questions = xquad(language, tuning)
            asked = {"XQuAD questions": [q["question"] for q in questions]}
            wanted = {"Requests about all of it": ours["document"]} if language == "en" else {}
            report(f"with the file ({language})", wanted | asked, file)
        session.send(questions[0]["question"], files=[file])
        report("after the file", {"Requests about all of it": ours["earlier"]} | asked | unrelated)
        session.clear()
        for exchange in data.rows("locomo/chats.jsonl")[0]["exchanges"]:
            session.add(*exchange)
        asked = {"Requests about all of it": ours["chat"], "LoCoMo questions": memories[half]}
        report("in a long chat", asked | unrelated)


def planted(model: Path) -> None:
    articles, tenths = data.rows("xquad/en.jsonl"), []
    paragraphs = [paragraph["text"] for article in articles for paragraph in article["paragraphs"]]
    for number, fact in enumerate(zip(_PLACES, _WORDS, strict=True)):
        first, *rest = paragraphs[number * _PARAGRAPHS :][:_PARAGRAPHS]
        tenths += [f"{first} {_WORDINGS[number % 2].format(*fact)}", *rest]
    events: list[Event] = []
    with (
        TemporaryDirectory() as folder,
        Session(model=model, ctx=2048, temp=0, max_tokens=160, on_event=events.append) as session,
    ):
        (path := Path(folder, "articles.txt")).write_text("\n\n".join(tenths), encoding="utf-8")
        began = time.perf_counter()
        reply = session.send(_REQUEST, files=[path]).text.lower()
        seconds, tokens = time.perf_counter() - began, session.count_tokens("\n\n".join(tenths))
    (whole,) = (event for event in events if isinstance(event, Whole))
    steps = [e for e in events if isinstance(e, Progress) and e.activity == "Going through it all"]
    listed = [word in reply for word in _WORDS]
    print(
        f"A fact in each tenth of {tokens:,} tokens: {whole.parts} parts, read to "
        f"{steps[-1].done / steps[-1].total:.0%}, in {seconds:.0f} s. Listed: {sum(listed[::2])} "
        f"of 5 in the request's words, and {sum(listed[1::2])} of 5 in others."
    )
