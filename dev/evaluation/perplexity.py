"""Does shifting again and again spoil the model? Scored on replies that it did not write.

One cache slides through a long chat by shifting. Its last replies are scored there, and in a
second cache that prefills the very same window afresh.
"""

from itertools import cycle, islice

import numpy as np

from chatwin import events
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange
from chatwin.engine import slot
from chatwin.llama.context import MAX_OUTPUTS
from chatwin.options import Options
from chatwin.window.manager import WindowManager
from dev.bench import inputs
from dev.bench.contest import Rules, report, verdict

_CTX = 512
_UNSCORED, _SCORED = 20, 10  # exchanges
_MESSAGE, _REPLY = 150, 400  # characters, so that a window holds several exchanges


def compare(rules: Rules) -> None:
    options = Options(model=str(rules.model), ctx=_CTX, slide_by="64", think="off", save=False)
    heard = []
    shifting, fresh = (
        WindowManager(Chat(options), slot.load(options), heard.append, lambda: False)
        for _ in range(2)
    )
    assert shifting.way_of_sliding == "shift", "this model slides by prefilling again"
    losses: dict[WindowManager, list[float]] = {shifting: [], fresh: []}
    exchanges = islice(cycle(inputs.exchanges()), _UNSCORED + _SCORED * rules.scale)
    for number, (message, reply) in enumerate(exchanges):
        exchange = Exchange.of(message[:_MESSAGE].strip(), reply[:_REPLY].strip())
        shifting.make_room_for(exchange)
        if number >= _UNSCORED:
            fresh.update(shifting.chat)
            for window, found in losses.items():
                found += _losses(window, exchange)
        shifting.update(shifting.chat.adding(exchange))
        shifting.prefill(shifting.prompter.history(shifting.chat.window))
    # Otherwise the first cache prefilled its window again too, and the comparison says nothing.
    assert shifting.cache.export().unshifted < _CTX // 4

    shifted, prefilled = map(np.array, losses.values())
    slides = sum(isinstance(event, events.Dropped) for event in heard)
    report(
        f"Perplexity of {len(shifted):,} tokens in a window of {_CTX}, which slid {slides} times",
        [
            ("shifted", f"{np.exp(shifted.mean()):.3f}"),
            ("prefilled afresh", f"{np.exp(prefilled.mean()):.3f}"),
        ],
    )
    excess = shifted - prefilled
    verdict("shifted, above prefilled afresh", 100 * np.expm1(excess.mean()), 2, "%", most=True)
    print(f"       its standard error: {100 * excess.std() / np.sqrt(len(excess)):.2f}%")


def _losses(window: WindowManager, exchange: Exchange) -> list[float]:
    """The negative log-likelihood of each token of the reply."""
    prompt = window.prompter.prompt(window.chat.window, exchange)
    reply = window.prompter.reply_so_far(window.chat.window, exchange)
    window.prefill(prompt[:-1])
    fed, losses = [prompt[-1], *reply[:-1]], []
    for start in range(0, len(fed), MAX_OUTPUTS):
        window.decode(fed[start : start + MAX_OUTPUTS])
        for row, token in enumerate(reply[start : start + MAX_OUTPUTS]):
            logits = window.cache.context.logits(row).astype(float)
            losses.append(np.log(np.exp(logits - logits[token]).sum()))
    return losses
