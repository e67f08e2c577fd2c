"""The server's sessions and jobs, without HTTP."""

import json
from contextlib import closing

from chatwin import events
from chatwin.errors import never
from chatwin.frontends.server.job import Job
from chatwin.frontends.server.pool import Pool
from chatwin.frontends.server.request import parse
from chatwin.llama.sampler import Sampler
from tests.conftest import template_folder
from tests.talk import Talk


def request(text, **fields):
    body = {"messages": [{"role": "user", "content": text}], **fields}
    return parse(json.dumps(body).encode(), None)


def test_within_the_budget_titles_evict_no_chat_and_a_new_chat_evicts_the_oldest(tiny):
    with Talk(tiny) as talk:
        budget = int(3.5 * talk.cache_bytes)
    options = {"model": tiny, "ctx": 256, "threads": 1, "max_tokens": 3, "recall": False}
    with closing(Pool(options, budget, lambda _: None, never)) as pool:

        def seat_of(text, **fields):
            seat = pool.take(asked := request(text, seed=1, **fields))
            list(Job(asked, lambda _: None).steps(seat.session))
            pool.release(seat, asked)
            return seat

        first, second = (seat_of(text, stream=True) for text in "AB")
        (titles,) = {seat_of(f"Title {n}") for n in range(4)}
        assert pool.size == len({first, second, titles}) == 3
        assert seat_of("C", stream=True) is first and seat_of("Title") is titles
        assert seat_of("B", stream=True) is second


def test_a_call_that_names_no_tool_goes_to_the_client_as_text(tiny, monkeypatch):
    template = template_folder() / "Qwen-Qwen2.5-7B-Instruct.jinja"
    with Talk(tiny, template=template, ctx=1024, max_tokens=60, speculate=False) as talk:
        written = "<tool_call>\nnonsense\n</tool_call>"
        tokens = talk.prompter.tokenizer.encode(written, after=-1)
        script = iter([*tokens, talk.slot.engine.model.eos])
        monkeypatch.setattr(Sampler, "sample", lambda *_: next(script))
        job = Job(request("Hello", tools=[{"function": {"name": "f"}}]), lambda _: None)
        list(job.steps(talk))
        assert talk.last_reply.calls
    assert job.outcome.pieces == [events.Text(written)] and not job.outcome.reply.calls
