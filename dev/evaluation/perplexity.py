"""Does shifting again and again spoil the model? Scored on replies that it did not write."""

import math
from dataclasses import replace
from itertools import cycle

import numpy as np
from chatwin.conversation import read_ahead
from chatwin.conversation.conversation import Conversation
from chatwin.conversation.start import Start

from chatwin.chat.chat import Chat, Exchange
from chatwin.llama.context import MAX_OUTPUTS
from chatwin.options import Options
from dev.bench import inputs
from dev.bench.contest import Rules, report, verdict

_CTX, _WINDOWS = 384, 50
_SCORED = {"windows 5 to 10": range(5, 11), "windows 45 to 50": range(45, 51)}
_LONGEST = 250  # characters of a message or a reply, so that a window holds several exchanges


def compare(rules: Rules) -> None:
    options = Options(model=str(rules.model), ctx=_CTX, slide_by="64", recall=False, save=False)
    shifting, rereading, resetting = (
        Conversation(Start(Chat(replace(options, on_full=policy))), lambda _: None, lambda: False)
        for policy in ("slide", "slide", "reset")
    )
    losses = {stretch: {"shift": [], "re-read": [], "reset": []} for stretch in _SCORED}
    length, count = 0, shifting.session.prompter.tokenizer.count
    for message, reply in cycle(inputs.exchanges()):
        if (window := length // _CTX + 1) > _WINDOWS:
            break
        exchange = Exchange(message[:_LONGEST], reply[:_LONGEST].strip())
        length += count(exchange.user) + count(exchange.reply) + 10
        for conversation in (shifting, resetting):
            conversation.add(exchange.user, exchange.reply)
        rereading.session.chat = shifting.chat
        for stretch in (name for name, windows in _SCORED.items() if window in windows):
            ways = zip(losses[stretch].values(), (shifting, rereading, resetting), strict=True)
            for found, conversation in ways:
                found += _losses(conversation)
        read_ahead.settle(shifting)

    table = {s: {w: math.exp(np.mean(x)) for w, x in ways.items()} for s, ways in losses.items()}
    rows = [
        (stretch, str(len(losses[stretch]["shift"])), *(f"{figure:.3f}" for figure in row.values()))
        for stretch, row in table.items()
    ]
    report(f"Perplexity, window {_CTX}", [("", "TOKENS", "SHIFT", "RE-READ", "RESET"), *rows])
    for stretch, row in table.items():
        excess = 100 * (row["shift"] / row["re-read"] - 1)
        verdict(f"above re-reading, {stretch}", excess, 1, "%", most=True)


def _losses(conversation: Conversation) -> list[float]:
    """For each token of the last reply, given the window before it."""
    session, window, exchange = (
        conversation.session,
        conversation.chat.without_last().window,
        conversation.last,
    )
    prompt = session.prompter.prompt(window, exchange)
    reply = session.prompter.reply_so_far(window, exchange)
    session.read(prompt[:-1], conversation.pace)
    fed, losses = [prompt[-1], *reply[:-1]], []
    for start in range(0, len(fed), MAX_OUTPUTS):
        session.cache.append(fed[start : start + MAX_OUTPUTS])
        for row, token in enumerate(reply[start : start + MAX_OUTPUTS]):
            logits = session.cache.context.logits(row).astype(float)
            losses.append(
                np.log(np.exp(logits - logits.max()).sum()) + logits.max() - logits[token]
            )
    return losses
