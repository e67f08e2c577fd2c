"""What the model should read for a window. Always all of it: many templates rewrite history."""

from dataclasses import replace
from functools import lru_cache

from chatwin.chat.chat import Exchange, Window
from chatwin.llama.model import Model
from chatwin.prompt import reasoning
from chatwin.prompt.sandbox import Sandbox
from chatwin.prompt.template import BLANK, Template
from chatwin.prompt.tokenizer import Tokenizer


class Prompter:
    def __init__(self, model: Model, source: str, sandbox: Sandbox, *, think: bool = True) -> None:
        self.tokenizer = Tokenizer(model, source)
        bos, eos = (self.tokenizer.decode([t] if t >= 0 else []) for t in (model.bos, model.eos))
        self._template = Template(sandbox, source, bos=bos, eos=eos, think=think)
        self._dialect, self._think = reasoning.dialect_of(source), think
        self._render = lru_cache(maxsize=16)(self._render_afresh)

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

    def open_reasoning(self, window: Window, exchange: Exchange) -> reasoning.Dialect | None:
        return reasoning.opened_by(self._render(window, _as_asked(exchange)))

    def reply_so_far(self, window: Window, exchange: Exchange) -> list[int]:
        """What follows the prompt when an unfinished reply is taken up again."""
        opened, quote = self.open_reasoning(window, exchange), self.tokenizer.quote
        dialect = opened or self._dialect
        opener = "" if opened else dialect.opener
        if not exchange.reply:
            text = opener + quote(exchange.thinking) if exchange.thinking else ""
        elif opened or exchange.thinking or dialect.answer:
            text = opener + dialect.closer + dialect.answer + quote(exchange.reply[exchange.cut :])
        else:
            text = quote(exchange.reply[exchange.cut :])
        return self.tokenizer.encode(text, after=self.prompt(window, exchange)[-1])

    def _opening(self, window: Window) -> str:
        return self._render(window, BLANK).rpartition(BLANK)[0]

    def _render_afresh(self, window: Window, message: str) -> str:
        quote = self.tokenizer.quote
        turns = [text for e in window.exchanges for text in (_as_asked(e), e.reply[e.cut :])]
        role = window.role and quote(window.role)
        text = self._template.render(role, window.date, list(map(quote, [*turns, message])))
        if not self._think and (opened := reasoning.opened_by(text)):  # a template with no switch
            text += f"\n{opened.closer}\n\n"
        return text


def _as_asked(exchange: Exchange) -> str:
    """Recalled passages follow the message, so that what was read ahead still holds."""
    if not exchange.recalled:
        return exchange.user
    passages = "\n".join(exchange.recalled)
    return f"{exchange.user}\n\nFrom earlier in this chat:\n{passages}"
