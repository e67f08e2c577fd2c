"""A growing list of sources, ranked in chunks by keywords and by meaning together.

Keywords are cheap to index, and embedding is several hundred times slower. So a ranking always has
all the keywords, and makes do with the vectors that there are, and those of a keyword shortlist.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from chatwin.search import chunks, wording
from chatwin.search.chunks import Chunk, Source
from chatwin.search.embedder import Embedder
from chatwin.search.keywords import Keywords
from chatwin.search.vectors import Numbers, VectorStore, best
from chatwin.sequences import common_length

_CHUNKS_PER_STEP = 200
_CANDIDATES = 100  # from each of the two rankings
_KEYWORD_WEIGHT = 0.6  # against a cosine similarity's 1


class Hit(NamedTuple):
    number: int
    chunk: Chunk
    score: float


class Corpus:
    def __init__(self, chunk_size: int, most_hits: int) -> None:
        self.sources: list[Source] = []
        self.chunks: list[Chunk] = []
        self._chunk_size, self._most_hits = chunk_size, most_hits
        self._starts: list[int] = []  # the first chunk of each source that has been begun
        self._unsplit: Iterator[Chunk] = iter(())
        self._keywords, self._vectors = Keywords(most_hits), VectorStore()

    def replace_from(self, exchange: int, sources: list[Source]) -> None:
        """These are now the sources from that exchange on. Work on unchanged ones is kept."""
        first = bisect_left(self.sources, exchange, key=lambda source: source.exchange)
        same = common_length(self.sources[first:], sources)
        if first + same < len(self._starts):
            self._truncate(first + same)
        self.sources[first + same :] = sources[same:]

    def index_some(self) -> bool:
        """One step of indexing keywords. True if there was nothing left to do."""
        added = list(islice(self._new_chunks(), _CHUNKS_PER_STEP))
        if added:
            self._keywords.extend([chunk.labelled for chunk in added])
            self.chunks += added
            self._vectors.resize(len(self.chunks))
        return not added

    @property
    def unembedded(self) -> int:
        return len(self.chunks) - int(np.count_nonzero(self._vectors.has))

    def embed_some(self, embedder: Embedder, count: int) -> bool:
        """Embed so many chunks, from the end. True if there was nothing left to do."""
        missing = np.flatnonzero(~self._vectors.has)
        self._embed(embedder, missing[-count:])
        return not len(missing)

    def rank(
        self,
        query: str,
        embedder: Embedder | None,
        shortlist: int,
        wanted: Callable[[Source], bool] | None = None,
    ) -> list[Hit]:
        """The best first. Up to `shortlist` of the best by keywords are embedded if need be."""
        among = np.ones(len(self.chunks), bool)
        if wanted:
            lengths = np.diff([*self._starts, len(self.chunks)])
            among = np.repeat(np.array([*map(wanted, self.sources)], bool), lengths)
        keywords = self._keywords.scores(query) * among
        numbers = best(keywords, _CANDIDATES)
        scores = keywords
        if embedder:
            (vector,) = embedder.embed([query])
            self._embed(embedder, numbers[:shortlist])
            numbers = np.union1d(numbers, self._vectors.nearest(vector, among, _CANDIDATES))
            scores = _KEYWORD_WEIGHT * keywords
            scores[numbers] += self._vectors.scores(vector, numbers)
        rows = zip(scores[numbers].tolist(), numbers.tolist(), strict=True)
        return [Hit(n, self.chunks[n], score) for score, n in sorted(rows, reverse=True)]

    def similarity(self, first: Hit, second: Hit) -> float:
        """The cosine of their vectors, or without those the share of keywords in common."""
        if self._vectors.has[[first.number, second.number]].all():
            return float(self._vectors.get(first.number) @ self._vectors.get(second.number))
        ours, theirs = (set(wording.keywords(hit.chunk.text)) for hit in (first, second))
        return math.sqrt(len(ours & theirs) / max(len(ours), len(theirs), 1))

    def _new_chunks(self) -> Iterator[Chunk]:
        count = len(self.chunks)
        while True:
            for chunk in self._unsplit:
                count += 1
                yield chunk
            if len(self._starts) == len(self.sources):
                return
            self._unsplit = chunks.split(self.sources[len(self._starts)], self._chunk_size)
            self._starts.append(count)

    def _embed(self, embedder: Embedder, numbers: Numbers) -> None:
        missing = numbers[~self._vectors.has[numbers]].tolist()
        vectors = embedder.embed([self.chunks[number].text for number in missing])
        for number, vector in zip(missing, vectors, strict=True):
            self._vectors.put(number, vector)

    def _truncate(self, sources: int) -> None:
        if kept := self._starts[sources]:
            self._keywords.pop([chunk.labelled for chunk in self.chunks[kept:]])
        else:
            self._keywords = Keywords(self._most_hits)
        del self.chunks[kept:], self._starts[sources:]
        self._unsplit = iter(())
        self._vectors.resize(kept)
