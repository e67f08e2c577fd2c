"""The prompt for a window. Always all of it: many templates rewrite history."""

from dataclasses import replace
from sys import getsizeof

from chatwin.chat.chat import Window
from chatwin.chat.messages import Exchange, Message
from chatwin.llama.model import Model
from chatwin.prompt.lru import SizedCache
from chatwin.prompt.reasoning import Part, Splitter
from chatwin.prompt.sandbox import Sandbox
from chatwin.prompt.template import BLANK, Template
from chatwin.prompt.tokenizer import Tokenizer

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

    def prompt(self, window: Window, exchange: Exchange) -> list[int]:
        """The window and one more message, up to where its reply begins."""
        return self.tokenizer.encode(self._render(window, *_asked(exchange)))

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
        return sum(self.tokenizer.count(message.prompt) for message in _shown(exchange))

    def closing_size(self, window: Window) -> int:
        """The tokens that the template adds after a reply."""
        answered = replace(window, system=None, exchanges=(Exchange.of("Hello", "Hello"),))
        asked = self.prompt(answered.emptied(), answered.exchanges[0])
        return max(0, self.size(answered) - len(asked) - 1)

    def splitter(self, window: Window, exchange: Exchange) -> Splitter:
        """A splitter for the reply that follows this prompt."""
        return Splitter(self._template.dialect, self._render(window, *_asked(exchange)))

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
        return self._render(window, Message.user(BLANK)).rpartition(BLANK)[0]

    def _render(self, window: Window, *following: Message) -> str:
        key = window, following
        return self._rendered.get(key, lambda: self._render_afresh(window, following))

    def _render_afresh(self, window: Window, following: tuple[Message, ...]) -> str:
        quote = self.tokenizer.quote
        shown = [*(m for exchange in window.exchanges for m in _shown(exchange)), *following]
        messages = [{"role": m.role, "content": quote(m.prompt)} for m in shown]
        text = self._template.render(window.system and quote(window.system), window.date, messages)
        if not self._think:
            start = Splitter(self._template.dialect, text)
            text += start.dialect.ending if start.part is Part.THINKING else ""  # it has no switch
        return text


def _asked(exchange: Exchange) -> tuple[Message, ...]:
    return exchange.question, *exchange.steps[exchange.dropped :]


def _shown(exchange: Exchange) -> tuple[Message, ...]:
    return *_asked(exchange), Message.assistant(exchange.reply.text[exchange.cut :])
