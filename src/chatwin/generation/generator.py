"""One reply, as a generator of events: make room, prefill the prompt, then generate.

The room in the window is checked before every decode. Each decode takes the last sampled token,
any tokens that are forced after it and any draft tokens, and yields whatever text the step before
it has added.
"""

import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import groupby

from chatwin.chat.messages import Exchange, Message, Stop
from chatwin.chat.policy import reset
from chatwin.events import Continued, Event, Reply, Text, Thinking
from chatwin.generation.guide import Guide
from chatwin.generation.repetition import LoopDetector
from chatwin.generation.reply import ReplyInProgress
from chatwin.generation.speculation import Drafter
from chatwin.generation.stops import Stops
from chatwin.llama.context import MAX_OUTPUTS
from chatwin.llama.sampler import Sampler, Sampling
from chatwin.options import Options
from chatwin.prompt import runs
from chatwin.window.manager import WindowManager


class Generation:
    def __init__(
        self,
        window: WindowManager,
        asked: Exchange,
        options: Options,
        attempt: int,
        began: float,
        prefix: str = "",
    ) -> None:
        """`attempt` counts retries, each of which must differ from those before.

        `prefix` is forced at the start of the answer, in place of any schema. It may spell markers.
        """
        self._window, self._asked, self._options = window, asked, options
        self._began = self._first_token_at = began
        self._stop: Stop = "interrupted"
        self._generated = self._reused = 0
        self._pieces: list[Text | Thinking] = []
        self._has_closed_reasoning = self._is_looping = False

        prompter, chat, shown = window.prompter, window.chat, window.chat.window
        prompt, splitter = prompter.prompt(shown, asked), prompter.splitter(shown, asked)
        spaced = prompter.tokenizer.piece(prompt[-1])[-1:].isspace()
        self._reply = ReplyInProgress(prompter.tokenizer, asked, splitter, spaced=spaced)
        self._reply.resume(prompter.reply_so_far(shown, asked))
        if window.policy.slides and self._reply.is_reasoning:
            self._reply.fit_reasoning(self._room(len(prompter.prompt(reset(chat).window, asked))))
        self._loops = LoopDetector(asked.question.text, prompter.tokenizer.decode(prompt))

        slot, seed = window.slot, self._options.seed
        self._model, self._sampling = slot.engine.model, slot.engine.sampling(self._options)
        if attempt and self._sampling.temp == 0:
            self._sampling = replace(self._sampling, temp=Sampling.temp)
        self._seed = None if seed is None else seed + attempt
        repeatable = self._sampling.temp == 0 or seed is not None
        self._drafter = Drafter(slot.batch_costs, self._model.ends_turn, repeatable=repeatable)
        self._speculates = self._options.speculate and window.cache.rewinds_freely

        schema, answer = self._options.schema, asked.reply.text
        self._guide = Guide(window, splitter, schema, prefix, answer)
        self._stops = Stops(() if schema else self._options.stop, answer)  # they would break JSON
        self._json_loops = LoopDetector()
        self._json_loops.add("```\n")  # JSON repeats by nature, as code does

    @property
    def has_begun(self) -> bool:
        return self._generated > 0 or self._stop == "end"

    @property
    def exchange(self) -> Exchange:
        """The question with what there is of its reply."""
        whole = self._reply.exchange(self._stop)
        if (end := self._stops.found_at) is None:
            return whole
        reply = Message.assistant(whole.reply.text[:end], whole.reply.reasoning)
        return whole.answered(reply, "end", min(whole.cut, end))

    def events(self) -> Iterator[Event]:
        stop, self._reused = self._prepare(logits=True), self._window.cache.tokens_reused
        self._stop = stop or (yield from self._generate())
        self._record(self._reply.finish(self._stop))
        if self._stops.found_at is not None:
            self._stop = "end"
        elif held := self._stops.finish():
            self._pieces.append(Text(held))
        yield from self._flush()

    def summary(self) -> Reply:
        cache, now = self._window.cache, time.perf_counter()
        first_token_at = self._first_token_at if self._generated else now
        return Reply(
            text=self.exchange.reply.text,
            stop=self._stop,
            read_tokens=cache.tokens_read,
            reply_tokens=self._generated,
            reused_tokens=self._reused,
            wait_seconds=first_token_at - self._began,
            read_seconds=cache.seconds_read,
            write_seconds=now - first_token_at,
        )

    def _generate(self) -> Generator[Event, None, Stop]:
        cache = self._window.cache
        sampler = Sampler(cache.context, self._sampling, self._seed, runs.text_of(cache.tokens))
        if earlier := self._asked.reply.text:
            yield Continued(earlier)
        token: int | None = self._guide.sample(sampler)
        self._first_token_at = time.perf_counter()
        while token is not None:
            if self._is_finished():  # in a draft
                return "end"
            if self._model.ends_turn(token):
                if not self._close_reasoning():
                    return "end"
                yield from self._flush()
                if stop := self._prepare(logits=True):
                    return stop
                token = self._guide.sample(sampler)
                continue
            if self._room(len(cache.tokens)) < 1:
                yield from self._flush()
                if stop := self._prepare():
                    return stop
            self._accept(token)
            batch = [token, *self._accept_forced(sampler)]
            yield from self._flush() if self._pieces else [Text("")]  # a chance to pause
            if stop := self._reason_to_stop():
                return stop
            token = self._decode(batch, sampler)
        return "interrupted"

    def _reason_to_stop(self) -> Stop | None:
        if self._is_finished():
            return "end"
        if self._generated >= self._options.max_tokens:
            return "max_tokens"
        if self._is_looping and self._asked.stop != "repetition":  # continuing overrules it
            return "repetition"
        return "interrupted" if self._window.control.cancelled() else None

    def _is_finished(self) -> bool:
        constraint = self._guide.constraint
        return self._stops.found_at is not None or bool(constraint and constraint.is_complete)

    def _accept_forced(self, sampler: Sampler) -> list[int]:
        """Forced tokens need no verification, so they suit memory that cannot rewind too."""
        forced = self._guide.forced()[: self._spare(1)]
        for token in forced:
            sampler.accept(token)
            self._accept(token)
        return forced

    def _decode(self, batch: list[int], sampler: Sampler) -> int | None:
        """Decode tokens and a draft, accept what of the draft holds, and sample what follows."""
        draft = self._draft(len(batch)) if self._speculates else []
        began, size = time.perf_counter(), len(batch) + len(draft)
        if not self._window.decode([*batch, *draft]):
            return None
        if len(batch) == 1 and (size == 1 or size in self._window.slot.batch_costs):
            self._drafter.timed(size, time.perf_counter() - began)
        for row, drafted in enumerate(draft, len(batch) - 1):
            token = self._guide.sample(sampler, row)
            if token != drafted or self._model.ends_turn(token) or self._is_finished():
                self._window.reject(size - 1 - row)
                return token
            self._accept(token)
        return self._guide.sample(sampler)

    def _draft(self, after: int) -> list[int]:
        """Tokens that may follow a batch of `after` that are certain."""
        constraint, spare = self._guide.constraint, self._spare(after)
        if constraint and (likely := constraint.likely()):
            return likely[:spare]
        draft = self._drafter.draft(spare) if after == 1 else []
        return draft if not constraint or constraint.allows(draft) else []

    def _spare(self, batched: int) -> int:
        """How many more tokens may join a batch of tokens that have been accepted."""
        cache = self._window.cache
        size = min(self._room(len(cache.tokens)), cache.context.batch, MAX_OUTPUTS)
        return max(0, min(size - batched, self._options.max_tokens - self._generated - 1))

    def _accept(self, token: int) -> None:
        loops = self._json_loops if self._guide.constraint else self._loops
        self._record(pieces := self._reply.add(token))
        self._is_looping |= loops.add("".join(piece.text for piece in pieces))
        self._generated += 1
        self._guide.add(token)
        self._drafter.add(token)

    def _record(self, pieces: list[Text | Thinking]) -> None:
        for piece in pieces:
            if not isinstance(piece, Text):
                self._pieces.append(piece)
            elif certain := self._stops.feed(piece.text):
                self._pieces.append(Text(certain))

    def _close_reasoning(self) -> bool:
        """A model that ends its turn while reasoning has not answered yet, so lead it there."""
        if not self._reply.is_reasoning or self._has_closed_reasoning:
            return False
        self._has_closed_reasoning = True
        for token in self._reply.end_of_reasoning():
            self._record(self._reply.add(token))
        return True

    def _flush(self) -> Iterator[Event]:
        pieces, self._pieces = self._pieces, []
        for kind, run in groupby(pieces, type):
            yield kind("".join(piece.text for piece in run))

    # Room in the window

    def _target(self) -> list[int]:
        window = self._window
        return window.prompter.prompt(window.chat.window, self._asked) + self._reply.tokens

    def _room(self, used: int) -> int:
        """How many more tokens the reply may have, leaving enough to close it."""
        return self._window.ctx - self._window.closing_tokens - used

    def _prepare(self, *, logits: bool = False) -> Stop | None:
        """Leave the cache holding the turn so far, with room for a token, or say why not."""
        window = self._window
        while (room := self._room(window.cache.size_for(target := self._target()))) < 1:
            if not (window.make_room(1 - room) or self._cut_reply(target)):
                return "full"
        if not window.prefill(target, logits=logits):
            return "interrupted"
        self._drafter.restart(runs.text_of(window.cache.tokens))
        return None

    def _cut_reply(self, before: list[int]) -> bool:
        policy = self._window.policy
        if dropped := policy.slides and self._reply.drop_oldest(policy.limits.slide_by):
            self._window.cut_reply(before, self._target(), dropped)
        return bool(dropped)
