"""Adds an exchange whose reply the caller wrote. The policy applies as to a generated one."""

from dataclasses import replace

from chatwin.chat.messages import Exchange
from chatwin.events import Dropped
from chatwin.window import admission
from chatwin.window.manager import WindowManager


def add(window: WindowManager, exchange: Exchange, *, pinned: bool) -> bool:
    """False if the policy would sooner end the chat than make room."""
    admission.check_message(window.slot, window.chat, exchange)
    if pinned:
        admission.check_pins(window.slot, window.chat.adding(exchange, pinned=True))
    elif not window.policy.ends_chat:
        may_cut = window.policy.slides
        exchange = admission.fitted(window.slot, window.chat, exchange, may_cut=may_cut)
    if not window.make_room_for(exchange):
        return False
    if exchange.cut:
        cut = admission.estimate(window.slot, exchange.reply.text[: exchange.cut])
        window.notify(Dropped("slide", 0, cut))
    longer = window.chat.adding(exchange, pinned=pinned)
    window.update(replace(longer, unanswered=window.chat.unanswered))
    return True
