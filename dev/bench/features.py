"""chatwin's own cost for each feature, through each interface, on a small and a large input.

The models are tiny and random. One has the subject's tokenizer, and the other only calls a tool.
"""

import json
import re
import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from unittest import mock

from PIL import Image

from chatwin.chat import transcript
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange
from chatwin.options import Options
from chatwin.store.chats import Chats
from dev.bench import inputs
from dev.bench.contest import Rules, report, timed
from dev.bench.interfaces import INTERFACES
from dev.harness import calling, environment, models, samples, vision

_FACT, _QUESTION = "The boiler code is 7741.", "What is the boiler code?"

Step = tuple[str, str, tuple[Any, ...]]  # the row, or "" for none; a method; its arguments


@dataclass(frozen=True)
class Size:
    exchanges: int
    document_kb: int
    pdf_pages: int
    folder_files: int
    image_side: int
    schema_fields: int
    result_kb: int


_SIZES = {
    "Warming up": Size(10, 15, 1, 1, 64, 1, 5),
    "Small": Size(20, 20, 2, 5, 256, 2, 1),
    "Large": Size(1000, 2000, 300, 1000, 4000, 50, 500),
}


def in_each_interface(rules: Rules) -> None:
    folder = rules.scratch
    talker = models.tiny_with_tokenizer_of(rules.model, folder / "talker.gguf")
    projector = vision.tiny_projector(folder / "projector.gguf")
    asking = calling.call("read", path=str(result := folder / "result.txt"))
    caller = calling.always_calling(folder / "caller.gguf", asking)
    options = Options(model=str(talker), mmproj=str(projector), max_tokens=1)
    for name, size in _SIZES.items():
        _write_inputs(folder / name, size)

    tables: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for column, start in INTERFACES.items():
        own = replace(rules, model=talker, scratch=folder / column, max_tokens=1, threads=1)
        own.scratch.mkdir()
        with mock.patch.dict("os.environ", environment(own.scratch)):
            with closing(start(own, projector)) as chatwin:
                for name, size in _SIZES.items():
                    chat = _saved_chat(size, options)
                    for row, seconds in _timed(chatwin, _steps(folder / name, chat)):
                        tables[name][row][column] = seconds
            with closing(start(replace(own, model=caller, max_tokens=9), None)) as chatwin:
                for name in _SIZES:
                    shutil.copy(folder / name / result.name, result)
                    steps = [("", "clear", ()), ("a tool step", "send", (_QUESTION,))]
                    for row, seconds in _timed(chatwin, steps):
                        tables[name][row][column] = seconds
                    assert not result.exists(), f"the tool did not run through {column}"

    for name, size in islice(_SIZES.items(), 1, None):
        rows = [
            (row, *(f"{cells[c] * 1000:,.0f}" if c in cells else "" for c in INTERFACES))
            for row, cells in tables[name].items()
        ]
        report(f"{name}, in milliseconds: {size}", [("", *INTERFACES), *rows])


def _steps(folder: Path, chat: Chat) -> Iterator[Step]:
    (exported := folder / "chat.json").write_text(transcript.as_json(chat))
    yield "", "select", (chat,)
    yield "/resume", "resume", (chat.id,)
    yield "the first message", "send", ("Why is the sky blue?",)
    yield "the next message", "send", ("Why is the sea salty?",)
    for command in ("context", "retry", "undo", "history"):
        yield f"/{command}", command, ()
    yield "/write", "write", (folder / "reply.txt",)
    yield "/export", "export", (folder / "exported.json",)
    yield "search", "search", ("sky",)
    yield "/fork", "fork", ()
    yield "import", "import_chat", (exported,)
    for row, method, name in [
        ("a document", "ask_about", "document.txt"),
        ("a PDF", "ask_about", "document.pdf"),
        ("a folder", "ask_about", "folder"),
        ("an image", "show", "photo.jpg"),
        ("a schema", "fill", "schema.json"),
    ]:
        yield "", "clear", ()
        yield row, method, (folder / name, _QUESTION)


def _timed(chatwin: object, steps: Iterable[Step]) -> Iterator[tuple[str, float]]:
    for row, method, arguments in steps:
        if action := getattr(chatwin, method, None):
            seconds = timed(action, *arguments)
            if row:
                yield row, seconds


def _saved_chat(size: Size, options: Options) -> Chat:
    said = islice(cycle(inputs.exchanges()), size.exchanges)
    exchanges = tuple(
        Exchange.of(f"{n}. {message}", reply) for n, (message, reply) in enumerate(said)
    )
    chat = Chat(options, exchanges=exchanges, start=size.exchanges - 2)
    with closing(Chats()) as chats:
        chats.write(chat)
    return chat


def _write_inputs(folder: Path, size: Size) -> None:
    (folder / "folder").mkdir(parents=True)
    (folder / "document.txt").write_text(_text(size.document_kb))
    (folder / "result.txt").write_text(_text(size.result_kb))
    for number in range(size.folder_files):
        (folder / "folder" / f"{number}.txt").write_text(_text(1, number))
    pages = (re.sub(r"[^ -~]|[()\\]", " ", _text(2, number)) for number in range(size.pdf_pages))
    (folder / "document.pdf").write_bytes(samples.pdf(*map(textwrap.fill, pages)))
    shape = size.image_side, size.image_side * 3 // 4
    Image.effect_noise(shape, 8).convert("RGB").save(folder / "photo.jpg")
    fields = {f"field{number}": {"type": "boolean"} for number in range(size.schema_fields)}
    schema = {"properties": fields, "required": list(fields), "additionalProperties": False}
    (folder / "schema.json").write_text(json.dumps({"type": "object", **schema}))


def _text(kilobytes: int, number: int = 0) -> str:
    """The first has the fact in it."""
    pieces = [inputs.long_text(n % 100, 1000) for n in range(number, number + kilobytes)]
    pieces.insert(kilobytes // 2, "" if number else _FACT)
    return "\n\n".join(pieces)
