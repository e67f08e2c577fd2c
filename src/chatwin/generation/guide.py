"""Steers a reply into an answer of a given form, and leaves the reasoning before it free.

The model chooses whether to reason and for how long, and then whether to call a tool instead of
answering. The tags and the white space around the reasoning are forced, so that no free text can
come before the answer.
"""

from copy import copy
from typing import TYPE_CHECKING

from chatwin.errors import UsageError
from chatwin.llama.sampler import Sampler
from chatwin.prompt.dialects import THINK
from chatwin.prompt.reasoning import Part, Splitter
from chatwin.window.manager import WindowManager

if TYPE_CHECKING:
    from chatwin.generation.constraint import Constraint


class Guide:
    def __init__(
        self,
        window: WindowManager,
        splitter: Splitter,
        schema: str | None,
        prefix: str,
        answer: str,
    ) -> None:
        """The answer begins with `prefix`, or else fits `schema`. With neither, all is free.

        `splitter` is the reply's, and is only read. `answer` is what is being continued.
        """
        model, self._tokenizer = window.slot.engine.model, window.prompter.tokenizer
        self._ends_turn, self._splitter, self._prefix = model.ends_turn, splitter, prefix
        self._queue: list[int] = []
        self._has_led = bool(answer) or not (schema or prefix)
        self._is_reasoning = splitter.part is Part.THINKING
        self._constraint: Constraint | None = None
        self._call: int | None = None  # opens a tool call, while one may still replace the answer
        if schema and not prefix:
            from chatwin.generation import constraint

            self._constraint = constraint.Constraint(schema, model, answer)
            if window.chat.window.tools and window.prompter.calls_tools and not answer:
                self._call = self._call_marker(window.prompter.call_opening())

    @property
    def constraint(self) -> Constraint | None:
        """The constraint, if it applies to the next token."""
        is_due = self._has_led and not self._queue and self._call is None
        return self._constraint if is_due else None

    def sample(self, sampler: Sampler, row: int = -1) -> int:
        if self._queue:
            return self._queue[0]
        if self.constraint:
            return sampler.sample(row, self.constraint.allowed())
        token = sampler.sample(row)
        if not self._has_led:
            self._steer(token)
        if self._has_led and not self._queue and self._call is not None:
            self._constraint, self._call = None if token == self._call else self._constraint, None
        is_overruled = self._queue or (self.constraint and not self.constraint.allowed()[token])
        return self.sample(sampler, row) if is_overruled else token

    def forced(self) -> list[int]:
        """Tokens that must come next, so that they need no sampling."""
        return self.constraint.forced() if self.constraint else list(self._queue)

    def add(self, token: int) -> None:
        """Call this once the splitter has been fed the token."""
        if self.constraint:
            self.constraint.add(token)
        del self._queue[:1]
        was_reasoning, self._is_reasoning = self._is_reasoning, self._splitter.part is Part.THINKING
        if was_reasoning and not self._is_reasoning and not self._has_led:
            dialect = self._splitter.dialect
            rest = dialect.ending.partition(dialect.closer.strip())[2]
            self._lead_in(rest.removeprefix(self._splitter.held))

    def _steer(self, token: int) -> None:
        """Queue what must come in place of a token that was sampled before the answer."""
        if self._is_reasoning:
            self._steer_reasoning(token)
        elif (opener := self._opener())[:1] == [token]:
            self._queue = opener
        else:
            self._lead_in(self._splitter.to_answer(reasoned=False))

    def _call_marker(self, opening: str) -> int:
        token = self._encode(opening)[0]
        if self._splitter.dialect.header or not self._tokenizer.is_marker(token):
            raise UsageError(
                "This model cannot use tools under a schema, since its calls begin as answers do. "
                "Leave out one of the two."
            )
        return token

    def _opener(self) -> list[int]:
        """The tokens with which this model would open its reasoning, if it may."""
        splitter = self._splitter
        if splitter.to_answer(reasoned=True) == splitter.to_answer(reasoned=False):
            return []  # the prompt has closed it
        tokens = self._encode(splitter.to_reasoning())
        # THINK is also assumed of models that do not reason, which have no token for its tag.
        has_tag = self._tokenizer.decode(tokens[:1]) in THINK.tags
        return tokens if has_tag or splitter.dialect != THINK else []

    def _steer_reasoning(self, token: int) -> None:
        """Neither the end of the turn nor a token that runs on into the answer may pass."""
        if self._ends_turn(token):
            self._lead_in(self._splitter.dialect.ending)
        elif self._runs_on(text := self._tokenizer.decode([token])):
            while self._runs_on(text):
                text = text[:-1]
            self._queue = self._encode(text)

    def _runs_on(self, text: str) -> bool:
        (trial := copy(self._splitter)).feed(text)
        return trial.part is not Part.THINKING and (
            trial.part is not Part.BETWEEN or bool(trial.held.strip())
        )

    def _lead_in(self, text: str) -> None:
        if self._prefix:  # a tool call has no header
            text = text.removesuffix(self._splitter.dialect.header)
        self._queue, self._has_led = self._encode(text + self._prefix), True

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, after=-1)
