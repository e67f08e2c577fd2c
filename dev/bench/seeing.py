"""Images, against llama-server with the same projector and the same tiles."""

import base64
import statistics
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dev.bench import ours
from dev.bench.contest import SERVER, Rules, Timing, mean_wait, report, running, verdict
from dev.bench.peers import CACHE_REUSE, LlamaServer, _Server
from dev.harness import vision
from dev.harness.json_client import only

_PICTURES = [
    ("red", "ellipse", (640, 480)),
    ("blue", "rectangle", (512, 256)),
    ("green", "ellipse", (480, 640)),
    ("orange", "rectangle", (1600, 1200)),
]
_QUESTIONS = ("What colour is the shape?", "Describe this picture in one sentence.")
_TYPED = ("What colour is the shape in the middle of this picture?", "What is this?")
_LATER = "Please say once more which colour the shape in the last picture has. This is try {}."


def images(rules: Rules) -> None:
    rules = replace(rules, ctx=1024, max_tokens=24)
    files = [rules.scratch / f"{colour}.png" for colour, *_ in _PICTURES]
    for file, drawing in zip(files, _PICTURES, strict=True):
        file.write_bytes(vision.picture(*drawing))
    _in_one_chat(rules, files)
    _typed(rules)


class _Seeing(LlamaServer):
    """Its caller trims the history."""

    def __init__(self, rules: Rules) -> None:
        projector = rules.model.with_name(f"mmproj-{rules.model.name}")
        flags = "--mmproj", str(projector), "--image-max-tokens", "256", *CACHE_REUSE.split()
        super().__init__(rules, *flags)

    def show(self, text: str, file: Path | None) -> Timing:
        content: Any = text
        if file:
            url = f"data:image/png;base64,{base64.b64encode(file.read_bytes()).decode()}"
            content = [{"type": "image_url", "image_url": {"url": url}}]
            content.append({"type": "text", "text": text})
        return _Server.ask(self, content)


def _in_one_chat(rules: Rules, files: list[Path]) -> None:
    """The server is sent just what chatwin's window holds, with chatwin's replies."""
    makers = {"ours": partial(ours.Json, rules, "--no-recall"), SERVER: partial(_Seeing, rules)}
    with running(makers) as contenders:
        client, server = contenders["ours"].client, contenders[SERVER]

        def turn(text: str, file: Path | None = None) -> tuple[dict[str, Any], Timing, int]:
            if file:
                client.ask(command=f"/file {file}")
            events = client.ask(user=text)
            client.ask(command="/stats")  # nothing is left to do after it
            reply, theirs = only(events, "reply"), server.show(text, file)
            server.history[-1] = server.history[-1][0], reply["text"]
            left = sum(event["exchanges"] for event in events if event["event"] == "slide")
            del server.history[:left]
            return reply, theirs, left

        rows, agreed = [("picture", "chatwin", SERVER)], []
        for file in files[:3]:
            for question in _QUESTIONS:
                reply, theirs, left = turn(question, file if question is _QUESTIONS[0] else None)
                assert not left, "the window must not slide yet"
                rows.append((file.name, reply["text"].strip(), theirs.text.strip()))
                agreed.append(rows[-1][1] == rows[-1][2])
        report("Answers at temperature 0", rows)
        verdict("the same word for word", 100 * statistics.mean(agreed), 100, "%")

        left = turn(_QUESTIONS[0], files[3])[2]
        for number in range(100):
            if left:
                break
            left = turn(_LATER.format(number))[2]
        reply, theirs, _ = turn(_LATER.format("one"))
        report(
            f"The turn after a slide, with {len(server.history) - 1} exchanges in the window",
            [
                ("", "tokens prefilled", "wait", "answer"),
                (
                    "chatwin",
                    str(reply["read_tokens"]),
                    f"{reply['wait_seconds']:.2f} s",
                    reply["text"],
                ),
                (SERVER, str(theirs.prefilled), f"{theirs.wait:.2f} s", theirs.text.strip()),
            ],
        )


def _typed(rules: Rules) -> None:
    makers = {"chatwin": partial(ours.InTerminal, rules), SERVER: partial(_Seeing, rules)}
    rows = [("question", "chatwin", SERVER, "times shorter")]
    with running(makers) as contenders:
        terminal, server = contenders.values()
        for number, question in enumerate(_TYPED):
            own, theirs = [], []
            for turn in range(2 * rules.scale):
                # A new picture each time, so that neither has seen it.
                file = rules.scratch / "typed.png"
                file.write_bytes(vision.picture(f"rgb({number}, {turn}, 255)", size=(640, 480)))
                terminal.clear()
                server.clear()
                terminal.enter(f"/file {file}")
                own.append(terminal.ask(question))
                theirs.append(server.show(question, file))
            waits = mean_wait(own), mean_wait(theirs)
            rows.append((question, *(f"{w:.2f} s" for w in waits), f"{waits[1] / waits[0]:.1f}"))
    report("The wait after /file and a question typed at 80 words a minute", rows)
    verdict("the wait after the first question", float(rows[1][-1]), 10)
