"""Prefills pending input while it is being typed. It only fills free cells, and never evicts."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from chatwin.chat.messages import Exchange, Image, Message
from chatwin.events import Progress
from chatwin.window import admission
from chatwin.window.manager import WindowManager

_STEP_SECONDS = 0.2  # between looks at the latest input
_TYPING_PAUSE = 0.18  # a little longer than the gap between a fast typist's keys
_UNFINISHED_WORD = re.compile(r"\s*\S{0,40}\Z")
_SENTENCE_ENDS = tuple(".?!。？！")


def steps(
    window: WindowManager, pending: Message, is_wanted: Callable[[str], bool]
) -> Iterator[float]:
    """Prefill in short steps, and yield the seconds to wait before each next one.

    A step is aborted once `is_wanted` says no to the typed text that it is decoding.
    """
    prompter, shown = window.prompter, window.chat.window
    typed, content, images = pending.text, pending.prompt, pending.all(Image)
    if admission.message_size(window.slot, pending) > window.ctx - window.system_tokens:
        content, images = "", ()

    def prefill(target: list[int], text: str, *, logits: bool = False) -> Iterator[float]:
        # An abort costs recurrent memory all since its last checkpoint, but an image takes longer.
        may_abort = window.cache.rewinds_freely or bool(images and not text)

        def is_stale() -> bool:
            return may_abort and not is_wanted(text)

        control = replace(window.control, cancelled=is_stale, seconds=_STEP_SECONDS)
        while not window.prefill(target, control, logits=logits):
            yield 0

    if images:  # by themselves, so that no change to the text aborts the encoder
        yield from prefill(prompter.opening(shown, images=images), "")
    # The last word may yet change, and prefilling it again would cost a decode for every key.
    tail = _UNFINISHED_WORD.search(content, max(0, len(content) - 80))
    stable = content[: tail.start() if tail else None]
    yield from prefill(prompter.opening(shown, stable, images), stable[len(content) - len(typed) :])
    window.notify(Progress(0, 0))
    if content and typed and window.cache.rewinds_freely:
        # Enter may come next. Prefill up to where the reply begins, so that nothing is left to do.
        yield 0 if typed.endswith(_SENTENCE_ENDS) else _TYPING_PAUSE
        yield from prefill(prompter.prompt(shown, Exchange((pending,))), typed, logits=True)
