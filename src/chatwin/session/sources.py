"""What the model is shown with a message from outside the window.

A question gets the best passages of old exchanges and of documents. A request about all of a
document, or all of the chat, gets notes that were taken by going through every part of it.
"""

from collections.abc import Callable, Generator
from functools import cache
from itertools import compress
from operator import attrgetter
from typing import TYPE_CHECKING

from chatwin.chat import transcript
from chatwin.chat.messages import Document, Exchange, File, Message, Note, Passage
from chatwin.events import Event, Notify, Recalled
from chatwin.window import admission
from chatwin.window.manager import WindowManager

if TYPE_CHECKING:
    from chatwin.search.index import Index

LazyIndex = Callable[[], "Index"]

_RECALL_BUDGET, _DOCUMENT_BUDGET = 200, 1024  # tokens


def lazy_index(notify: Notify, cancelled: Callable[[], bool]) -> LazyIndex:
    """A chat that never slides and has no document need not even import the search."""

    @cache
    def index() -> Index:
        from chatwin.search.index import Index

        return Index(notify, cancelled)

    return index


def gather(
    window: WindowManager, index: LazyIndex, asked: Exchange, *, is_whole: bool
) -> Generator[Event, None, Exchange]:
    """`asked`, with what it needs. `is_whole` says that it is about all of something."""
    question, room = asked.question, spare_room(window, asked)
    if question.all(Passage):  # the user has chosen them
        return asked
    if not (files := _to_go_through(window, index, question, is_whole)):
        if passages := search(window, index, question, room):
            yield Recalled.of(passages)
        # With no room for even one passage of its own documents, notes on them have to do.
        if passages or not (files := list(question.all(Document))):
            return asked.asking(question.adding(*passages))
    from chatwin.generation import whole

    notes = yield from whole.notes(window, files, question.text, room, every_line=is_whole)
    origin = "the notes on all of " + (files[0].name if len(files) == 1 else "the files")
    return asked.asking(question.adding(Passage(notes, file=origin)))


def with_schema(window: WindowManager, asked: Exchange, schema: str | None) -> Exchange:
    """A small model that is not shown the schema fills it with nonsense. Once is enough."""
    note = Note(f"Answer with JSON on one line that fits this schema:\n{schema}")
    questions = (exchange.question for exchange in (*window.chat.window.exchanges[-3:], asked))
    if not schema or any(note in question.parts for question in questions):
        return asked
    return asked.asking(asked.question.adding(note))


def spare_room(window: WindowManager, asked: Exchange) -> int:
    """The tokens that passages may take, which leaves a third of what is free to the reply."""
    return (window.ctx - admission.least_window(window.slot, window.chat, asked)) * 2 // 3


def recall_budget(window: WindowManager) -> int:
    return min(_RECALL_BUDGET, window.ctx // 8)


def recalls(window: WindowManager) -> bool:
    chat = window.chat
    has_lost_text = chat.start > 0 or any(e.dropped or e.cut for e in chat.exchanges)
    return chat.options.recall and window.policy.slides and has_lost_text


def consult(
    window: WindowManager, index: LazyIndex, question: Message, room: int
) -> tuple[Passage, ...]:
    count, budget = window.prompter.tokenizer.count, min(_DOCUMENT_BUDGET, room)
    while passages := index().consult(window.chat, question, budget, count):
        # The budget is for their text, but their origins take room too.
        if (size := count(Message("user", passages).prompt)) <= room:
            break
        budget = budget * room // size
    return passages


def search(
    window: WindowManager, index: LazyIndex, question: Message, room: int
) -> tuple[Passage, ...]:
    recalled: tuple[Passage, ...] = ()
    count, budget = window.prompter.tokenizer.count, recall_budget(window)
    if recalls(window) and budget <= room:
        recalled = index().recall(window.chat, question, budget, count)
    if not (question.all(Document) or out_of_sight(window)):
        return recalled
    room -= sum(count(passage.text) for passage in recalled)
    return tuple(dict.fromkeys(recalled + consult(window, index, question, room)))


def _to_go_through(
    window: WindowManager, index: LazyIndex, question: Message, is_whole: bool
) -> list[File]:
    chat, own = window.chat, question.all(Document)
    files = list[File](own) if question.attachments else out_of_sight(window)
    has_lost_exchanges = not question.attachments and len(chat.visible) < len(chat.exchanges)
    if not (files or has_lost_exchanges):
        return []
    from chatwin.search import scope

    # "Summarise the whole thing" is about the documents, if there are any.
    text, may_be_chat = question.text, has_lost_exchanges and recalls(window)
    if not (may_be_chat and scope.asks_about_chat(text)):
        if files and (is_whole or index().needs_whole_files(chat, question)):
            return files
        if not (is_whole or (may_be_chat and index().means_whole_chat(text))):
            return []
    return [File("this chat", transcript.as_dialogue(chat))]


def out_of_sight(window: WindowManager) -> list[File]:
    """The chat's documents, and with recall on, the files that have left the window."""
    chat, with_old_files = window.chat, recalls(window)
    return [
        file
        for index in compress(range(len(chat.exchanges)), map(attrgetter("files"), chat.exchanges))
        for file in chat.exchanges[index].files
        if isinstance(file, Document)
        or (with_old_files and index < chat.start and index not in chat.pins)
    ]
