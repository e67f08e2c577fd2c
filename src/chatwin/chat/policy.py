"""What leaves the window, and when.

Each rule turns one chat into the next and moves only its `start`, so the role and the pins stay
and exchanges leave whole, oldest first. The rules know a chat's size only through `Size`.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from chatwin.chat.chat import Chat
from chatwin.errors import UsageError

Size = Callable[[Chat], int]

_USUAL_SLIDE = 256


@dataclass(frozen=True)
class Limits:
    slide_by: int  # the least that a slide frees
    headroom: int  # a turn that leaves less than this free ends with a slide

    @classmethod
    def of(cls, ctx: int, role_tokens: int, slide_by: str | None, *, can_shift: bool) -> "Limits":
        headroom, least = min(_USUAL_SLIDE, ctx // 8), _USUAL_SLIDE
        if not can_shift:
            # Each slide costs a re-read: make it rare, and between turns rather than inside one.
            room = ctx - role_tokens
            headroom, least = max(headroom, min(1024, room // 4)), max(least, room // 2)
        if slide_by and slide_by.endswith("%"):
            least = math.ceil(ctx * float(slide_by[:-1]) / 100)
        elif slide_by and (least := int(slide_by)) > ctx:
            raise UsageError(f"slide-by is {least:,}, more than the whole window of {ctx:,}.")
        return cls(least, headroom)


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
