"""Tokenizing in which only the template can produce a marker, such as <|im_end|> or <think>.

Text from users, files and models goes through `quote` before the template sees it. That puts a
guard inside each marker's spelling. `encode` splits the rendered text at the markers left whole,
takes the guards out, and tokenizes what lies between as plain text.

The whole prompt is encoded again for each key typed, so plain text is cached. Long text is cached
in chunks, so that a message after an attached file costs only its last chunk.
"""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import dropwhile, pairwise
from sys import getsizeof

from chatwin.llama.model import Model
from chatwin.prompt import runs
from chatwin.prompt.dialects import COMMON, THINK, Dialect
from chatwin.prompt.lru import SizedCache

GUARD = "\ufdd0"  # a noncharacter, which Unicode reserves for private uses like this
ESCAPED_GUARD = ascii(GUARD).strip("'")  # as a template prints it inside a Python dict
_IMAGE = "\ufdd2"  # another, on each side of an image's number
# SmolLM3 has tokens for all of these, although its template names only some.
_TOOL_TAGS = "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"
_WHITESPACE = " \t\n\r\v\f"
_BRACKETED = re.compile(r"[<\[].+[>\]]")
# llama.cpp's pre-tokenizers take quadratic time, or overflow the stack, on one endless word.
_LONGEST_RUN = 1000
_ENDLESS_RUN = re.compile(rf"(?<!\S)\S{{{_LONGEST_RUN},}}|(?<!\s)\s{{{_LONGEST_RUN},}}")
_ANCHOR = "\x01"  # merges with nothing
_CACHE_BYTES = 8 * 1024**2  # holds about 200,000 tokens
_TOKEN_BYTES = 36  # an int and a pointer to it
_MOST_PIECES = 2**18  # a bound is needed, since each image brings tokens of its own
_CHUNK = 1000  # characters, at least
_SEAM = 24  # characters on each side of a cut that are checked for merges across it
_WORD_GAP = re.compile(rf"(?<=\w) \w(?=.{{{_SEAM}}})", re.DOTALL)


class Tokenizer:
    def __init__(self, model: Model, template: str, dialect: Dialect = THINK) -> None:
        self._model = model
        tags = dialect.tags.union(_TOOL_TAGS, *(known.tags for known in COMMON))
        # Other user-defined tokens, such as Gemma's <table>, are ordinary words.
        self._markers = {
            spelling: special
            for spelling, special in model.specials.items()
            if len(spelling) > 1
            and (
                special.is_control
                or (
                    _BRACKETED.fullmatch(spelling)
                    and ("|" in spelling or spelling in template or spelling in tags)
                )
            )
        }
        self._by_token = {special.token: special for special in self._markers.values()}
        self._marker = re.compile(f"({_any_of(self._markers)})")
        self._tag = re.compile(_any_of([*tags, ESCAPED_GUARD]))
        # llama.cpp matches these even in plain text, so plain text is cut inside them.
        self._always_matched = re.compile(
            _any_of(spelling for spelling, s in self._markers.items() if not s.is_control)
        )
        self._anchor = model.tokenize(_ANCHOR)
        self._adds_space = b"".join(map(model.piece, model.tokenize("a"))) == b" a"

        # A bound method would be a reference cycle, which keeps the weights in memory.
        self.piece = lru_cache(_MOST_PIECES)(partial(_piece, model))
        self.spelling = lru_cache(_MOST_PIECES)(partial(_spelling, model, self._by_token))
        self._chunks = SizedCache[tuple[str, bool], list[int]](
            _CACHE_BYTES, lambda key, tokens: getsizeof(key[0]) + _TOKEN_BYTES * len(tokens)
        )

    def quote(self, text: str) -> str:
        text = text.replace(_IMAGE, "")
        for pattern in (self._marker, self._tag):
            # Again after each pass, since one spelling may lie inside another.
            while pattern.search(text):
                text = pattern.sub(lambda found: found[0][0] + GUARD + found[0][1:], text)
        return text

    def encode(
        self, rendered: str, *, after: int | None = None, images: Sequence[list[int]] = ()
    ) -> list[int]:
        """Tokenize a prompt, or with `after` what follows that token in one.

        Each `placeholder` becomes those of the `images` that have its number.
        """
        tokens: list[int] = []
        for n, part in enumerate(rendered.split(_IMAGE) if images else [rendered]):
            tokens += images[int(part)] if n % 2 else self._marked(part, after)
        return tokens if after is not None else self._with_one_bos(tokens)

    def _marked(self, rendered: str, after: int | None) -> list[int]:
        parts = self._marker.split(rendered)
        markers = [self._markers[spelling] for spelling in parts[1::2]]
        tokens: list[int] = []
        previous = self._by_token.get(after) if after is not None else None
        for text, following in zip(parts[::2], [*markers, None], strict=True):
            if previous and previous.strips_right:
                text = text.lstrip(_WHITESPACE)
            if following and following.strips_left:
                text = text.rstrip(_WHITESPACE)
            if text:
                tokens += self._plain(text, previous is not None or after is None)
            if previous := following:
                tokens.append(previous.token)
        return tokens

    def plain(self, text: str) -> list[int]:
        return self._plain(text, True)

    def count(self, text: str) -> int:
        return len(self.plain(text))

    def decode(self, tokens: Sequence[int]) -> str:
        return b"".join(map(self.piece, tokens)).decode(errors="replace")

    def is_marker(self, token: int) -> bool:
        return token in self._by_token

    def markers_among(self, tags: Iterable[str]) -> set[str]:
        return self._markers.keys() & tags

    def is_control(self, token: int) -> bool:
        return token in self._by_token and self._by_token[token].is_control

    def _plain(self, text: str, begins: bool) -> list[int]:
        text = text.replace(GUARD, "")
        tokens: list[int] = []
        for start, stop in pairwise([0, *self._chunk_ends(text), len(text)]):
            tokens += self._chunk(text[start:stop], begins and not start)
        return tokens

    def _chunk_ends(self, text: str) -> Iterator[int]:
        """Gaps between words that no token spans. Adding to the text moves none of them."""
        cut = 0
        while gap := _WORD_GAP.search(text, cut + _CHUNK):
            cut = gap.start()
            left, right = text[cut - _SEAM : cut], text[cut : cut + _SEAM]
            apart = self._chunk(left, False) + self._chunk(right, False)
            if apart == self._chunk(left + right, False):
                yield cut

    def _chunk(self, text: str, begins: bool) -> list[int]:
        return self._chunks.get((text, begins), lambda: self._tokenize(text, begins))

    def _tokenize(self, text: str, begins: bool) -> list[int]:
        cuts = {found.start() + 1 for found in self._always_matched.finditer(text)}
        for run in _ENDLESS_RUN.finditer(text):
            cuts.update(range(run.start() + _LONGEST_RUN, run.end(), _LONGEST_RUN))
        tokens: list[int] = []
        for start, stop in pairwise([0, *sorted(cuts), len(text)]):
            if self._adds_space and (start or not begins):
                # SentencePiece would open this piece with a space that the text does not have.
                tokens += self._model.tokenize(_ANCHOR + text[start:stop])[len(self._anchor) :]
            else:
                tokens += self._model.tokenize(text[start:stop])
        return tokens

    def _with_one_bos(self, tokens: list[int]) -> list[int]:
        bos = self._model.bos
        if not self._model.wants_bos:
            return tokens
        return [bos, *dropwhile(lambda token: token == bos, tokens)]


def placeholder(number: int) -> str:
    """Stands for an image in a template. No quoted text can hold one."""
    return f"{_IMAGE}{number}{_IMAGE}"


def _piece(model: Model, token: int) -> bytes:
    return model.piece(token) if token >= 0 else b"[image]" * runs.is_head(token)


def _spelling(model: Model, markers: Container[int], token: int) -> bytes:
    """Bytes to compare tokens by. No text can spell a marker's, as 0xff is not UTF-8."""
    return b"\xff%d\xff" % token if token < 0 or token in markers else model.piece(token)


def _any_of(spellings: Iterable[str]) -> str:
    longest_first = sorted(spellings, key=len, reverse=True)
    return "|".join(map(re.escape, longest_first)) or "(?!)"
