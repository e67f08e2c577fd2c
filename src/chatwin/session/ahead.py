"""The work between two turns, which the next message then need not wait for: prefill and index."""

from collections.abc import Callable, Iterator

from chatwin.chat.messages import Document, File, Message
from chatwin.errors import Cancelled
from chatwin.session import sources
from chatwin.window import read_ahead
from chatwin.window.manager import WindowManager

_MOST_CLOSING_TOKENS = 32


class Ahead:
    def __init__(self, index: sources.LazyIndex) -> None:
        self._index = index
        self.follows_reply = False  # only what follows a reply counts towards the next one

    def prefill(self, window: WindowManager, attached: tuple[File, ...], at_least: int) -> None:
        prompter = window.prompter
        render = prompter.opening if window.chat.options.read_ahead else prompter.history
        if window.cache.missing(target := render(window.chat.window)) < at_least:
            return
        if not window.prefill(target):
            raise Cancelled
        if _needs_index(window, attached):
            self._index().catch_up(window.chat, attached)
        if not self.follows_reply:
            window.restart_tally()
        self.follows_reply = False

    def prefill_typed(
        self, window: WindowManager, typed: Message, is_wanted: Callable[[str], bool]
    ) -> Iterator[float]:
        if window.chat.options.read_ahead:
            yield from read_ahead.steps(window, typed, is_wanted)
        files = typed.attachments
        while _needs_index(window, files) and not self._index().follow(window.chat, files):
            yield 0

    def close_reply(self, window: WindowManager) -> None:
        """Prefill the few tokens that end the last reply, if they were left for the next batch."""
        history = window.prompter.history(window.chat.window)
        if 0 < window.cache.missing(history) <= _MOST_CLOSING_TOKENS:
            window.prefill(history)


def _needs_index(window: WindowManager, attached: tuple[File, ...]) -> bool:
    has_document = any(isinstance(file, Document) for file in attached)
    return has_document or sources.recalls(window) or bool(sources.out_of_sight(window))
