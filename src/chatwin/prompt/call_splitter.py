"""Tells tool calls from the answer, wherever the stream is split.

From a call's opener on, the reply is held back, and it is parsed once the turn has ended. An opener
is only text inside reasoning or code, and when it is spelt out although the model has a token for
it, as happens when the model quotes a file.
"""

import json
import os
import re
from collections.abc import Iterable

from chatwin.chat.messages import ToolCall
from chatwin.prompt.call_format import CallFormat, Schemas
from chatwin.prompt.dialects import Dialect
from chatwin.prompt.reasoning import CHANNEL, FINAL, MESSAGE, Part, Pieces, Splitter, before_tag
from chatwin.prompt.tokenizer import GUARD

_BARE_OPENERS = '{"name"', '{"type":"function"'  # without their white space
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})(.*)")
_LONGEST_MARKER = 64
_NAME_WITHIN = 200  # characters from the start of a call


class CallSplitter(Splitter):
    def __init__(
        self,
        dialect: Dialect,
        prompt: str,
        call_format: CallFormat,
        schemas: Schemas,
        markers: Iterable[str],
    ) -> None:
        """`markers`: those of the format's tags that the model has a token for."""
        super().__init__(dialect, prompt)
        self._format, self._schemas, self._markers = call_format, schemas, tuple(markers)
        self._opener = call_format.opener
        self._recent = self._answered = ""
        self._is_calling = self._is_final = False

    @property
    def holds_call(self) -> bool:
        return self.part is Part.ANSWER and bool(self.held.strip())

    def expects(self, text: str) -> bool:
        in_header = self.part is Part.BETWEEN and self.held.lstrip().startswith(CHANNEL)
        opens = self.part is not Part.THINKING and text in self._opener
        return self._is_calling or in_header or opens or super().expects(text)

    def feed(self, text: str, *, is_marker: bool = False) -> Pieces:
        guarded = ""
        for character in text:
            self._recent = self._recent[-_LONGEST_MARKER:] + character
            spells_marker = not is_marker and self._recent.endswith(self._markers)
            guarded += GUARD + character if spells_marker else character
        return _unguarded(super().feed(guarded))

    def finish(self, *, cut_short: bool = False) -> Pieces:
        """A reply that was cut short has no calls. Resuming it generates them again."""
        pieces: Pieces = []
        while self._is_calling:
            text, self._is_calling = self.held, False
            calls, malformed, self.held = self._format.read(text.lstrip(), self._schemas)
            name = self._tool_in(malformed)
            if not (self._opener or calls or name):  # an answer in JSON
                return [(Part.ANSWER, text.replace(GUARD, ""))]
            if cut_short:
                self.held = ""
                break
            for call in calls:
                self._add(call.name, json.dumps(call.arguments, ensure_ascii=False))
            if malformed:
                self._add(name, malformed.strip())
            self.held = text.removesuffix(text.lstrip()) + self.held  # the gap before the calls
            self._answer(pieces)
        return _unguarded(pieces + super().finish(cut_short=cut_short))

    def resume_answer(self) -> None:
        self._answered += self.held
        self._is_calling = False
        super().resume_answer()

    def _between(self, pieces: Pieces) -> bool:
        """Harmony may name the tool after the channel, as in `commentary to=functions.add`."""
        text = self.held.lstrip()
        header, complete, _ = text.partition(MESSAGE)
        self._is_final |= text.startswith(FINAL)
        if complete and text.startswith(CHANNEL) and self._opener and self._opener in header:
            self.held, self._is_final = text[text.index(self._opener) :], False
        return super()._between(pieces)

    def _answer(self, pieces: Pieces) -> bool:
        if not self._is_calling:
            start, self._is_calling = self._find_call()
            certain = self.held[:start].rstrip()
            self.held, rest = certain, self.held[len(certain) :]
            super()._answer(pieces)
            self._answered += certain.removesuffix(self.held)
            self.held = rest if self._is_calling else self.held + rest
        self.tags_seen += self._is_calling  # which keeps each token of a call in the window
        return False

    def _find_call(self) -> tuple[int, bool]:
        """Where a call begins in the held text or may yet begin, and whether that is certain."""
        if self._opener.startswith(("<", "[")):
            for found in re.finditer(re.escape(self._opener), self.held):
                if not _ends_in_code(self._answered + self.held[: found.start()]):
                    return found.start(), True
            return len(before_tag(self._opener, self.held)), False
        # An opener that is not a tag could be ordinary text, so it must begin the reply.
        if not (self._answered or self._is_final):
            text = "".join(self.held.split())
            for opener in ["".join(self._opener.split())] if self._opener else _BARE_OPENERS:
                if opener.startswith(text[: len(opener)]):
                    return 0, len(text) >= len(opener)
        return len(self.held), False

    def _tool_in(self, text: str) -> str:
        name = r"[\w.-]+" if self._opener else r'"name"\s*:\s*"([^"]*)'
        words = re.findall(name, text[:_NAME_WITHIN].removeprefix(self._opener))
        return next((word for word in words if word in self._schemas), "")

    def _add(self, name: str, text: str) -> None:
        # A JSON escape can spell half of a surrogate pair, which UTF-8 cannot hold.
        name, text = (t.replace(GUARD, "").encode(errors="replace").decode() for t in (name, text))
        self.calls.append(ToolCall(os.urandom(5).hex()[:9], name, text))


def _unguarded(pieces: Pieces) -> Pieces:
    return [(part, text.replace(GUARD, "")) for part, text in pieces if text]


def _ends_in_code(markdown: str) -> bool:
    fence, line = "", ""
    for line in markdown.split("\n"):
        if found := _FENCE.match(line):
            closes = found[1].startswith(fence) and not found[2].strip()
            fence = found[1] if not fence else "" if closes else fence
    return bool(fence) or (not _FENCE.match(line) and len(re.findall("`+", line)) % 2 == 1)
