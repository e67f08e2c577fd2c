"""A short comparison in a window filled beforehand, for other models, quantisations and windows."""

from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import cycle

from bench import inputs, ours
from bench.contest import Rules, mean_wait, rate, report, take_turns
from bench.peers import LlamaServer, Ollama
from chatwin.models import catalog

_SECOND_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_TURNS = slice(11, 15)  # the first that find the window full in the 20-turn chat


def full_window(rules: Rules, *, with_ollama: bool = False) -> None:
    rules = replace(rules, role=inputs.ROLE, max_tokens=min(96, rules.max_tokens))
    with ExitStack() as stack:
        chatwin = stack.enter_context(closing(ours.Json(rules)))
        server = stack.enter_context(closing(LlamaServer(rules, "--cache-reuse", "32")))
        contenders = {"chatwin": chatwin, "llama-server --cache-reuse": server}
        if with_ollama:
            contenders["ollama, flash attention off"] = stack.enter_context(closing(Ollama(rules)))
        most_used = 0
        for message, reply in cycle(inputs.exchanges()):
            for contender in contenders.values():
                contender.give(message, reply[:200])
            if (used := chatwin.client.ready["used"]) < most_used:  # it has slid
                break
            most_used = used
        take_turns(contenders, inputs.turns()[_TURNS.start - 2 : _TURNS.start])  # peers fill up
        timings = take_turns(contenders, inputs.turns()[_TURNS])
    rows = [(name, f"{mean_wait(t):.2f} s", f"{rate(t):.1f}") for name, t in timings.items()]
    report(f"Four turns in a full window of {rules.ctx:,}", [("", "WAIT", "TOKENS/S"), *rows])


def second_model(rules: Rules) -> None:
    """In a smaller window, as this model reads five times slower."""
    model = catalog.obtain(_SECOND_MODEL)
    print(f"Now {model.name}")
    full_window(replace(rules, model=model.path, ctx=768, max_tokens=32))
