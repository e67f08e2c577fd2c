"""The prompt for a window. Always all of it: many templates rewrite history."""

from dataclasses import replace
from sys import getsizeof

from chatwin.chat.chat import Exchange, Window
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
        return self.tokenizer.encode(self._render(window, _as_asked(exchange)))

    def history(self, window: Window) -> list[int]:
        """The window at rest, its last reply closed."""
        return self.tokenizer.encode(self._opening(window).removesuffix(self._template.user_header))

    def size(self, window: Window) -> int:
        return len(self.history(window))

    def opening(self, window: Window, draft: str = "") -> list[int]:
        """The window and the start of a message that is still being written."""
        return self.tokenizer.encode(self._opening(window) + self.tokenizer.quote(draft))

    def closing_size(self, window: Window) -> int:
        """The tokens that the template adds after a reply."""
        answered = replace(window, role=None, exchanges=(Exchange("Hello", "Hello"),))
        asked = self.prompt(answered.emptied(), answered.exchanges[0])
        return max(0, self.size(answered) - len(asked) - 1)

    def splitter(self, window: Window, exchange: Exchange) -> Splitter:
        """A splitter for the reply that follows this prompt."""
        return Splitter(self._template.dialect, self._render(window, _as_asked(exchange)))

    def reply_so_far(self, window: Window, exchange: Exchange) -> list[int]:
        """What follows the prompt when an unfinished reply is resumed."""
        splitter, quote = self.splitter(window, exchange), self.tokenizer.quote
        if exchange.reply:
            lead_in = splitter.to_answer(reasoned=bool(exchange.thinking))
            text = lead_in + quote(exchange.reply[exchange.cut :])
        else:
            text = exchange.thinking and splitter.to_reasoning() + quote(exchange.thinking)
        return self.tokenizer.encode(text, after=self.prompt(window, exchange)[-1])

    def _opening(self, window: Window) -> str:
        return self._render(window, BLANK).rpartition(BLANK)[0]

    def _render(self, window: Window, message: str) -> str:
        return self._rendered.get((window, message), lambda: self._render_afresh(window, message))

    def _render_afresh(self, window: Window, message: str) -> str:
        quote = self.tokenizer.quote
        turns = [text for e in window.exchanges for text in (_as_asked(e), e.reply[e.cut :])]
        role = window.role and quote(window.role)
        text = self._template.render(role, window.date, list(map(quote, [*turns, message])))
        if (
            not self._think
            and (start := Splitter(self._template.dialect, text)).part is Part.THINKING
        ):
            text += start.dialect.ending  # the template has no switch
        return text


def _as_asked(exchange: Exchange) -> str:
    """Recalled passages follow the message, so that what was prefilled still holds."""
    if not exchange.recalled:
        return exchange.user
    passages = "\n".join(exchange.recalled)
    return f"{exchange.user}\n\nFrom earlier in this chat:\n{passages}"
