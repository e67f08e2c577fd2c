"""A reply as it is written: its text, and which of its tokens are still in the window."""

import codecs
from dataclasses import dataclass, replace
from itertools import takewhile

from chatwin.chat.chat import Exchange, Stop
from chatwin.events import Text, Thinking
from chatwin.prompt.reasoning import TAGS, Dialect, Part, Splitter
from chatwin.prompt.tokenizer import Tokenizer


@dataclass
class _Said:
    token: int
    answer_length: int  # up to and including this token
    ends_character: bool
    is_tag: bool = False


class ReplyInProgress:
    def __init__(
        self, tokenizer: Tokenizer, exchange: Exchange, opened: Dialect | None, *, spaced: bool
    ) -> None:
        """`spaced`: the prompt ends in white space, so a space that opens the reply is meant."""
        self._tokenizer, self._exchange = tokenizer, exchange
        self._splitter = Splitter(opened)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._said: list[_Said] = []
        self._silent: list[_Said] = []
        self._answer, self._thinking = [exchange.reply[: exchange.cut]], [""]
        self._answer_length = self._cut = exchange.cut
        self._strip_space = not spaced

    @property
    def tokens(self) -> list[int]:
        return [said.token for said in self._said]

    def exchange(self, stop: Stop) -> Exchange:
        reply, thinking = "".join(self._answer), "".join(self._thinking)
        return replace(self._exchange, reply=reply, thinking=thinking, stop=stop, cut=self._cut)

    def take_up(self, tokens: list[int]) -> None:
        """Start after `tokens`, which spell what the exchange already holds."""
        for token in tokens:
            self.add(token)
        self._answer, self._thinking = [self._exchange.reply], [self._exchange.thinking]
        self._answer_length = len(self._exchange.reply)

    def add(self, token: int) -> list[Text | Thinking]:
        text = self._decoder.decode(self._tokenizer.piece(token))
        if self._strip_space:
            text, self._strip_space = text.removeprefix(" "), False
        if self._tokenizer.is_control(token) and not self._may_be_tag(text):
            text = ""
        tags_before = self._splitter.tags_seen
        pieces = self._record(self._splitter.feed(text))
        said = _Said(token, self._answer_length, ends_character=not self._decoder.getstate()[0])
        self._said.append(said)
        self._silent.append(said)
        if self._splitter.tags_seen > tags_before:
            for part_of_tag in self._silent:
                part_of_tag.is_tag = True
        if pieces:
            self._silent.clear()
        return pieces

    def finish(self) -> list[Text | Thinking]:
        return self._record(self._splitter.finish())

    def drop_oldest(self, amount: int) -> int:
        """Let the oldest run of plain tokens go: about `amount`, and at most half of them all.

        Tags stay, or the model would lose track of whether it is still reasoning.
        """
        start = len(list(takewhile(lambda said: said.is_tag, self._said)))
        run = list(takewhile(lambda said: not said.is_tag, self._said[start:]))
        amount = max(1, min(amount, len(self._said) // 2))
        whole = (n for n, said in enumerate(run, 1) if n >= amount and said.ends_character)
        if count := next(whole, len(run)):
            self._cut = run[count - 1].answer_length
            del self._said[start : start + count]
        return count

    def _may_be_tag(self, text: str) -> bool:
        return self._splitter.part is not Part.ANSWER and any(text in tag for tag in TAGS)

    def _record(self, pieces: list[tuple[Part, str]]) -> list[Text | Thinking]:
        events: list[Text | Thinking] = []
        for part, text in pieces:
            if part is Part.ANSWER:
                self._answer.append(text)
                self._answer_length += len(text)
                events.append(Text(text))
            else:
                self._thinking.append(text)
                events.append(Thinking(text))
        return events
