"""What leaves the window, and when: one policy each for `--on-full exit`, `reset` and `slide`.

A policy turns one chat into the next and moves only its `start`. So the system prompt and the pins
always stay, and exchanges leave whole, oldest first. It knows a chat's size only through `Size`.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from chatwin.chat.chat import Chat
from chatwin.errors import UsageError

type Size = Callable[[Chat], int]

_USUAL_SLIDE = 256
_MOST_SHIFTS = 32  # of one key, since each shift rounds a quantised key again


@dataclass(frozen=True)
class Limits:
    slide_by: int  # the least that a slide frees
    headroom: int  # a turn that leaves less than this free ends with a slide

    @classmethod
    def of(cls, ctx: int, system_tokens: int, slide_by: str | None, *, can_shift: bool) -> Limits:
        headroom, least = min(_USUAL_SLIDE, ctx // 8), max(_USUAL_SLIDE, ctx // _MOST_SHIFTS)
        if not can_shift:
            # Each slide prefills the window again, so make it rare and do it between turns.
            room = ctx - system_tokens
            headroom, least = max(headroom, min(1024, room // 4)), max(least, room // 2)
        if slide_by and slide_by.endswith("%"):
            least = math.ceil(ctx * float(slide_by[:-1]) / 100)
        elif slide_by and (least := int(slide_by)) > ctx:
            raise UsageError(
                f"slide-by is {least:,}, more than the whole window of {ctx:,} tokens."
            )
        return cls(least, headroom)


@dataclass(frozen=True)
class Policy:
    size: Size
    limits: Limits

    ends_chat = False  # a full window ends the chat
    slides = False  # old text fades out: a reply may outgrow the window, and recall reaches back

    def make_room(self, chat: Chat, needed: int) -> Chat:
        """The chat once history has left to free `needed` tokens, as far as the policy allows."""
        return chat

    def after_turn(self, chat: Chat, free: int) -> Chat:
        return chat


class Exit(Policy):
    ends_chat = True


class Reset(Policy):
    def make_room(self, chat: Chat, needed: int) -> Chat:
        return reset(chat)


class Slide(Policy):
    slides = True

    def make_room(self, chat: Chat, needed: int) -> Chat:
        return slide(chat, self.size, max(needed, self.limits.slide_by))

    def after_turn(self, chat: Chat, free: int) -> Chat:
        """Make room for the next turn now, so that nobody waits for the slide."""
        if (short := self.limits.headroom - free) <= 0:
            return chat
        return slide(chat, self.size, max(short, self.limits.slide_by), keep_latest=True)


POLICIES: dict[str, type[Policy]] = {"exit": Exit, "reset": Reset, "slide": Slide}


def slide(chat: Chat, size: Size, at_least: int, *, keep_latest: bool = False) -> Chat:
    """Drop the fewest old exchanges that free `at_least` tokens, or else all that may go."""
    last_start = max(chat.start, len(chat.exchanges) - keep_latest)
    return _longest_within(chat, size, size(chat) - at_least, chat.start, last_start)


def reset(chat: Chat) -> Chat:
    return chat.starting_at(len(chat.exchanges))


def refill(chat: Chat, size: Size, limit: int) -> Chat:
    """Bring back what fits."""
    return _longest_within(chat, size, limit, 0, chat.start)


def _longest_within(chat: Chat, size: Size, limit: int, first: int, last: int) -> Chat:
    def fits(start: int) -> bool:
        return size(chat.starting_at(start)) <= limit

    # Sizing renders a window, so grow from the short end and never render a whole long chat.
    reach = 1
    while last - reach > first and fits(last - reach):
        reach *= 2
    starts = range(max(first, last - reach), last - reach // 2)
    return chat.starting_at(starts.start + bisect_left(starts, True, key=fits))
