"""The search index of one chat: what was said, and its files.

It lives in memory, and every call first brings it into line with the chat that it is given, so it
never answers from another chat or from what was undone.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from operator import is_not

from chatwin import waiting
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Document, Exchange, File, Message, Passage
from chatwin.errors import never
from chatwin.events import Notify
from chatwin.search import consult, embedder, intent, recall, scope, wording
from chatwin.search.chunks import Source
from chatwin.search.corpus import Corpus
from chatwin.search.embedder import Embedder
from chatwin.search.packing import Size, pack
from chatwin.sequences import common_length

# The most chunks that a look-up embeds first, in a few seconds. With more, a shortlist has to do.
_SAID_AT_ONCE, _FILES_AT_ONCE = 800, 400  # a chat's chunks are mostly short
_EMBEDDED_A_STEP = 32
_LIKELY = 0.55  # that a message is about all of the chat
_MOST_EMBEDDED = 20_000  # chunks of files, about a minute's worth; more is not worth the battery


class Index:
    def __init__(self, notify: Notify, cancelled: Callable[[], bool] = never) -> None:
        self._notify, self._cancelled = notify, cancelled
        self._exchanges: tuple[Exchange, ...] = ()
        # Apart, so that a large document does not decide which of the chat's words are rare.
        self._said = Corpus(chunk_size=440, most_hits=500)
        self._files = Corpus(chunk_size=360, most_hits=50_000)

    def follow(self, chat: Chat, pending: tuple[File, ...] = ()) -> bool:
        """One short step of work ahead of a look-up. True once there is none left.

        `pending` are the files attached to the next message.
        """
        corpora = self._in_use(chat, pending)
        if not corpora:
            return True
        is_settled = embedder.prepare(self._notify)
        if not all(corpus.index_some() for corpus in corpora):
            return False
        if not is_settled:
            embedder.prepare(self._notify, seconds=0.02)
            return False
        if self._files in corpora and len(self._files.chunks) > _MOST_EMBEDDED:
            corpora.remove(self._files)
        model = embedder.get(self._notify)
        return not model or all(corpus.embed_some(model, 1) for corpus in corpora)

    def catch_up(self, chat: Chat, pending: tuple[File, ...] = ()) -> None:
        """Do now what the next look-up would have to do first."""
        for corpus in self._in_use(chat, pending):
            self._ready(corpus)

    def means_whole_chat(self, text: str) -> bool:
        model = embedder.get(self._notify, self._cancelled, wait_for_fetch=False)
        return intent.of(text, model).chat > _LIKELY

    def needs_whole_files(self, chat: Chat, message: Message) -> bool:
        has_document = bool(message.all(Document))
        if scope.asks_about_all(message.text, in_doubt=has_document):
            return True
        if self._files not in self._in_use(chat, message.attachments):
            return False
        model = self._ready(self._files, wait_for_fetch=has_document)
        return consult.needs_all(self._files, chat, message, model)

    def recall(self, chat: Chat, message: Message, budget: int, size: Size) -> tuple[Passage, ...]:
        """What was said, has left the window, and clearly bears on the message."""
        if self._said not in self._in_use(chat, message.attachments):
            return ()
        query = wording.query_of(message.text)
        chosen = recall.choose(self._said, chat, query, self._ready(self._said))
        return pack(chosen, query, budget, size)

    def consult(self, chat: Chat, message: Message, budget: int, size: Size) -> tuple[Passage, ...]:
        """The best of the documents, and of files that have left the window, unless unrelated."""
        if self._files not in self._in_use(chat, message.attachments):
            return ()
        model = self._ready(self._files, wait_for_fetch=bool(message.all(Document)))
        chosen = consult.choose(self._files, chat, message, model)
        return pack(chosen, wording.query_of(message.text), budget, size)

    def find(
        self, chat: Chat, words: str, budget: int, size: Size, pending: tuple[File, ...] = ()
    ) -> tuple[Passage, ...]:
        """The best matches in all of the chat and its files, in the window or not."""
        self._align(chat, pending)
        query = wording.query_of(words)
        hits = [
            hit
            for corpus in (self._said, self._files)
            if corpus.sources
            for hit in corpus.rank(query, self._ready(corpus), consult.SHORTLIST)
        ]
        hits.sort(key=lambda hit: -hit.score)
        return pack((hit.chunk for hit in hits), query, budget, size)

    def _in_use(self, chat: Chat, pending: tuple[File, ...]) -> list[Corpus]:
        """The corpora that have text which the model cannot see."""
        self._align(chat, pending)
        return [
            corpus
            for corpus in (self._files, self._said)
            if any(source.is_searched(chat) for source in corpus.sources)
        ]

    def _align(self, chat: Chat, pending: tuple[File, ...]) -> None:
        same = common_length(self._exchanges, chat.exchanges, is_not)
        changed = (*chat.exchanges[same:], Exchange((Message("user", pending),)))
        sources = list(
            chain.from_iterable(map(_sources, changed, range(same, same + len(changed))))
        )
        self._said.replace_from(same, [source for source in sources if not source.file])
        self._files.replace_from(same, [source for source in sources if source.file])
        self._exchanges = chat.exchanges

    def _ready(self, corpus: Corpus, *, wait_for_fetch: bool = False) -> Embedder | None:
        embedder.prepare(self._notify)
        self._finish(corpus.index_some)
        model = embedder.get(self._notify, self._cancelled, wait_for_fetch=wait_for_fetch)
        most = _SAID_AT_ONCE if corpus is self._said else _FILES_AT_ONCE
        if model and corpus.unembedded <= most:
            self._finish(lambda: corpus.embed_some(model, _EMBEDDED_A_STEP))
        return model

    def _finish(self, step: Callable[[], bool]) -> None:
        while not step():
            waiting.check(self._cancelled)


def _sources(exchange: Exchange, index: int) -> Iterator[Source]:
    for number, message in enumerate(exchange.messages):
        # Documents come first, as they may have been indexed alone while they were pending.
        for file in sorted(message.attachments, key=lambda file: not isinstance(file, Document)):
            yield Source(file.text, index, number, message.role, file)
        if text := message.text:
            yield Source(text, index, number, message.role)
