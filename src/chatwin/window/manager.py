"""The only writer of a chat and of its KV cache.

The window is a value, and the KV cache is only a cache of it. Changing the chat costs nothing:
the next prefill keeps whatever still matches and decodes the rest. Only an eviction touches the
cache at once, because closing the gap saves prefilling all that follows it.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import Literal

from chatwin.chat import policy
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange
from chatwin.engine.cache import Control
from chatwin.engine.slot import Slot
from chatwin.events import Dropped, Info, Notify, Progress
from chatwin.models import progress
from chatwin.sequences import common_length
from chatwin.store import snapshots
from chatwin.window.admission import TALK_ROOM

_REPLY_SHARE = 5  # a step begins with a fifth of the room free
_LONG_PREFILL = 2.0  # seconds
_PLACEHOLDER = Exchange.of("\u2042", "\u2042")


def fetch_report(notify: Notify) -> progress.Report:
    def report(text: str, done: int = 0, total: int = 0) -> None:
        notify(Progress(done, total, f"Fetching {text}") if total else Info(text))

    return report


class WindowManager:
    def __init__(
        self, chat: Chat, slot: Slot, notify: Notify, cancelled: Callable[[], bool]
    ) -> None:
        self._chat, self.slot, self.notify = chat, slot, notify
        self.cache, self.prompter, self.ctx = slot.cache, slot.prompter, slot.ctx
        self.control = Control(cancelled, lambda done, total: notify(Progress(done, total)))
        self._system = self.prompter.history(chat.window.emptied())
        self._system_seconds = 0.0
        self.system_tokens = len(self._system)
        self.closing_tokens = self.prompter.closing_size(chat.window)
        limits = policy.Limits.of(
            self.ctx, self.system_tokens, chat.options.slide_by, can_shift=self.cache.can_shift
        )
        # This holds the prompter and not the manager, so that no cycle keeps the model loaded.
        self.size: policy.Size = lambda chat: slot.prompter.size(chat.window)
        self.policy = policy.POLICIES[chat.options.on_full](self.size, limits)

    @property
    def chat(self) -> Chat:
        return self._chat

    @property
    def tools(self) -> tuple[str, ...]:
        return self._chat.tools

    def update(self, chat: Chat) -> None:
        self._chat = chat

    def require_sight(self) -> None:
        """Get the model ready for images, or raise why it cannot see them."""
        self.slot.vision.open(progress.Progress(self.control.cancelled, fetch_report(self.notify)))

    @property
    def way_of_sliding(self) -> Literal["shift", "reread"]:
        return "shift" if self.cache.can_shift else "reread"

    @property
    def used(self) -> int:
        return min(self.ctx, self._cells(self.chat))

    def _cells(self, chat: Chat) -> int:
        """Replies are cached as they were sampled, which may take more tokens than their text."""
        return self.cache.size_for(self.prompter.history(chat.window))

    # Making room

    def make_room(self, needed: int) -> bool:
        """Free tokens as the policy says. False if it has no history to give."""
        return self.evict(self.policy.make_room(self.chat, needed), slides=self.policy.slides)

    def make_room_for(self, exchange: Exchange) -> bool:
        """False if the policy would sooner end the chat."""
        while (over := self._cells(self.chat.adding(exchange)) - self.ctx) > 0:
            if self.policy.ends_chat:
                return False
            if not self.make_room(over):
                self.cache.rewind(0)  # the pins, as sampled, took more cells than their text needs
        return True

    def make_room_for_step(self, asked: Exchange) -> Exchange:
        """Once all history has left, the oldest steps of a long loop of tool calls go too."""
        if not (asked.steps and self.policy.slides):
            return asked

        def prompt(exchange: Exchange) -> list[int]:
            return self.prompter.prompt(self.chat.window, exchange)

        limit = self.ctx - (self.ctx - self.system_tokens) // _REPLY_SHARE
        while (over := self.cache.size_for(prompt(asked)) - limit) > 0 and self.make_room(over):
            pass
        if over <= 0:
            return asked
        before, shorter = prompt(asked), asked
        goal = len(before) - max(over, self.policy.limits.slide_by)
        while len(prompt(shorter)) > goal and (following := shorter.without_oldest_step()):
            shorter = following
        if shorter is not asked:
            self.cut_reply(before, after := prompt(shorter), len(before) - len(after))
        return shorter

    def end_turn(self) -> None:
        # A new reply may have outgrown its pin, and a tool step the whole window.
        if len(self.chat.exchanges) - 1 in self.chat.pins or self._cells(self.chat) > self.ctx:
            self.fit()
        self.evict(self.policy.after_turn(self.chat, self.ctx - self.used))

    def fit(self) -> None:
        """Slide, whatever the policy, until a chat from another window or model fits this one."""
        while self.size(policy.reset(self.chat)) + TALK_ROOM > self.ctx:
            oldest = min(self.chat.pins)
            self.notify(
                Info(f"Unpinned exchange {oldest + 1}, which no longer fits in the window.")
            )
            self.update(self.chat.pinning(oldest, False))
        if (over := self._cells(self.chat) - self.ctx) > 0:
            self.evict(policy.slide(self.chat, self.size, over + self.policy.limits.headroom))

    def refill(self) -> None:
        """Bring back the latest exchanges that have left, as far as there is room."""
        self.update(policy.refill(self.chat, self.size, self.ctx - self.policy.limits.headroom))

    def evict(self, shorter: Chat, *, slides: bool = True) -> bool:
        """Change to a chat that shows fewer exchanges. False if it shows them all."""
        staying, longer = set(shorter.visible), self.chat
        gone = [index for index in longer.visible if index not in staying]
        if not gone:
            return False
        titles = tuple(longer.exchanges[index].question.gist(30) for index in gone)
        freed = self.size(longer) - self.size(shorter)
        if not slides:
            self.forget_evicted()
        elif self.cache.can_shift and self.cache.tokens:
            self._close_gaps(staying)
        self.update(shorter)
        self.notify(Dropped("slide" if slides else "reset", len(gone), freed, titles))
        return True

    def cut_reply(self, before: list[int], after: list[int], dropped: int) -> None:
        """The start of the reply in progress has left: `after` is the prompt without it."""
        self.cache.evict(before, after)
        self.notify(Dropped("slide", 0, dropped))

    def forget_evicted(self) -> None:
        """Shifted keys and values still reflect the text that was evicted before them."""
        self.cache.drop_shifted()

    def _close_gaps(self, staying: set[int]) -> None:
        """Pins divide what leaves into runs, and each run is one cut in the cache."""
        window, kept = self.chat.window, 0
        for stays, run in groupby(self.chat.visible, staying.__contains__):
            length = len(list(run))
            if stays:
                kept += length
                continue
            rest = window.exchanges[:kept] + window.exchanges[kept + length :]
            before, window = window, replace(window, exchanges=rest)
            self.cache.evict(self.prompter.opening(before), self.prompter.opening(window))

    # Decoding

    def prefill(
        self, target: list[int], control: Control | None = None, *, logits: bool = False
    ) -> bool:
        """Bring the cache to `target`, a rendering of the window. False if cut short."""
        control, system = control or self.control, target[: common_length(self._system, target)]
        rest = len(target) - len(system)
        if self.cache.missing(system) and not self._prefill_system(system, rest, control):
            return False
        needs_checkpoints = self.cache.needs_checkpoints
        checkpoints = [len(system), self._stable_length(target)] if needs_checkpoints else []
        return self.cache.sync(target, control, logits=logits, checkpoints=checkpoints)

    def decode(self, tokens: list[int]) -> bool:
        """Append tokens of a reply, with logits for each. False if cancelled."""
        return self.cache.append(tokens, self.control)

    def reject(self, count: int) -> None:
        """Take back the last draft tokens."""
        self.cache.rewind(len(self.cache.tokens) - count)

    def drop_pending(self) -> None:
        """Rewind to the end of the window, past pending input and whatever was undone."""
        history = self.prompter.history(self.chat.window)
        self.cache.rewind(self.cache.size_for(history) - self.cache.missing(history))

    def restart_tally(self) -> None:
        self.cache.restart_tally()

    def _prefill_system(self, system: list[int], rest: int, control: Control) -> bool:
        self._restore(name := snapshots.system_name(self.slot.cache_key, system))
        if not self.cache.missing(system):
            return True
        overall = replace(
            control, progress=lambda done, total: control.progress(done, total + rest)
        )
        began = time.perf_counter()
        done = self.cache.sync(system, overall)
        self._system_seconds += time.perf_counter() - began
        if done:
            # A call that saves nothing else leaves the user's own prompt on disk only if long.
            options = self.chat.options
            if options.save or not options.system or self._system_seconds > _LONG_PREFILL:
                self._save(name)
            self._system_seconds = 0.0
        return done

    def _stable_length(self, target: list[int]) -> int:
        """How much of `target` the template will leave alone once another exchange follows."""
        window = self.chat.window
        longer = replace(window, exchanges=(*window.exchanges, _PLACEHOLDER))
        return min(common_length(self.prompter.history(w), target) for w in (window, longer))

    # Carrying a cache over

    def save_snapshot(self) -> None:
        self.drop_pending()
        if len(self.cache.tokens) > self.system_tokens:
            self._save(snapshots.chat_name(self.chat.id))

    def restore_snapshot(self) -> None:
        self._restore(snapshots.chat_name(self.chat.id))

    def take_over(self, old: WindowManager) -> None:
        """Carry the cache of the same chat into a new context, if that can use it."""
        if self.cache is old.cache or self.slot.cache_key != old.slot.cache_key:
            return
        own, self.cache = self.cache, old.cache
        self.fit()  # in the old cache, which has the cells to hold what must go
        old.cache.rewind(self.ctx)
        own.adopt(old.cache.export())
        own.seconds_per_token = old.cache.seconds_per_token
        self.cache = own

    def _save(self, name: str) -> None:
        options = self.chat.options
        if options.save is not False and options.snapshot_mb:
            budget = options.snapshot_mb * 1024**2
            snapshots.save(name, self.slot.cache_key, self.cache.export(), budget)

    def _restore(self, name: str) -> None:
        if contents := snapshots.load(name, self.slot.cache_key):
            self.cache.adopt(contents)
