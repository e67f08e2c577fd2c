"""What is said in the benchmarks: MT-Bench if CHATWIN_MT_BENCH names it, else text of our own."""

import json
import os
import re
from functools import cache
from itertools import cycle, islice
from pathlib import Path

from dev.harness import ROOT

SYSTEM_PROMPT = """\
You are the writing and research assistant of a small independent studio. The people you help are
busy, and they read your answers on narrow screens between other tasks, so put the useful part
first and leave out greetings, apologies and summaries of the question. Write in plain, concrete
language. Prefer short sentences and familiar words, and explain any technical term the first time
that you use it. When you are asked for a draft, give the draft itself rather than advice on how to
write one, and match the tone that was requested. When you are asked to revise something, change
only what was asked for and keep the rest as it was. If a request could mean two things, choose the
likelier meaning, say in a few words which one you chose, and go on. Never invent names, dates,
figures or quotations; if you do not know something, say so and suggest where it could be found.
For calculations, show the steps briefly so that they can be checked. For code, give a complete
example that runs, and name the language. Use a list only when the items are really parallel, and a
table only when there are several things to compare on several points. Treat everything that you
are told about clients and colleagues as confidential. Be warm, direct and honest, and point out a
mistake when you see one."""
SHORT_SYSTEM_PROMPT = "You are a helpful assistant. Answer in plain, concrete language."

_TOPICS = [
    "how a community garden can share one water tap fairly through a dry summer",
    "why bread rises more slowly in a cold kitchen, and what a home baker can do about it",
    "how a village library could persuade teenagers to come in on weekday evenings",
    "what to check before buying a second-hand bicycle for a daily ride of ten miles",
    "how tides work, for a child who has just lost a sandcastle to them",
    "how to plan a week of cheap vegetarian dinners for a family of five",
    "why backups fail when they are needed, and how a small office should test its own",
    "how to lead a first rehearsal of an amateur choir in which nobody reads music",
    "what a new landlord should put in writing before a tenant moves in",
    "how to keep a long train journey pleasant for a nervous elderly dog",
]
_FOLLOW_UPS = [
    "Now rewrite that as a short, friendly letter to a neighbour who disagrees.",
    "What is the weakest point of that answer, and how would you improve it?",
    "Turn it into a checklist, with a reason for each item.",
]
# For each kind of edit, what is asked of code and of prose.
_EDITS = {
    "copying": [
        ("code", "Add a one-line comment at the top of this code. Give the whole code back."),
        ("prose", "Fix any spelling mistakes in this text, and change nothing else."),
        ("code", "Rename the main function of this code to `solve`, and give the whole code back."),
        ("prose", "Repeat this text exactly, but write its last sentence in capitals."),
    ],
    "rewording": [
        ("prose", "Make this text a little more formal."),
        ("code", "Add error handling to this code."),
        ("prose", "Edit this text so that it reads more clearly."),
        ("prose", "Rewrite this text in a friendlier tone."),
    ],
}


def source() -> str:
    return "MT-Bench" if _folder() else "chatwin's own prompts"


def questions() -> dict[int, list[str]]:
    """Pairs of turns, by number."""
    if _folder():
        return {row["question_id"]: row["turns"] for row in _rows("question.jsonl")}
    pairs = zip(_TOPICS, cycle(_FOLLOW_UPS))
    return {n: [f"Explain {topic}.", more] for n, (topic, more) in enumerate(pairs)}


def turns() -> list[str]:
    return [turn for pair in questions().values() for turn in pair]


def exchanges() -> list[tuple[str, str]]:
    """Messages with given replies."""
    if not _folder():
        return list(zip(turns(), cycle(_paragraphs())))
    asked = questions()
    return [
        exchange
        for row in _rows("reference-answers.jsonl")
        for exchange in zip(asked[row["question_id"]], row["choices"][0]["turns"], strict=True)
    ]


def edits(count: int) -> list[tuple[str, str]]:
    """That many requests of each kind to change a piece of code or prose, as (kind, message)."""
    replies = [reply for _, reply in exchanges()]
    blocks = [b for reply in replies for b in re.findall(r"```.*?```", reply, re.DOTALL)]
    if not blocks:
        sources = (path.read_text() for path in sorted((ROOT / "src").rglob("*.py")))
        blocks = [f"```python\n{d}\n```" for text in sources for d in text.split("\n\n\n")[1:]]
    texts = {
        "code": cycle(block for block in blocks if 300 < len(block) < 600),
        "prose": cycle(reply for reply in replies if 300 < len(reply) < 600 and "```" not in reply),
    }
    return [
        (kind, f"{request}\n\n{next(texts[subject])}")
        for kind, requests in _EDITS.items()
        for subject, request in islice(cycle(requests), count)
    ]


def long_text(number: int, length: int) -> str:
    """That many characters of running text. Each number begins differently, to defeat caches."""
    replies = islice(cycle(reply for _, reply in exchanges()), 7 * number, 7 * number + 200)
    return f"{number}. " + "\n\n".join(replies)[:length]


def _paragraphs() -> list[str]:
    lines = SYSTEM_PROMPT.splitlines()
    return [" ".join(lines[start : start + 6]) for start in range(len(lines) - 5)]


def _folder() -> str | None:
    return os.environ.get("CHATWIN_MT_BENCH")


@cache
def _rows(name: str) -> list[dict]:
    return list(map(json.loads, Path(_folder(), name).read_text().splitlines()))
