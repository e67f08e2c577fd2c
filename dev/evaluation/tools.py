"""Tool calls on questions from the Berkeley Function Calling Leaderboard, with SmolLM3-3B.

    CHATWIN_DATA=FOLDER python -m dev.evaluation.tools {chatwin,llama-server,ollama} [--third N]

A run puts a fixed third of the questions to one contender, greedily and without reasoning. The
answers are kept in .cache/bfcl, and every run ends with the scores of all that are there.

A call is well-formed if it is a JSON object with a name and arguments between <tool_call> tags.
chatwin's are counted in the text that the model generated. The peers do not return that text, so
theirs are the calls that they parsed and those that they left in the answer.
"""

import argparse
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import Any
from unittest.mock import patch

import chatwin
from chatwin.engine.tuning import hardware
from chatwin.generation.reply import ReplyInProgress
from chatwin.text import columns
from dev.bench.contest import SERVER, Rules
from dev.bench.peers import LlamaServer, Ollama
from dev.harness import ROOT, SMOLLM3, environment, pulled

Json = dict[str, Any]

# ollama cannot run Jinja, and learns how a call begins from the `.ToolCalls` branch. This is the
# model's own template, for one question, in Go's syntax.
_OLLAMA_TEMPLATE = (
    f"""\
<|im_start|>system
## Metadata

Knowledge Cutoff Date: June 2025
Today Date: {date.today():%d %B %Y}
"""
    + """\
Reasoning Mode: /no_think

## Custom Instructions

You are a helpful AI assistant named SmolLM, trained by Hugging Face.

### Tools

You may call one or more functions to assist with the user query.
You are provided with function signatures within <tools></tools> XML tags:

<tools>
{{ range .Tools }}{{ json . }}
{{ end }}</tools>

For each function call, return a json object with function name and arguments within \
<tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>

<|im_end|>
{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
<think>

</think>
"""
)


@dataclass(frozen=True)
class Answer:
    text: str
    parsed: list[Json]  # each has a name and arguments
    well_formed: list[Json]

    @classmethod
    def of_peer(cls, message: Json) -> Answer:
        functions = (call["function"] for call in message.get("tool_calls") or ())
        parsed = [call for each in functions for call in _call(each["name"], each["arguments"])]
        text = message.get("content") or ""
        return cls(text, parsed, parsed + well_formed(text))


def well_formed(text: str) -> list[Json]:
    calls = []
    for body in re.findall("(?s)<tool_call>(.*?)</tool_call>", text):
        with suppress(ValueError):
            match json.loads(body):
                case {"name": str(name), "arguments": dict(arguments)}:
                    calls += _call(name, arguments)
    return calls


def _call(name: str, arguments: Json | str) -> list[Json]:
    """The call, or nothing if its arguments are not a JSON object."""
    with suppress(ValueError):
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return [{"name": name, "arguments": arguments}] if name and isinstance(arguments, dict) else []


def is_right(calls: list[Json], expected: list[Json]) -> bool:
    """`expected` has, under each tool's name, the values accepted for each argument."""
    return len(calls) == len(expected) and all(
        call["name"] in accepted and _fits(call["arguments"], accepted[call["name"]])
        for call, accepted in zip(calls, expected, strict=True)
    )


def _fits(value: Any, accepted: Any) -> bool:
    """As on the leaderboard, "" accepts an omission, and text ignores case and punctuation."""
    match value, accepted:
        case dict(), dict():
            return value.keys() <= accepted.keys() and all(
                any(_fits(value[key], option) for option in options)
                if key in value
                else "" in options
                for key, options in accepted.items()
            )
        case list(), list():
            return len(value) == len(accepted) and all(map(_fits, value, accepted))
        case str(), str():
            return (
                len({re.sub(r"[ ,./\-_*^]", "", text.lower()) for text in (value, accepted)}) == 1
            )
    return value == accepted and isinstance(value, bool) == isinstance(accepted, bool)


def ask_chatwin(rules: Rules, questions: list[Json]) -> Iterator[Answer]:
    generated, add = bytearray(), ReplyInProgress.add

    def recording(reply: ReplyInProgress, token: int) -> Any:
        generated.extend(reply._tokenizer.piece(token))
        return add(reply, token)

    options = {"ctx": rules.ctx, "max_tokens": rules.max_tokens, "threads": rules.threads}
    options |= {"model": str(rules.model), "temp": rules.temp, "think": "off"}
    # The idle session keeps the weights loaded from one question to the next.
    with chatwin.Session(**options), patch.object(ReplyInProgress, "add", recording):
        for question in questions:
            generated.clear()
            parsed = []
            with (
                chatwin.Session(tools=question["tools"], **options) as session,
                suppress(chatwin.NoAnswer),
            ):
                for call in session.send(question["question"]).calls:
                    parsed += _call(call.name, call.text)
            text = generated.decode(errors="replace")
            yield Answer(text, parsed, well_formed(text))


def ask_llama_server(rules: Rules, questions: list[Json]) -> Iterator[Answer]:
    with closing(LlamaServer(rules)) as server:
        for question in questions:
            body = {"messages": server.messages(question["question"]), "tools": question["tools"]}
            body |= {"temperature": rules.temp, "max_tokens": rules.max_tokens}
            (response,) = server.post("/v1/chat/completions", body)
            yield Answer.of_peer(response["choices"][0]["message"])


def ask_ollama(rules: Rules, questions: list[Json]) -> Iterator[Answer]:
    options = {"num_ctx": rules.ctx, "num_thread": rules.threads, "num_predict": rules.max_tokens}
    options |= {"temperature": rules.temp, "repeat_penalty": 1}
    with closing(Ollama(rules, flash=False)) as server:
        recipe = {"model": "tools", "from": "bench", "template": _OLLAMA_TEMPLATE}
        list(server.post("/api/create", recipe))
        for question in questions:
            body = {"messages": server.messages(question["question"]), "tools": question["tools"]}
            body |= {"model": "tools", "options": options, "stream": False}
            (response,) = server.post("/api/chat", body)
            yield Answer.of_peer(response["message"])


CONTENDERS = {"chatwin": ask_chatwin, SERVER: ask_llama_server, "ollama": ask_ollama}


def scores(folder: Path, questions: list[Json]) -> str:
    """A row for each contender on each third, and on the whole, that it has answered in full."""
    subsets = {f"third {start + 1}": questions[start::3] for start in range(3)} | {"all": questions}
    rows = [
        ("", "", "well-formed calls parsed", "right call", "rightly none", "right, had all parsed")
    ]
    for label, subset in subsets.items():
        for name in CONTENDERS:
            files = [folder / name / f"{question['id']}.json" for question in subset]
            if files and all(file.exists() for file in files):
                answers = [Answer(**json.loads(file.read_text())) for file in files]
                pairs = [(a, q["calls"]) for a, q in zip(answers, subset, strict=True)]
                outcomes = (
                    [call in a.parsed for a in answers for call in a.well_formed],
                    [is_right(a.parsed, calls) for a, calls in pairs if calls],
                    [not a.parsed for a, calls in pairs if not calls],
                    [is_right(a.well_formed, calls) for a, calls in pairs],
                )
                rows.append((label, name, *(f"{sum(each)} of {len(each)}" for each in outcomes)))
    return columns(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m dev.evaluation.tools")
    parser.add_argument("contender", nargs="?", choices=CONTENDERS, help="none prints the scores")
    parser.add_argument("--third", type=int, choices=[1, 2, 3], default=1)
    parser.add_argument("--model", type=Path, help="a GGUF with SmolLM3's template")
    arguments = parser.parse_args()
    if "CHATWIN_DATA" not in os.environ:
        parser.error("set CHATWIN_DATA to the folder that holds bfcl/calls.jsonl")
    lines = Path(os.environ["CHATWIN_DATA"], "bfcl", "calls.jsonl").read_text().splitlines()
    questions = [json.loads(line) for line in lines]
    model = (arguments.model or pulled(SMOLLM3)).absolute()
    folder = ROOT / ".cache" / "bfcl" / model.stem
    if name := arguments.contender:
        third = questions[arguments.third - 1 :: 3]
        (folder / name).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            os.environ.update(environment(Path(scratch)))
            rules = Rules(model, Path(scratch), hardware.usable_cores(), max_tokens=160)
            for question, answer in zip(third, CONTENDERS[name](rules, third), strict=True):
                (folder / name / f"{question['id']}.json").write_text(json.dumps(asdict(answer)))
                verdict = "right" if is_right(answer.parsed, question["calls"]) else "wrong"
                print(question["id"], verdict, flush=True)
    print(scores(folder, questions))


if __name__ == "__main__":
    main()
