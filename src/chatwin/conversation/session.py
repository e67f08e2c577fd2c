"""A chat on an engine: how large its window is, making room in it, and reading it."""

import time
from dataclasses import replace
from itertools import groupby
from typing import Literal

from chatwin.chat import policy
from chatwin.chat.attachments import gist
from chatwin.chat.chat import Chat, Exchange, Window
from chatwin.conversation import keeping
from chatwin.conversation.admission import TALK_ROOM
from chatwin.engine.cache import Pace
from chatwin.engine.slot import Slot
from chatwin.events import Dropped, Emit, Info
from chatwin.sequences import common_length

_PLACEHOLDER = Exchange("\u2042", "\u2042")


class Session:
    def __init__(self, chat: Chat, engine: Slot, emit: Emit) -> None:
        self.chat, self.engine, self.emit = chat, engine, emit
        self.cache, self.prompter, self.ctx = engine.cache, engine.prompter, engine.ctx
        self._role = self.prompter.history(chat.window.emptied())
        self.role_tokens = len(self._role)
        self.closing_tokens = self.prompter.closing_size(chat.window)
        self.limits = policy.Limits.of(
            self.ctx, self.role_tokens, chat.options.slide_by, can_shift=self.cache.can_shift
        )
        self._role_seconds = 0.0

    @property
    def way_of_sliding(self) -> Literal["shift", "reread"]:
        return "shift" if self.cache.can_shift else "reread"

    # Sizes

    @property
    def used(self) -> int:
        return min(self.ctx, self.size_in_cache(self.chat))

    def size(self, chat: Chat) -> int:
        return self.prompter.size(chat.window)

    def size_in_cache(self, chat: Chat) -> int:
        """Replies are kept as they were sampled, which may take more tokens than their text."""
        return self.cache.size_for(self.prompter.history(chat.window))

    # Making room

    def fit(self) -> None:
        """Slide, whatever the policy, until a chat from another window or model fits this one."""
        while self.size(policy.reset(self.chat)) + TALK_ROOM > self.ctx:
            oldest = next(i for i in self.chat.visible if self.chat.exchanges[i].pinned)
            self.emit(Info(f"Unpinned exchange {oldest + 1}, which no longer fits."))
            self.chat = self.chat.pinning(oldest, False)
        if (over := self.size_in_cache(self.chat) - self.ctx) > 0:
            self.evict(policy.slide(self.chat, self.size, over + self.limits.headroom))

    def drop_history(self, needed: int) -> bool:
        """Free tokens as the policy says. False if it has no history to give."""
        if self.chat.options.on_full == "reset":
            return self.evict(policy.reset(self.chat), "reset")
        return self.evict(policy.slide(self.chat, self.size, max(needed, self.limits.slide_by)))

    def keep_headroom(self) -> None:
        """End a turn with room for the next, so that a slide is done before anyone waits."""
        short = self.limits.headroom - (self.ctx - self.used)
        if self.chat.options.on_full == "slide" and short > 0:
            at_least = max(short, self.limits.slide_by)
            self.evict(policy.slide(self.chat, self.size, at_least, keep_latest=True))

    def evict(self, shorter: Chat, kind: Literal["slide", "reset"] = "slide") -> bool:
        staying = set(shorter.visible)
        gone = [index for index in self.chat.visible if index not in staying]
        if not gone:
            return False
        titles = tuple(gist(self.chat.exchanges[index].user, 30) for index in gone)
        freed = self.size(self.chat) - self.size(shorter)
        if kind == "reset":
            self.cache.drop_shifted()
        elif self.cache.can_shift and self.cache.tokens:
            self._close_gaps(staying)
        self.chat = shorter
        self.emit(Dropped(kind, len(gone), freed, titles))
        return True

    def _close_gaps(self, staying: set[int]) -> None:
        """Pins part what leaves into runs, and each run is one cut in the cache."""
        window, kept = self.chat.window, 0
        for stays, run in groupby(self.chat.visible, staying.__contains__):
            length = len(list(run))
            if stays:
                kept += length
                continue
            rest = window.exchanges[:kept] + window.exchanges[kept + length :]
            before, window = window, replace(window, exchanges=rest)
            self.cache.evict(self.prompter.opening(before), self.prompter.opening(window))

    # Reading

    def read(self, target: list[int], pace: Pace, *, logits: bool = False) -> bool:
        """Bring the cache to `target`, a rendering of the window. False if cut short."""
        role_end = common_length(self._role, target)
        landmarks = [role_end] if self.cache.needs_checkpoints else []
        if self.cache.missing(target[:role_end]) and not self._read_role(target, role_end, pace):
            return False
        if landmarks:
            landmarks.append(self._settled_length(self.chat.window, target))
        return self.cache.sync(target, pace, logits=logits, landmarks=landmarks)

    def _read_role(self, target: list[int], role_end: int, pace: Pace) -> bool:
        role = target[:role_end]
        if keeping.restore_role(self.engine, role):
            return True
        rest = len(target) - role_end
        overall = replace(pace, progress=lambda done, total: pace.progress(done, total + rest))
        began = time.perf_counter()
        done = self.cache.sync(role, overall)
        self._role_seconds += time.perf_counter() - began
        if done:
            keeping.keep_role(self.engine, self.chat.options, role, self._role_seconds)
            self._role_seconds = 0.0
        return done

    def _settled_length(self, window: Window, target: list[int]) -> int:
        """How much of `target` the template will leave alone once another exchange follows."""
        longer = replace(window, exchanges=(*window.exchanges, _PLACEHOLDER))
        return min(common_length(self.prompter.history(w), target) for w in (window, longer))

    def take_over(self, old: "Session") -> None:
        """Carry what `old` has read of the same chat into a new context, if that can use it."""
        if self.cache is old.cache or self.engine.cache_key != old.engine.cache_key:
            return
        own, self.cache = self.cache, old.cache
        self.fit()  # in the old cache, which has the cells to hold what must go
        old.cache.rewind(self.ctx)
        own.adopt(old.cache.export())
        own.seconds_per_token = old.cache.seconds_per_token
        self.cache = own

    def shed_draft(self) -> None:
        """Rewind to the end of the window, past whatever was read ahead or undone."""
        history = self.prompter.history(self.chat.window)
        self.cache.rewind(self.cache.size_for(history) - self.cache.missing(history))
