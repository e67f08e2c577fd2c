"""One reply, as a generator of events: make room, prefill the prompt, then generate.

The room in the window is checked before every decode. Each decode takes the last sampled token
and any draft tokens, and yields whatever text the step before it has added.
"""

import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import groupby

from chatwin.chat.messages import Exchange, Stop
from chatwin.chat.policy import reset
from chatwin.events import Continued, Event, Reply, Text, Thinking
from chatwin.generation.repetition import LoopDetector
from chatwin.generation.reply import ReplyInProgress
from chatwin.generation.speculation import Drafter
from chatwin.llama.sampler import Sampler, Sampling
from chatwin.window.manager import WindowManager


class Generation:
    def __init__(self, window: WindowManager, asked: Exchange, attempt: int, began: float) -> None:
        """`attempt` counts retries, each of which must differ from those before."""
        self._window, self._asked, self._options = window, asked, window.chat.options
        self._began = self._first_token_at = began
        self._stop: Stop = "interrupted"
        self._generated = self._reused = 0
        self._pieces: list[Text | Thinking] = []
        self._has_closed_reasoning = self._is_looping = False

        prompter, chat, shown = window.prompter, window.chat, window.chat.window
        prompt, splitter = prompter.prompt(shown, asked), prompter.splitter(shown, asked)
        spaced = prompter.tokenizer.piece(prompt[-1])[-1:].isspace()
        self._reply = ReplyInProgress(prompter.tokenizer, asked, splitter, spaced=spaced)
        self._reply.take_up(prompter.reply_so_far(shown, asked))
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

    @property
    def has_begun(self) -> bool:
        return self._generated > 0 or self._stop == "end"

    @property
    def exchange(self) -> Exchange:
        """The question with what there is of its reply."""
        return self._reply.exchange(self._stop)

    def events(self) -> Iterator[Event]:
        stop, self._reused = self._prepare(logits=True), self._window.cache.tokens_reused
        self._stop = stop or (yield from self._generate())
        self._pieces += self._reply.finish(self._stop)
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
        sampler = Sampler(cache.context, self._sampling, self._seed, cache.tokens)
        if earlier := self._asked.reply.text:
            yield Continued(earlier)
        token: int | None = sampler.sample()
        self._first_token_at = time.perf_counter()
        while token is not None:
            if self._model.ends_turn(token):
                if not self._close_reasoning():
                    return "end"
                yield from self._flush()
                if stop := self._prepare(logits=True):
                    return stop
                token = sampler.sample()
                continue
            if self._room(len(cache.tokens)) < 1:
                yield from self._flush()
                if stop := self._prepare():
                    return stop
            self._accept(token)
            yield from self._flush()
            if stop := self._reason_to_stop():
                return stop
            token = self._decode(token, sampler)
        return "interrupted"

    def _reason_to_stop(self) -> Stop | None:
        if self._generated >= self._options.max_tokens:
            return "max_tokens"
        if self._is_looping and self._asked.stop != "repetition":  # continuing overrules it
            return "repetition"
        return "interrupted" if self._window.pace.cancelled() else None

    def _decode(self, token: int, sampler: Sampler) -> int | None:
        """Decode a token and a draft, accept what of the draft holds, and sample what follows."""
        window, left = self._window, self._options.max_tokens - self._generated
        allowed = min(self._room(len(window.cache.tokens)), left)
        draft = self._drafter.draft(allowed - 1) if self._speculates else []
        began = time.perf_counter()
        if not window.decode([token, *draft]):
            return None
        self._drafter.timed(1 + len(draft), time.perf_counter() - began)
        for row, drafted in enumerate(draft):
            if (token := sampler.sample(row)) != drafted or self._model.ends_turn(token):
                window.reject(len(draft) - row)
                return token
            self._accept(token)
        return sampler.sample()

    def _accept(self, token: int) -> None:
        self._pieces += (pieces := self._reply.add(token))
        self._is_looping |= self._loops.add("".join(piece.text for piece in pieces))
        self._generated += 1
        self._drafter.add(token)

    def _close_reasoning(self) -> bool:
        """A model that ends its turn while reasoning has not answered yet, so lead it there."""
        if not self._reply.is_reasoning or self._has_closed_reasoning:
            return False
        self._has_closed_reasoning = True
        for token in self._reply.end_of_reasoning():
            self._pieces += self._reply.add(token)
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
        self._drafter.restart(window.cache.tokens)
        return None

    def _cut_reply(self, before: list[int]) -> bool:
        policy = self._window.policy
        if dropped := policy.slides and self._reply.drop_oldest(policy.limits.slide_by):
            self._window.cut_reply(before, self._target(), dropped)
        return bool(dropped)
