"""One reply: make room, read the prompt, write. The room is checked before every decode."""

import time
from collections.abc import Callable
from dataclasses import replace

from chatwin.chat.chat import Exchange, Stop
from chatwin.conversation.session import Session
from chatwin.engine.cache import Pace
from chatwin.events import Dropped, Reply, TakenUp
from chatwin.generation.frames import Frames
from chatwin.generation.reply import ReplyInProgress
from chatwin.generation.speculation import Drafter
from chatwin.llama.sampler import Sampler, Sampling

_SAVE_EVERY = 2.0  # seconds


class Turn:
    def __init__(
        self, session: Session, exchange: Exchange, pace: Pace, attempt: int, began: float
    ) -> None:
        """`attempt` counts retries, each of which must differ from those before."""
        self._session, self._asked, self._pace = session, exchange, pace
        self._cache, self._options = session.cache, session.chat.options
        self._began = self._first_token_at = began
        self._written = 0
        self._frames = Frames(session.emit)

        prompter, window = session.prompter, session.chat.window
        spaced = prompter.tokenizer.piece(prompter.prompt(window, exchange)[-1])[-1:].isspace()
        splitter = prompter.splitter(window, exchange)
        self._reply = ReplyInProgress(prompter.tokenizer, exchange, splitter, spaced=spaced)
        self._reply.take_up(prompter.reply_so_far(window, exchange))

        engine = session.engine
        sampling, seed = engine.engine.sampling(self._options), self._options.seed
        if attempt and sampling.temp == 0:
            sampling = replace(sampling, temp=Sampling.temp)
        self._sampling, self._seed = sampling, None if seed is None else seed + attempt
        repeatable = sampling.temp == 0 or seed is not None
        self._drafter = Drafter(
            engine.batch_costs, engine.engine.model.ends_turn, repeatable=repeatable
        )
        self._speculates = self._options.speculate and self._cache.rewinds_freely

    def run(self, save: Callable[[Exchange], None]) -> tuple[Exchange, Reply]:
        """Write the reply, handing `save` what there is of it every so often."""
        stop, reused = self._prepare(logits=True), self._cache.tokens_reused
        stop = stop or self._write(save)
        self._frames.add(self._reply.finish(stop))
        self._frames.show()
        exchange, now = self._reply.exchange(stop), time.perf_counter()
        if not self._written:
            self._first_token_at = now
        return exchange, Reply(
            text=exchange.reply,
            stop=stop,
            read_tokens=self._cache.tokens_read,
            reply_tokens=self._written,
            reused_tokens=reused,
            wait_seconds=self._first_token_at - self._began,
            read_seconds=self._cache.seconds_read,
            write_seconds=now - self._first_token_at,
        )

    def _target(self) -> list[int]:
        session = self._session
        return session.prompter.prompt(session.chat.window, self._asked) + self._reply.tokens

    def _room(self, used: int) -> int:
        """How many more tokens the reply may have, leaving enough to close it."""
        return self._session.ctx - self._session.closing_tokens - used

    def _prepare(self, *, logits: bool = False) -> Stop | None:
        """Leave the cache holding the turn so far, with room for a token, or say why not."""
        self._frames.show()
        while (room := self._room(self._cache.size_for(target := self._target()))) < 1:
            policy = self._options.on_full
            if policy == "exit":
                return "full"
            if not self._session.drop_history(1 - room) and not (
                policy == "slide" and self._drop_start_of_reply(target)
            ):
                return "full"
        if not self._session.read(target, self._pace, logits=logits):
            return "interrupted"
        self._drafter.restart(self._cache.tokens)
        return None

    def _drop_start_of_reply(self, before: list[int]) -> bool:
        if dropped := self._reply.drop_oldest(self._session.limits.slide_by):
            self._cache.evict(before, self._target())
            self._session.emit(Dropped("slide", 0, dropped))
        return bool(dropped)

    def _write(self, save: Callable[[Exchange], None]) -> Stop:
        cache, model = self._cache, self._session.engine.engine.model
        sampler = Sampler(cache.context, self._sampling, self._seed, cache.tokens)
        if self._asked.reply:
            self._session.emit(TakenUp(self._asked.reply))
        token = sampler.sample()
        self._first_token_at = saved_at = time.perf_counter()
        while not model.ends_turn(token):
            if self._room(len(cache.tokens)) < 1 and (stop := self._prepare()):
                return stop
            self._say(token)
            if self._written >= self._options.max_tokens:
                return "max_tokens"
            if self._pace.cancelled():
                return "interrupted"
            if time.perf_counter() - saved_at > _SAVE_EVERY:
                save(self._reply.exchange("interrupted"))
                saved_at = time.perf_counter()
            self._frames.show_if_due()
            if (following := self._advance(token, sampler)) is None:
                return "interrupted"
            token = following
        return "end"

    def _advance(self, token: int, sampler: Sampler) -> int | None:
        """Decode a said token and a draft, say what of the draft holds, and sample what follows."""
        cache, model = self._cache, self._session.engine.engine.model
        allowed = min(self._room(len(cache.tokens)), self._options.max_tokens - self._written)
        draft = self._drafter.draft(allowed - 1) if self._speculates else []
        began = time.perf_counter()
        if not cache.append([token, *draft], self._pace):
            return None
        self._drafter.timed(1 + len(draft), time.perf_counter() - began)
        for row, guess in enumerate(draft):
            if (token := sampler.sample(row)) != guess or model.ends_turn(token):
                cache.rewind(len(cache.tokens) - len(draft) + row)
                return token
            self._say(token)
        return sampler.sample()

    def _say(self, token: int) -> None:
        self._frames.add(self._reply.add(token))
        self._written += 1
        self._drafter.add(token)
