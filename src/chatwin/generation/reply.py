"""A reply as it is generated: its text, and which of its tokens are still in the window."""

import codecs
from dataclasses import dataclass
from itertools import takewhile

from chatwin.chat.messages import Exchange, Message, Stop
from chatwin.events import Text, Thinking
from chatwin.prompt.reasoning import Part, Splitter
from chatwin.prompt.tokenizer import Tokenizer


@dataclass
class _Token:
    id: int
    answer_length: int  # up to and including this token
    ends_character: bool
    is_tag: bool = False


class ReplyInProgress:
    def __init__(
        self, tokenizer: Tokenizer, exchange: Exchange, splitter: Splitter, *, spaced: bool
    ) -> None:
        """`spaced`: the prompt ends in white space, so a space that opens the reply is meant."""
        self._tokenizer, self._exchange = tokenizer, exchange
        self._splitter = splitter
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._tokens: list[_Token] = []
        self._unresolved: list[_Token] = []  # those that may yet turn out to spell a tag
        self._follows_tag = False
        self._answer, self._thinking = [exchange.reply.text[: exchange.cut]], [""]
        self._answer_length = self._cut = exchange.cut
        self._strip_space = not spaced and not exchange.reply.text

    @property
    def tokens(self) -> list[int]:
        return [token.id for token in self._tokens]

    @property
    def is_reasoning(self) -> bool:
        return self._splitter.part is Part.THINKING

    @property
    def has_answer(self) -> bool:
        return any(text.strip() for text in self._answer)

    def end_of_reasoning(self) -> list[int]:
        """The tokens that close the open reasoning and lead into the answer. `add` each one."""
        last = self._tokens[-1].id if self._tokens else -1
        return self._tokenizer.encode(self._splitter.dialect.ending, after=last)

    def exchange(self, stop: Stop) -> Exchange:
        reply = Message.assistant("".join(self._answer), "".join(self._thinking))
        return self._exchange.answered(reply.adding(*self._splitter.calls), stop, self._cut)

    def resume(self, tokens: list[int]) -> None:
        """Start after `tokens`, which spell what the exchange already holds."""
        for token_id in tokens:
            self.add(token_id)
        answer, thinking = self._exchange.reply.text, self._exchange.reply.reasoning
        # What the splitter still holds will come out of it again, unless it becomes a tag.
        if not answer:
            thinking = thinking.removesuffix(self._splitter.held)
        elif answer == self._splitter.held:
            answer = ""
        else:
            self._splitter.resume_answer()
        for token in self._tokens:
            if token.answer_length > self._cut:  # the splitter may have stripped its start
                token.answer_length += len(answer) - self._answer_length
        self._answer, self._thinking, self._answer_length = [answer], [thinking], len(answer)

    def fit_reasoning(self, room: int) -> None:
        """After `resume`: if the reasoning outgrew `room`, keep its end, in half of that."""
        if self.is_reasoning and len(self._tokens) > room:
            while (excess := len(self._tokens) - room // 2) > 0 and self.drop_oldest(excess):
                pass

    def add(self, token: int) -> list[Text | Thinking]:
        text = self._decoder.decode(self._tokenizer.piece(token))
        if self._strip_space:
            text, self._strip_space = text.removeprefix(" "), False
        if self._tokenizer.is_control(token) and not self._splitter.expects(text):
            text = ""
        tags_before = self._splitter.tags_seen
        pieces = self._record(self._splitter.feed(text, is_marker=self._tokenizer.is_marker(token)))
        added = _Token(token, self._answer_length, ends_character=not self._decoder.getstate()[0])
        added.is_tag = self._follows_tag and text.isspace()  # as in "<think>\n"
        self._tokens.append(added)
        self._unresolved.append(added)
        self._follows_tag = self._splitter.tags_seen > tags_before
        if self._follows_tag:
            for part_of_tag in self._unresolved:
                part_of_tag.is_tag = True
        # A token such as ".</" both ends the text and begins a tag.
        if pieces or self._follows_tag:
            self._unresolved = [added] if self._splitter.held.strip() else []
        return pieces

    def finish(self, stop: Stop) -> list[Text | Thinking]:
        return self._record(self._splitter.finish(cut_short=stop != "end"))

    def drop_oldest(self, amount: int) -> int:
        """Let the oldest run of plain tokens go: about `amount`, and at most half of them all.

        Tags stay, or the model would lose track of whether it is still reasoning. So does a
        tool call, from the first token that may begin one.
        """
        start = len(list(takewhile(lambda token: token.is_tag, self._tokens)))
        stop = -len(self._unresolved) if self._splitter.holds_call else 0
        run = list(takewhile(lambda token: not token.is_tag, self._tokens[start : stop or None]))
        amount = max(1, min(amount, len(self._tokens) // 2))
        whole = (n for n, token in enumerate(run, 1) if n >= amount and token.ends_character)
        if count := next(whole, len(run)):
            self._cut = run[count - 1].answer_length
            del self._tokens[start : start + count]
        return count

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
