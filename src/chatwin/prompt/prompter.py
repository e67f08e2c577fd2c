"""The prompt for a window. Always all of it: many templates rewrite history."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from sys import getsizeof
from typing import TYPE_CHECKING

from chatwin.chat.chat import Window
from chatwin.chat.messages import Exchange, Message, ToolCall
from chatwin.llama.model import Model
from chatwin.prompt.lru import SizedCache
from chatwin.prompt.reasoning import Part, Splitter
from chatwin.prompt.sandbox import Sandbox
from chatwin.prompt.template import BLANK, Template, Turn
from chatwin.prompt.tokenizer import ESCAPED_GUARD, GUARD, Tokenizer

if TYPE_CHECKING:
    from chatwin.prompt.tool_prompter import ToolPrompter

_CACHE_BYTES = 4 * 1024**2


class Prompter:
    def __init__(self, model: Model, source: str, sandbox: Sandbox, *, think: bool = True) -> None:
        bos, eos = (
            model.piece(token).decode(errors="replace") if token >= 0 else ""
            for token in (model.bos, model.eos)
        )
        self._template = Template(sandbox, source, bos=bos, eos=eos, think=think)
        self._think = think
        self.tokenizer = Tokenizer(model, source, self._template.dialect)
        # The key holds about as much text as the rendering does.
        self._rendered = SizedCache[object, str](_CACHE_BYTES, lambda _, text: 2 * getsizeof(text))

    @property
    def calls_tools(self) -> bool:
        """Whether the template shows tools, and its calls can be parsed."""
        return self._tools.use is not None

    def call_opening(self, name: str | None = None) -> str:
        """The text with which a call begins, to the tool `name` or to any. Needs `calls_tools`."""
        assert self._tools.use
        return self._tools.use.format.opening(name and self.tokenizer.quote(name))

    def prompt(self, window: Window, exchange: Exchange) -> list[int]:
        """The window and one more message, up to where its reply begins."""
        return self.tokenizer.encode(self._render(window, exchange))

    def history(self, window: Window) -> list[int]:
        """The window at rest, its last reply closed."""
        return self.tokenizer.encode(self._opening(window).removesuffix(self._template.user_header))

    def size(self, window: Window) -> int:
        return len(self.history(window))

    def opening(self, window: Window, pending: str = "") -> list[int]:
        """The window and the start of a message that is still being typed."""
        return self.tokenizer.encode(self._opening(window) + self.tokenizer.quote(pending))

    def count(self, exchange: Exchange) -> int:
        """The tokens of what was said, without those that the template adds."""
        asked = _asked(exchange)
        calls = (call.name + call.text for message in asked for call in message.all(ToolCall))
        texts = *(message.prompt for message in asked), *calls, _answer(exchange)
        return sum(map(self.tokenizer.count, texts))

    def closing_size(self, window: Window) -> int:
        """The tokens that the template adds after a reply."""
        answered = replace(window, system=None, exchanges=(Exchange.of("Hello", "Hello"),))
        asked = self.prompt(answered.emptied(), answered.exchanges[0])
        return max(0, self.size(answered) - len(asked) - 1)

    def splitter(self, window: Window, exchange: Exchange) -> Splitter:
        """A splitter for the reply that follows this prompt, and for any calls in it."""
        prompt = self._render(window, exchange)
        if window.tools and self.calls_tools:
            return self._tools.splitter(window.tools, prompt)
        return Splitter(self._template.dialect, prompt)

    def reply_so_far(self, window: Window, exchange: Exchange) -> list[int]:
        """What follows the prompt when an unfinished reply is resumed."""
        splitter, quote = self.splitter(window, exchange), self.tokenizer.quote
        answer, reasoning = exchange.reply.text, exchange.reply.reasoning
        if answer:
            lead_in = splitter.to_answer(reasoned=bool(reasoning))
            text = lead_in + quote(answer[exchange.cut :])
        else:
            text = reasoning and splitter.to_reasoning() + quote(reasoning)
        return self.tokenizer.encode(text, after=self.prompt(window, exchange)[-1])

    def _opening(self, window: Window) -> str:
        return self._render(window, Exchange.of(BLANK)).rpartition(BLANK)[0]

    def _render(self, window: Window, asked: Exchange) -> str:
        key = window, _asked(asked)
        return self._rendered.get(key, lambda: self._render_afresh(window, asked))

    def _render_afresh(self, window: Window, asked: Exchange) -> str:
        quote = self.tokenizer.quote
        chat: list[Turn] = []
        for exchange in window.exchanges:
            chat += self._turns(exchange, is_current=False)
            chat.append({"role": "assistant", "content": quote(_answer(exchange))})
        chat += self._turns(asked, is_current=True)
        use = self._tools.use if window.tools else None
        text = self._template.render(
            window.system and quote(window.system),
            window.date,
            chat,
            self._tools.definitions(window.tools) if use else (),
            takes_system=not use or use.keeps_system,
        ).replace(ESCAPED_GUARD, GUARD)
        if not self._think:
            start = Splitter(self._template.dialect, text)
            text += start.dialect.ending if start.part is Part.THINKING else ""  # it has no switch
        return text

    def _turns(self, exchange: Exchange, *, is_current: bool) -> Iterator[Turn]:
        """The question and its steps. These keep their reasoning until the turn is over."""
        question, *steps = _asked(exchange)
        yield {"role": question.role, "content": self.tokenizer.quote(question.prompt)}
        if steps:
            yield from self._tools.turns(steps, with_reasoning=is_current)

    @cached_property
    def _tools(self) -> "ToolPrompter":
        from chatwin.prompt.tool_prompter import ToolPrompter

        return ToolPrompter(self._template, self.tokenizer)


def _asked(exchange: Exchange) -> tuple[Message, ...]:
    return exchange.question, *exchange.steps[exchange.dropped :]


def _answer(exchange: Exchange) -> str:
    return exchange.reply.text[exchange.cut :]
