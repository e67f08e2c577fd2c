"""Work done before anyone waits for it. It only fills free cells, and never evicts."""

import re
from collections.abc import Callable, Iterator

from chatwin import events, files
from chatwin.chat.chat import Exchange
from chatwin.conversation import admission, commands
from chatwin.conversation.conversation import Conversation
from chatwin.engine.cache import Pace

_STEP_SECONDS = 0.2  # between looks at the latest draft
_TYPING_PAUSE = 0.18  # a little longer than the gap between a fast typist's keys
_UNFINISHED_WORD = re.compile(r"\s*\S{0,40}\Z")
_SENTENCE_ENDS = tuple(".?!。？！")
_EXCHANGES_PER_STEP = 100


def settle(conversation: Conversation) -> None:
    """Read all of the window now, for a caller that will send its next message whole."""
    session, chat = conversation.session, conversation.chat
    render = session.prompter.opening if chat.options.read_ahead else session.prompter.history
    session.read(render(chat.window), conversation.pace)
    if conversation.recalls:
        conversation.passages.follow(chat)


def steps(
    conversation: Conversation, draft: str, is_wanted: Callable[[str], bool]
) -> Iterator[float]:
    """Read ahead of `draft` in short steps, yielding the seconds to wait before each next one.

    A step stops half-way once `is_wanted` says no to the part of the draft that it is reading.
    """
    session, window = conversation.session, conversation.chat.window
    prompter = session.prompter
    typed = "" if commands.is_command(draft) else draft
    message = conversation.attachments.before(typed)
    size = admission.estimate(session.engine, files.require_unicode(message))
    conversation.emit(events.Drafted(size))
    if not conversation.chat.options.read_ahead:
        return
    if size > session.ctx - session.role_tokens:
        message = ""

    def read(target: list[int], text: str, *, logits: bool = False) -> Iterator[float]:
        def is_stale() -> bool:  # recurrent memory would lose all since its last checkpoint
            return session.cache.rewinds_freely and not is_wanted(text)

        pace = Pace(is_stale, conversation.pace.progress, _STEP_SECONDS)
        while not session.read(target, pace, logits=logits):
            yield 0

    # The last word may yet change, and reading it again would cost a decode for every key.
    tail = _UNFINISHED_WORD.search(message, max(0, len(message) - 80))
    settled = message[: tail.start() if tail else None]
    yield from read(prompter.opening(window, settled), settled[len(message) - len(typed) :])
    conversation.emit(events.Progress(0, 0))
    while conversation.recalls and not conversation.passages.follow(
        conversation.chat, _EXCHANGES_PER_STEP
    ):
        yield 0
    if message and draft and session.cache.rewinds_freely:
        # Enter may come next. Read to where the reply begins, so that it has nothing left to do.
        yield 0 if message.endswith(_SENTENCE_ENDS) else _TYPING_PAUSE
        yield from read(prompter.prompt(window, Exchange(message)), typed, logits=True)
