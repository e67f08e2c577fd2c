"""Which tokens may come next in an answer that must fit a JSON Schema.

llguidance and jsonschema are slow to import, so import this module only when there is a schema.
"""

import re
import weakref

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper
from numpy.typing import NDArray

from chatwin.advice import ASK_AGAIN
from chatwin.errors import ChatwinError
from chatwin.generation.grammar import compile_schema
from chatwin.llama import vocabulary
from chatwin.llama.model import Model

_BRACKETED = re.compile(r"[<\[].+[>\]]")
_ANCHOR = "\x01"  # merges with nothing, and takes the space that SentencePiece adds
_tokenizers: weakref.WeakKeyDictionary[Model, LLTokenizer] = weakref.WeakKeyDictionary()


def check(schema: str) -> None:
    """Raise an error that names the cause, if the schema is invalid or cannot be enforced."""
    compile_schema(schema)


class Constraint:
    def __init__(self, schema: str, model: Model, answer: str = "") -> None:
        """`answer` is what has been generated already."""
        self._tokenizer = _tokenizer(model)
        limits = LLParserLimits(verbose_errors=False)
        self._matcher = LLMatcher(
            self._tokenizer, compile_schema(schema), log_level=0, limits=limits
        )
        self.allowed()  # some schemas, such as {"$ref": "#"}, fail only here
        if not self._matcher.consume_tokens(self._tokenizer.tokenize_str(answer.lstrip())):
            raise ChatwinError("The answer so far does not fit the schema. " + ASK_AGAIN)

    @property
    def is_complete(self) -> bool:
        """Whether only the end of the turn can follow."""
        return self._matcher.is_stopped() and not self._matcher.is_error()

    def allowed(self) -> NDArray[np.bool_]:
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._check()
        return np.unpackbits(bits, count=self._tokenizer.vocab_size, bitorder="little").view(bool)

    def allows(self, tokens: list[int]) -> bool:
        return self._matcher.validate_tokens(tokens) == len(tokens)

    def forced(self) -> list[int]:
        """The tokens of the text that must follow, less any that could merge with what is next."""
        return self._matcher.compute_ff_tokens()

    def likely(self) -> list[int]:
        """The rest of that text, such as an opening quote. It usually is a token of its own."""
        return self._tokenizer.tokenize_bytes(self._matcher.compute_ff_bytes())

    def add(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check()

    def _check(self) -> None:
        if error := self._matcher.get_error():
            raise ChatwinError(f"The schema cannot be enforced: {error.splitlines()[0]}.")


def _tokenizer(model: Model) -> LLTokenizer:
    if model not in _tokenizers:
        words = _Vocabulary(model)
        # Slices would double the time of this, to save under a millisecond a token.
        _tokenizers[model] = LLTokenizer(TokenizerWrapper(words), eos_token=words.ends, slices=[])
    return _tokenizers[model]


class _Vocabulary:
    """A model's tokenizer, as llguidance takes it."""

    bos_token_id = None

    def __init__(self, model: Model) -> None:
        self._model = weakref.proxy(model)  # or `_tokenizers` would keep the weights in memory
        self._anchor = len(model.tokenize(_ANCHOR))
        self._markers = {
            special.token
            for spelling, special in model.specials.items()
            if special.is_control or _BRACKETED.fullmatch(spelling)
        }
        self.ends = sorted(filter(model.ends_turn, {*self._markers, model.eos}))
        if not self.ends:
            raise ChatwinError(
                "This model cannot follow a schema: it cannot end a reply. Use another one."
            )
        self.eos_token_id = self.ends[0]
        self.tokens = vocabulary.pieces(model)
        for token in {*self._markers, *self.ends}:
            self.tokens[token] = b"\xff" + self.tokens[token]  # llguidance's sign of "not text"

    def __call__(self, text: str) -> list[int]:
        """Tokenize text that continues other text, and in which a marker's spelling is plain."""
        tokens: list[int] = self._model.tokenize(_ANCHOR + text)[self._anchor :]
        if len(text) == 1 or self._markers.isdisjoint(tokens):
            return tokens
        return [token for character in text for token in self(character)]
