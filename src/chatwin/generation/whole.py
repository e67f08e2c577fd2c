"""Answers a request about all of a text that does not fit the window, by map-reduce.

The model takes a note on each part in turn. While the notes are over budget, it merges neighbours.
A merged note is at most half a part, so each round halves their number. All of this happens in a
scratch chat on the chat's own slot, whose next prefill rewinds whatever no longer matches.

A small model overlooks things, so the lines that plainly bear on the request are quoted as well.
"""

import re
from collections.abc import Generator, Iterator, Sequence

from chatwin import waiting
from chatwin.advice import Advice
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange, File
from chatwin.engine import slot as slots
from chatwin.errors import Cancelled, ChatwinError
from chatwin.events import Event, Info, Progress, Whole
from chatwin.generation import logs, parts, quotes
from chatwin.generation.generator import Generation
from chatwin.generation.parts import Part
from chatwin.window.manager import WindowManager

_SCRATCH_OPTIONS = {
    "system": "You read a long text part by part, and take brief, exact notes.",
    "think": "off",
    "temp": 0,
    "save": False,
    "on_full": "exit",
    "schema": None,  # this and the stop texts are for the reply alone
    "stop": (),
}
# Small models follow a request best when it comes after the text. If they are offered "None" as
# an answer, they give it for parts that matter too.
_NOTE = "{text}\n\nAnswer briefly, from this part alone: {request}"
_MERGE = "{text}\n\nMerge these notes, keeping all that bears on this request: {request}"
_NO_REQUEST = "Summarise it."
_USUAL_PART, _LEAST_PART = 1024, 48  # tokens
_LIST_MARK = re.compile(r"^\s*(\d+[.)]|[-*])\s")
_PREFILL_SHARE = 0.6  # of the time that a part takes, roughly


def notes(
    window: WindowManager,
    files: Sequence[File],
    request: str,
    budget: int,
    *,
    every_line: bool = False,
) -> Generator[Event, None, str]:
    """What all of `files` say to `request`, in at most `budget` tokens.

    A text that is within the budget is returned itself. Logs are folded unless `every_line`.
    """
    reader, notices = _Reader(window, request.strip() or _NO_REQUEST), list[Info]()
    pieces = (piece for file in files for piece in reader.cut(file, every_line, notices))
    found = list(parts.packed(pieces, reader.limit))
    is_short = not found or parts.joined(found).tokens <= budget
    yield Whole(1 if is_short else len(found))
    yield from notices
    if is_short:
        return parts.joined(found).text if found else ""

    quoted = quotes.bearing_on(request, found, budget // 2, window.prompter.tokenizer.count)
    budget -= sum(quote.tokens + parts.GAP_TOKENS for quote in quoted)
    try:
        found = reader.take_notes(found, budget)
        while parts.joined(found).tokens > budget:
            found = reader.merge(found, budget)
    finally:
        window.notify(Progress(0, 0))
    if reader.has_shortened:
        yield Info("Every part was read, but the notes were shortened, so details may be missing.")
    return parts.joined([*found, *quoted]).text


class _Reader:
    def __init__(self, window: WindowManager, request: str) -> None:
        self._request, self._notify, self._cancelled = (
            request,
            window.notify,
            window.control.cancelled,
        )
        self._count = window.prompter.tokenizer.count
        self._before = self._size = self._total = 0  # tokens: done, in this part, in this round
        self._activity, self.has_shortened = "", False
        chat = Chat(window.chat.options, date=window.chat.date).changing(_SCRATCH_OPTIONS)
        slot = slots.load(chat.options, window.slot, self._cancelled)  # only its prompter is new
        self._scratch = WindowManager(chat, slot, self._on_prefill, self._cancelled)

        prompts = (slot.prompter.prompt(chat.window, self._asking(t, "")) for t in (_NOTE, _MERGE))
        room = slot.ctx - max(map(len, prompts)) - self._scratch.closing_tokens
        self.limit = min(room * 2 // 3, max(_USUAL_PART, slot.ctx // 4))
        if self.limit < _LEAST_PART:
            raise ChatwinError(
                f"A window of {slot.ctx:,} tokens has no room for a part of the text beside this "
                "message. " + Advice("Shorten the message, or use {ctx}.", ctx=2 * slot.ctx)
            )

    def cut(self, file: File, every_line: bool, notices: list[Info]) -> Iterator[Part]:
        lines = None if every_line else logs.folded(file.text, self._cancelled)
        if lines:
            total = max(lines)
            notices.append(
                Info(
                    f"{file.name}: reading {len(lines):,} of {total:,} lines. The others "
                    "differ from these only in their numbers. "
                    + Advice(
                        "{whole} reads every line.", in_chat="/whole reads every line.", whole=True
                    )
                )
            )
            file = File(file.name, "\n".join(lines.values()))
        for part in parts.cut(file, self.limit, self._count, list(lines or ())):
            waiting.check(self._cancelled)
            yield part

    def take_notes(self, found: list[Part], budget: int) -> list[Part]:
        # Merging loses more than brevity does, so aim at notes that fit the budget as they are.
        share = budget // len(found) - self._count(found[-1].label) - 2 * parts.GAP_TOKENS
        most = max(_LEAST_PART // 2, self.limit // 12, min(share, self.limit // 4))
        taken = self._round("Going through it all", _NOTE, found, most)
        return [self._note(f"{p.label}:\n{text}") for p, text in zip(found, taken, strict=True)]

    def merge(self, found: list[Part], budget: int) -> list[Part]:
        self.has_shortened = True
        groups = list(parts.packed(found, self.limit))
        most = min(self.limit // 2 - parts.GAP_TOKENS, budget)
        merged = self._round("Combining the notes", _MERGE, groups, max(1, most))
        return [self._note(parts.clipped(text, most, self._count)) for text in merged]

    def _note(self, text: str) -> Part:
        text = parts.clipped(text, self.limit, self._count)
        return Part("", text, self._count(text))

    def _round(self, activity: str, template: str, found: list[Part], most: int) -> list[str]:
        self._scratch.update(self._scratch.chat.changing({"max_tokens": most}))
        self._activity, self._total = activity, sum(part.tokens for part in found)
        self._before, answers = 0, []
        for part in found:
            self._size = part.tokens
            self._report(0)
            answers.append(self._answer(self._asking(template, part.text), most))
            self._report(1)
            self._before += part.tokens
        return answers

    def _answer(self, asked: Exchange, most: int) -> str:
        generation = Generation(self._scratch, asked, self._scratch.chat.options, 0, 0)
        for generated, _ in enumerate(generation.events()):
            self._report(_PREFILL_SHARE + (1 - _PREFILL_SHARE) * min(1, generated / most))
        answered = generation.exchange
        if answered.stop == "interrupted":
            raise Cancelled
        self.has_shortened |= answered.stop in ("max_tokens", "full")
        return _without_repeats(answered.reply.text or answered.reply.reasoning)

    def _asking(self, template: str, text: str) -> Exchange:
        return Exchange.of(template.format(text=text, request=self._request))

    def _on_prefill(self, event: Event) -> None:
        if isinstance(event, Progress) and event.total:
            self._report(_PREFILL_SHARE * event.done / event.total)

    def _report(self, share: float) -> None:
        self._notify(Progress(self._before + int(share * self._size), self._total, self._activity))


def _without_repeats(note: str) -> str:
    """A small model pads a list by repeating its items."""
    firsts: dict[str, str] = {}
    for line in note.strip().split("\n"):
        firsts.setdefault(_LIST_MARK.sub("", line).strip(), line)
    return "\n".join(line for item, line in firsts.items() if item)
