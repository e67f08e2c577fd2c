"""Reading ahead and speculating save work and change nothing. Work is counted, never timed."""

from contextlib import closing
from queue import SimpleQueue

import pytest

from chatwin import events
from chatwin.chat.messages import Exchange
from chatwin.frontends.worker import Worker
from chatwin.generation.speculation import Drafter
from chatwin.llama.context import Context
from chatwin.llama.library import api
from chatwin.llama.model import Model
from chatwin.llama.sampler import Sampler, Sampling
from chatwin.window import read_ahead
from dev.harness import models
from dev.harness.logits import divergence
from tests.talk import Talk, of, reply_in

DRAFT = "A draft of many words. " * 6


@pytest.fixture
def decodes(monkeypatch):
    sizes, decode = [], Context.decode

    def counted(context, tokens, **options):
        sizes.append(len(tokens))
        return decode(context, tokens, **options)

    monkeypatch.setattr(Context, "decode", counted)
    return sizes


def test_enter_has_nothing_left_to_read(tiny, decodes):
    ahead, plain = Talk(tiny, max_tokens=1, temp=0), Talk(tiny, max_tokens=1, temp=0)
    for draft in ("Waht is", "What is", "What is it?"):
        ahead.type(draft)
    decodes.clear()
    ahead.send("What is it?")
    assert decodes == []
    assert ahead.last.reply.text == reply_in(plain.do("What is it?")).text


@pytest.mark.parametrize(
    ("kind", "line", "is_finished"),
    [
        ("plain", DRAFT, True),
        ("plain", f"{DRAFT} And more.", True),
        ("plain", "Something else.", False),
        ("plain", "/stats", False),
        ("recurrent", "/stats", True),
    ],
)
def test_enter_stops_a_step_only_if_it_is_of_no_use(tiny_of, monkeypatch, kind, line, is_finished):
    options = {"model": tiny_of(kind), "max_tokens": 1, "threads": 1}
    finished, decode = SimpleQueue(), Context.decode
    with closing(Worker(options)) as worker:
        worker.follow(print)

        def enter_during(context, tokens, **options):
            if len(tokens) < 32:
                return decode(context, tokens, **options)
            monkeypatch.setattr(Context, "decode", decode)
            (worker.command if line.startswith("/") else worker.send)(line)
            finished.put(result := decode(context, tokens, **options))
            return result

        monkeypatch.setattr(Context, "decode", enter_during)
        worker.typed(DRAFT)
        assert finished.get(timeout=60) is is_finished
        assert not worker.follow(print).failed


def test_a_slow_model_still_reads_ahead_in_batches_that_pay(tiny, decodes, monkeypatch):
    talk = Talk(tiny)
    monkeypatch.setattr(read_ahead, "_STEP_SECONDS", 1e-9)
    talk.type("")
    decodes.clear()
    talk.type(DRAFT)
    assert decodes[:3] == [32, 32, 32]


def test_a_token_read_ahead_counts_as_read_and_not_as_reused(tiny):
    talk = Talk(tiny, max_tokens=1, slide_by="60")
    for number in range(12):
        talk.type(message := f"Question {number}?")
        prompt = talk.prompter.prompt(talk.chat.window, Exchange.of(message))
        reply = reply_in(talk.do(message))
        assert reply.reused_tokens + reply.read_tokens == len(prompt) and reply.read_tokens < 50
    assert of(events.Dropped, talk.events)


def test_typing_on_reads_each_word_once_where_rewinding_is_dear(tiny_of, decodes):
    talk, message = Talk(tiny_of("recurrent")), "one two three four five six"
    talk.type("")
    decodes.clear()
    for length in range(len(message)):
        talk.type(message[: length + 1])
    assert sum(decodes) == len(message.removesuffix(" six"))


@pytest.mark.parametrize("policy", ["slide", "reset", "exit"])
def test_a_draft_has_no_effect(tiny, policy):
    talk = Talk(tiny, on_full=policy)
    talk.do("Hello.")
    before = talk.chat
    for draft in ("word " * 45, "word " * 5000, "/exit", ""):
        talk.type(draft)
        assert len(talk.cache.tokens) <= 256
    assert talk.chat == before and talk.exit_status is None and not of(events.Dropped, talk.events)
    assert talk.distance_from_fresh_read() < 1e-3


@pytest.mark.parametrize("sampling", [{"temp": 0}, {"temp": 1.2, "repeat_penalty": 1.3}])
@pytest.mark.parametrize("policy", ["slide", "reset"])
@pytest.mark.parametrize("kind", ["plain", "sliding-window", "m-rope"])
def test_speculation_writes_exactly_the_same(tiny_of, monkeypatch, decodes, kind, policy, sampling):
    """Drafts come from the plain run, spoilt here and there, so they are both kept and refused.

    The replies reach the edge of the window, --max-tokens and the end of the turn.
    """
    sampled, rows, sample = [], [], Sampler.sample

    def sample_without_rounding(sampler, row=-1):
        """A batch's logits differ in their last digits, which could turn a near-tie."""
        logits = sampler._context.logits_in_place(row)
        if len(sampled) == len(rows):
            rows.append(logits.copy())
        assert divergence(rows[len(sampled)], logits) < 1e-3
        logits[:] = rows[len(sampled)]
        sampled.append(sample(sampler, row))
        return sampled[-1]

    monkeypatch.setattr(Sampler, "sample", sample_without_rounding)

    def replies(speculate):
        talk = Talk(tiny_of(kind), on_full=policy, max_tokens=70, speculate=speculate, **sampling)
        decodes.clear()
        found = [reply_in(talk.do(f"Question {n}?")) for n in range(5)]
        talk.check()
        return [(reply.text, reply.stop, reply.reply_tokens) for reply in found], len(decodes)

    expected, plain_decodes = replies(False)
    future = [token - (n % 11 == 0) for n, token in enumerate(sampled)]
    sampled.clear()
    monkeypatch.setattr(Drafter, "draft", lambda _, most: future[len(sampled) :][: min(most, 7)])
    actual, fewer_decodes = replies(True)
    assert actual == expected and fewer_decodes < plain_decodes / 2


def test_recurrent_models_do_not_speculate(tiny_of, monkeypatch):
    monkeypatch.delattr(Drafter, "draft")
    assert reply_in(Talk(tiny_of("hybrid")).do("Hello.")).reply_tokens


def test_ctrl_c_stops_a_draft_half_way_through_its_decode(tiny, monkeypatch, decodes):
    talk = Talk(tiny, max_tokens=70, temp=0)

    def draft_and_interrupt(drafter, most):
        talk.stop_when = lambda: True
        return [100] * 31

    monkeypatch.setattr(Drafter, "draft", draft_and_interrupt)
    monkeypatch.delattr(Drafter, "timed")  # only a finished decode is timed
    reply = reply_in(talk.do("Hello."))
    assert (reply.stop, reply.reply_tokens) == ("interrupted", 1) and 32 in decodes
    talk.check()
    assert talk.distance_from_fresh_read() < 1e-3


@pytest.mark.parametrize(
    "sampling",
    [
        Sampling(),
        Sampling(temp=0),
        Sampling(temp=0, penalty_repeat=3),
        Sampling(temp=5, top_k=2, top_p=1, min_p=0, penalty_repeat=2),
        Sampling(temp=5, top_k=500, top_p=1, min_p=0),
        Sampling(top_k=0, penalty_repeat=0.2),
        Sampling(temp=0, penalty_freq=2, penalty_present=2),
        Sampling(temp=0, penalty_present=-2),
    ],
)
def test_the_shortlist_draws_what_the_whole_vocabulary_would(smol, sampling):
    model = Model(smol)
    context = Context(model, size=64, threads=2, batch=32, flash=False)
    tokens = model.tokenize("One, two, three, one, two, three. The cat sat on the mat, and the")
    context.decode(tokens, all_logits=True)
    ours, whole = (Sampler(context, sampling, 7, tokens) for _ in range(2))
    for row in [*range(len(tokens))] * 5:
        assert ours.sample(row) == api.llama_sampler_sample(whole._chain, context.handle, row)


def test_the_holes_of_a_slide_are_closed_and_nothing_else_changes(tmp_path, monkeypatch):
    packs, pack = [], Context.pack
    monkeypatch.setattr(Context, "pack", lambda context: packs.append(pack(context)))
    talk = Talk(models.tiny(tmp_path / "m.gguf", layers=1), ctx=1024, slide_by="600")
    while not of(events.Dropped, talk.do(f"Question {len(talk.chat.exchanges)}? " * 4)):
        assert not packs
    for line in ("More?", "/undo", "/undo", "Again?"):
        talk.do(line)
        talk.check()
    assert len(packs) == 1 and talk.distance_from_fresh_read() < 1e-3
