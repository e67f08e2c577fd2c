"""`chatwin serve`: the wait in a full window, the cost of HTTP, and many clients at once."""

import http.client
import json
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

from chatwin import History, Session, events
from dev.bench import inputs, ours
from dev.bench.contest import (
    SERVER,
    Contender,
    Rules,
    Timing,
    mean_wait,
    megabytes,
    rate,
    report,
    running,
    take_turns,
    verdict,
)
from dev.bench.peers import CACHE_REUSE, LlamaServer, Ollama, _Piece, _Server
from dev.harness import environment
from dev.harness.server import Served

_PAUSE = 0.4  # seconds, in which chatwin closes its reply without slowing the next contender
_TITLED = "chatwin, with titles"
_WORDS = ["apple", "river", "tiger", "piano", "cloud", "lemon", "chair", "robot"]
_REQUESTS, _LONGEST_LOAD = 1000, 130  # seconds


class Chatwin(LlamaServer):
    """With a `counter` of tokens its client trims, as llama-server's does. Otherwise not."""

    def __init__(self, rules: Rules, counter: LlamaServer | None = None, titles: bool = False):
        _Server.__init__(self, rules)
        self._served = Served(*ours.arguments(rules), env=environment(rules.scratch))
        self.port, self.pid = self._served.port, self._served.process.pid
        self._counter, self._titles = counter, titles

    def size(self, message: str) -> int:
        if not (counter := copy(self._counter)):
            return 0
        counter.history = self.history
        return counter.size(message)

    def ask(self, message: str) -> Timing:
        timing = super().ask(message)
        if self._titles:
            asking = {"role": "user", "content": f"Give a title for: {message[:60]}"}
            list(self.post("/v1/chat/completions", {"messages": [asking], "max_tokens": 2}))
        time.sleep(_PAUSE)
        return timing

    def stream(self, message: str) -> Iterator[_Piece]:
        body = {"messages": self.messages(message), "max_tokens": self.rules.max_tokens}
        body |= {"stream": True, "stream_options": {"include_usage": True}}
        for chunk in self.post("/v1/chat/completions", body):
            if usage := chunk.get("usage"):
                cached = usage["prompt_tokens_details"]["cached_tokens"]
                yield _Piece("", usage["completion_tokens"], usage["prompt_tokens"] - cached)
            else:
                yield _Piece(chunk["choices"][0]["delta"].get("content") or "", 0, 0)

    def close(self) -> None:
        self._served.close()


class Library(_Server):
    """The same messages, given to a session in this process."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        options = {"ctx": rules.ctx, "threads": rules.threads, "temp": rules.temp, "think": "off"}
        self._session = Session(model=rules.model, seed=rules.seed, **options)

    def stream(self, message: str) -> Iterator[_Piece]:
        history = History(self.messages(message))
        for event in self._session.complete(history, max_tokens=self.rules.max_tokens):
            if isinstance(event, events.Text):
                yield _Piece(event.text, 0, 0)
            elif isinstance(event, events.Reply):
                yield _Piece("", event.reply_tokens, event.read_tokens)

    def close(self) -> None:
        self._session.close()


def everything(rules: Rules) -> None:
    """A client that sends all of a chat that has outgrown the window."""
    rules = _short_turns(rules)
    makers = {"chatwin": partial(Chatwin, rules), "ollama": partial(Ollama, rules, flash=False)}
    with running(makers) as contenders:
        timings = _turns(contenders, given=20, count=6 * rules.scale)
    waits = _report_waits("A client that sends everything", timings)
    verdict("wait, against ollama", waits["ollama"] / waits["chatwin"], 20)


def trimmed(rules: Rules) -> None:
    """A client that drops its oldest exchanges, 256 tokens or more at a time."""
    rules, reusing = _short_turns(rules), f"{SERVER} {CACHE_REUSE}"
    with closing(LlamaServer(rules)) as default:
        makers = {
            "chatwin": partial(Chatwin, rules, default),
            _TITLED: partial(Chatwin, rules, default, titles=True),
            reusing: partial(LlamaServer, rules, *CACHE_REUSE.split()),
        }
        with running(makers) as others:
            timings = _turns({**others, SERVER: default}, given=9, count=10 * rules.scale)
    waits = _report_waits("A client that trims", timings)
    verdict(f"wait, against {SERVER}", waits[SERVER] / waits["chatwin"], 3)
    verdict(f"wait, against {reusing}", waits[reusing] / waits["chatwin"], 1.2)
    plain, titled = (sum(t.prefilled for t in timings[name]) for name in ("chatwin", _TITLED))
    verdict("more prefilled with titles", titled - plain, 0, " tokens", most=True)


def generation(rules: Rules) -> None:
    rules = replace(_short_turns(rules), max_tokens=64)
    with running({"HTTP": partial(Chatwin, rules), "library": partial(Library, rules)}) as both:
        timings = _turns(both, given=20, count=4 * rules.scale)
    rates = {name: rate(each) for name, each in timings.items()}
    report("Generation", [(name, f"{each:.2f} tokens/s") for name, each in rates.items()])
    verdict("through HTTP, against the library", rates["HTTP"] / rates["library"], 0.98)


def _short_turns(rules: Rules) -> Rules:
    return replace(rules, ctx=768, max_tokens=16, system_prompt=inputs.SHORT_SYSTEM_PROMPT)


def _turns(contenders: Mapping[str, Contender], given: int, count: int) -> dict[str, list[Timing]]:
    """After `given` exchanges and one turn that is not timed, in which each prefills them."""
    history = [(q[:120].strip(), a[:120].strip()) for q, a in inputs.exchanges()]
    messages = islice(cycle(reversed(inputs.turns())), count)
    for contender in contenders.values():
        contender.history += islice(cycle(history), given)
        # A reply of some length is what tells chatwin that a trimmed chat is the same one.
        usual, contender.rules = contender.rules, replace(contender.rules, max_tokens=80)
        contender.ask("Tell me about the sea, in one long paragraph.")
        contender.rules = usual
    return take_turns(contenders, messages)


def _report_waits(title: str, timings: Mapping[str, list[Timing]]) -> dict[str, float]:
    rows = [
        (
            name,
            f"{mean_wait(each):.3f} s",
            f"{max(t.wait for t in each):.3f} s",
            " ".join(str(t.prefilled) for t in each),
        )
        for name, each in timings.items()
    ]
    report(title, [("", "WAIT", "WORST", "PREFILLED"), *rows])
    return {name: mean_wait(each) for name, each in timings.items()}


def load(rules: Rules) -> None:
    """Eight clients, each with a word that only its earlier messages name.

    The right answer to a request is the one that it got alone, before the others began.
    """
    rules = replace(rules, ctx=512, max_tokens=3, system_prompt="Be brief.")
    with closing(Served(*ours.arguments(rules), env=environment(rules.scratch))) as served:
        bodies = {word: [_chat_about(word, length) for length in (1, 2, 3)] for word in _WORDS}
        right = {body: _answer(served.port, body) for each in bodies.values() for body in each}
        assert all(word in right[body].lower() for word in _WORDS for body in bodies[word]), right
        memory, began = [], time.perf_counter()

        def client(word: str) -> Iterator[str]:
            chance = random.Random(word)
            for _ in range(_REQUESTS // len(_WORDS)):
                if time.perf_counter() - began > _LONGEST_LOAD:
                    return
                body = chance.choice(bodies[word])
                yield _attempt(served.port, body, right[body], chance)
                if word == _WORDS[0]:
                    memory.append(megabytes(served.process.pid))

        with ThreadPoolExecutor(len(_WORDS)) as clients:
            counts = sum(clients.map(lambda word: Counter(client(word)), _WORDS), Counter())
        seconds = time.perf_counter() - began
    report(
        f"{counts.total():,} requests in {seconds:.0f} s", [(k, str(n)) for k, n in counts.items()]
    )
    step = len(memory) // 5
    fifths = [statistics.median(memory[n * step : (n + 1) * step]) for n in range(5)]
    print("Memory in each fifth:", ", ".join(f"{each:.0f} MB" for each in fifths))
    verdict("requests made", counts.total(), _REQUESTS, "")
    verdict("wrong answers and hangs", counts["wrong"] + counts["hung"], 0, "", most=True)
    verdict("memory, last fifth against second", fifths[-1] / fifths[1], 1.02, most=True)


def _chat_about(word: str, length: int) -> str:
    said = [f"Say {word}.", *[word, "Again."] * length]
    messages = [{"role": r, "content": text} for r, text in zip(cycle(["user", "assistant"]), said)]
    return json.dumps({"messages": messages, "stream": length != 2})


def _attempt(port: int, body: str, right: str, chance: random.Random) -> str:
    try:
        if (luck := chance.random()) < 0.1:
            with closing(_post(port, body)):
                time.sleep(luck * 5)
            return "disconnected"
        if luck < 0.2:
            with closing(_post(port, body[: chance.randrange(len(body))])) as connection:
                return "refused" if connection.getresponse().status == 400 else "wrong"
        return "right" if _answer(port, body) == right else "wrong"
    except TimeoutError:
        return "hung"


def _post(port: int, body: str) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=15)
    connection.request("POST", "/v1/chat/completions", body)
    return connection


def _answer(port: int, body: str) -> str:
    with closing(_post(port, body)) as connection:
        lines = [line.removeprefix(b"data: ") for line in connection.getresponse()]
    choices = (c for line in lines if line[:1] == b"{" for c in json.loads(line).get("choices", []))
    return "".join((c.get("delta") or c.get("message", {})).get("content", "") for c in choices)
