"""The prompt for a window. Always all of it: many templates rewrite history."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from sys import getsizeof
from typing import TYPE_CHECKING

from chatwin.chat.chat import Window
from chatwin.chat.messages import Exchange, Image, Message, ToolCall
from chatwin.llama.model import Model
from chatwin.prompt.lru import SizedCache
from chatwin.prompt.reasoning import Part, Splitter
from chatwin.prompt.sandbox import Sandbox
from chatwin.prompt.template import BLANK, Template, Turn
from chatwin.prompt.tokenizer import ESCAPED_GUARD, GUARD, Tokenizer, placeholder

if TYPE_CHECKING:
    from chatwin.prompt.tool_prompter import ToolPrompter

_CACHE_BYTES = 4 * 1024**2
_IMAGE_SHARE = 64  # of an image's bytes, this fraction counts for each of the keys that share it

type See = Callable[[Image, int], list[int] | None]
type _Key = tuple[Window, tuple[Message, ...]]


class Prompter:
    def __init__(
        self,
        model: Model,
        source: str,
        sandbox: Sandbox,
        *,
        think: bool = True,
        see: See = lambda image, among: None,
    ) -> None:
        """`see` gives the tokens of one of so many images in a message, if the model can see."""
        bos, eos = (
            model.piece(token).decode(errors="replace") if token >= 0 else ""
            for token in (model.bos, model.eos)
        )
        self._template = Template(sandbox, source, bos=bos, eos=eos, think=think)
        self._think, self._see = think, see
        self.tokenizer = Tokenizer(model, source, self._template.dialect)
        self._rendered = SizedCache[_Key, str](_CACHE_BYTES, _entry_bytes)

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
        return self._encode(self._render(window, exchange), window, exchange.images)

    def history(self, window: Window) -> list[int]:
        """The window at rest, its last reply closed."""
        return self._encode(self._opening(window).removesuffix(self._template.user_header), window)

    def size(self, window: Window) -> int:
        return len(self.history(window))

    def opening(self, window: Window, pending: str = "", images: Sequence[Image] = ()) -> list[int]:
        """The window and the start of a message that is still being typed."""
        numbers = count(sum(len(exchange.images) for exchange in window.exchanges))
        text = self._opening(window) + self._content(pending, images, numbers)
        return self._encode(text, window, images)

    def image_tokens(self, images: Sequence[Image]) -> list[list[int]]:
        """For each image of a message. A model that cannot see is given its name."""
        return [
            self._see(image, len(images)) or self.tokenizer.plain(f"{image.fenced}\n")
            for image in images
        ]

    def count(self, exchange: Exchange) -> int:
        """The tokens of what was said, without those that the template adds."""
        asked = _asked(exchange)
        calls = (call.name + call.text for message in asked for call in message.all(ToolCall))
        texts = *(message.prompt for message in asked), *calls, _answer(exchange)
        images = self.image_tokens(exchange.images)
        return sum(map(self.tokenizer.count, texts)) + sum(map(len, images))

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

    def _encode(self, rendered: str, window: Window, asked: Sequence[Image] = ()) -> list[int]:
        groups = filter(None, [*(exchange.images for exchange in window.exchanges), asked])
        images = [tokens for group in groups for tokens in self.image_tokens(group)]
        return self.tokenizer.encode(rendered, images=images)

    def _content(self, text: str, images: Sequence[Image], numbers: Iterator[int]) -> str:
        return "".join(placeholder(next(numbers)) for _ in images) + self.tokenizer.quote(text)

    def _opening(self, window: Window) -> str:
        return self._render(window, Exchange.of(BLANK)).rpartition(BLANK)[0]

    def _render(self, window: Window, asked: Exchange) -> str:
        key = window, _asked(asked)
        return self._rendered.get(key, lambda: self._render_afresh(window, asked))

    def _render_afresh(self, window: Window, asked: Exchange) -> str:
        quote, numbers = self.tokenizer.quote, count()
        chat: list[Turn] = []
        for exchange in window.exchanges:
            chat += self._turns(exchange, numbers, is_current=False)
            chat.append({"role": "assistant", "content": quote(_answer(exchange))})
        chat += self._turns(asked, numbers, is_current=True)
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

    def _turns(
        self, exchange: Exchange, numbers: Iterator[int], *, is_current: bool
    ) -> Iterator[Turn]:
        """The question and its steps. These keep their reasoning until the turn is over."""
        question, *steps = _asked(exchange)
        content = self._content(question.prompt, exchange.images, numbers)
        yield {"role": question.role, "content": content}
        if steps:
            yield from self._tools.turns(steps, with_reasoning=is_current)

    @cached_property
    def _tools(self) -> ToolPrompter:
        from chatwin.prompt.tool_prompter import ToolPrompter

        return ToolPrompter(self._template, self.tokenizer)


def _entry_bytes(key: _Key, text: str) -> int:
    """The key holds about as much text as the rendering does, and keeps its images alive."""
    window, (question, *_) = key
    images = [*question.all(Image), *(image for e in window.exchanges for image in e.images)]
    return 2 * getsizeof(text) + sum(len(image.data) for image in images) // _IMAGE_SHARE


def _asked(exchange: Exchange) -> tuple[Message, ...]:
    return exchange.question, *exchange.steps[exchange.dropped :]


def _answer(exchange: Exchange) -> str:
    return exchange.reply.text[exchange.cut :]
