"""Answers under a schema, a forced prefix or a stop text."""

import gc
import json
import time
import weakref
from unittest import mock

import pytest

from chatwin import ChatwinError, events
from chatwin.chat.messages import Exchange
from chatwin.generation import constraint
from chatwin.generation.generator import Generation
from chatwin.llama.model import Model
from chatwin.llama.sampler import Sampler
from dev.harness import models
from tests.conftest import llama_source, template_folder
from tests.schemas import PERSON, SCHEMAS, array, record, text, validate, whole
from tests.talk import Talk, of, reply_in, saved_chat


def streamed(found):
    return "".join(event.text for event in of(events.Text, found))


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """A tiny model with tokens that open reasoning and a call."""
    with mock.patch.object(models, "_MARKERS", [*models._MARKERS, "<think>", "<tool_call>"]):
        return models.tiny(tmp_path_factory.mktemp("marked") / "marked.gguf")


@pytest.fixture
def script(monkeypatch):
    """Makes the model want these texts or tokens, one after another. A mask still binds it."""
    wanted, sample = [], Sampler.sample

    def steered(sampler, row=-1, allowed=None):
        if wanted:
            sampler._context.logits_in_place(row)[wanted.pop(0)] = 1000
        return sample(sampler, row, allowed)

    def want(talk, *parts):
        encode = talk.prompter.tokenizer.encode
        wanted[:] = [t for p in parts for t in ([p] if isinstance(p, int) else encode(p, after=-1))]

    monkeypatch.setattr(Sampler, "sample", steered)
    return want


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ([], "must be a JSON object"),
        ({"type": "text"}, r"invalid at \$.type"),
        (record(a={"maxlength": 3}), "'maxlength'. Did you mean maxLength"),
        ({"name": "string"}, "unknown keyword 'name'"),
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"x-guidance": {"lenient": True}, "not": {"type": "null"}}, "not"),
        ({"type": "string", "format": "zip"}, "format: zip"),
        ({"$ref": "other.json"}, "points outside"),
        ({"oneOf": [record(a=text()), record(b=text())]}, "oneOf may overlap"),
        ({"type": "object", "minProperties": 2}, "minProperties"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "draft 3"),
        (whole(3, 1), "Unsatisfiable"),
    ],
)
def test_a_schema_that_cannot_be_enforced_is_refused_with_the_cause(schema, cause):
    with pytest.raises(ChatwinError, match=cause):
        constraint.check(json.dumps(schema))


def test_random_weights_fit_every_schema(tiny):
    talk, finished = Talk(tiny, ctx=1024, max_tokens=200), 0
    for question, schema in SCHEMAS.items():
        talk.clear()
        talk.configure(schema=schema)
        if (reply := reply_in(found := talk.do(question))).stop == "end":
            validate(reply.text, schema)
            finished += 1
        assert streamed(found) == reply.text
    assert finished >= len(SCHEMAS) - 3


def test_a_real_model_fits_a_schema_and_adds_no_keys(smol):
    talk = Talk(smol, ctx=512, max_tokens=60, schema=PERSON)
    answer = talk.send("Ada is 36, and a member. Give her address and hobbies too.").text
    validate(answer, PERSON)
    assert answer == json.dumps(json.loads(answer)) and len(json.loads(answer)) == 3


@pytest.mark.parametrize("name", ["llama-spm", "llama-bpe"])
def test_markers_are_never_allowed_and_forced_text_has_its_usual_tokens(name):
    model = Model(llama_source() / "models" / f"ggml-vocab-{name}.gguf", vocab_only=True)
    schema = json.dumps(record(name=text(), city=text()))
    allowed = constraint.Constraint(schema, model, '{"name": "A').allowed()
    assert allowed.sum() > 10_000
    assert not any(allowed[special.token] for special in model.specials.values())
    after = constraint.Constraint(schema, model, '{"name": "Ada",')
    assert [*map(model.piece, after.forced())] == [b' "', b"city", b'":']

    model = weakref.ref(model)
    gc.collect()
    assert not model()


@pytest.mark.parametrize("kind", ["plain", "recurrent", "hybrid"])
def test_forced_tokens_share_a_decode(tiny_of, kind):
    schema = record(**{f"a_rather_long_key_{n}": whole(0, 9) for n in range(4)})
    talk = Talk(tiny_of(kind), ctx=1024, max_tokens=200, schema=schema)
    with mock.patch.object(talk.window, "decode", wraps=talk.window.decode) as decode:
        reply = reply_in(talk.do("Digits?"))
    validate(reply.text, schema)
    assert reply.reply_tokens > 100 and decode.call_count <= 8
    talk.check()
    assert kind != "plain" or talk.distance_from_fresh_read() < 1e-3


@pytest.mark.parametrize("kind", ["plain", "recurrent"])
@pytest.mark.parametrize("most", [37, 2000])
def test_an_answer_slides_and_is_continued_without_breaking(tiny_of, kind, most):
    schema = array(PERSON, 8, 8)
    talk = Talk(tiny_of(kind), ctx=512, max_tokens=most, schema=schema)
    reply = reply_in(talk.do("People?"))
    while reply.stop == "max_tokens":
        assert reply.reply_tokens == most
        reply = reply_in(talk.do("/continue"))
    validate(reply.text, schema)
    assert talk.last.cut


def test_an_answer_that_began_without_the_schema_is_not_continued(tiny):
    talk = Talk(tiny, ctx=1024)
    before = talk.send("Hello").text
    talk.configure(schema=PERSON)
    with pytest.raises(ChatwinError, match="does not fit"):
        talk.do("/continue")
    assert talk.last.reply.text == before


def test_json_that_repeats_by_nature_is_no_loop(tiny):
    schema = array(record(status={"const": "all is well here"}), 30, 30)
    validate(Talk(tiny, ctx=2048, max_tokens=2000, schema=schema).send("Go").text, schema)


@pytest.mark.parametrize(
    ("template", "wants"),
    [
        ("Qwen3.5-4B", ["So.</think>"]),
        ("Qwen3.5-4B", ["So.", 2]),  # it ends the turn instead
        ("mistralai-Ministral-3-14B-Reasoning-2512", ["[", "So.[/THINK]"]),
        ("openai-gpt-oss-120b", ["<", "So.<|end|>"]),
    ],
)
def test_reasoning_is_free_and_comes_first(tiny, script, template, wants):
    options = {"template": template_folder() / f"{template}.jinja", "speculate": False}
    talk = Talk(tiny, ctx=2048, max_tokens=200, schema=PERSON, **options)
    script(talk, *wants, "Here it is")
    validate(talk.send("Who?").text, PERSON)
    assert talk.last.reply.reasoning == "So."


def test_a_token_that_runs_from_the_reasoning_into_the_answer_is_cut(smol, script):
    template = template_folder() / "Qwen3.5-4B.jinja"
    talk = Talk(smol, ctx=512, max_tokens=80, schema={"type": "null"}, template=template)
    (runs_on,) = talk.prompter.tokenizer.encode("></", after=-1)
    script(talk, "So.\n</", "think", runs_on)
    assert talk.send("Who?").text == "null" and talk.last.reply.reasoning == "So."


def test_only_a_model_with_a_token_for_it_opens_its_own_reasoning(tiny, marked, script):
    talk = Talk(tiny, ctx=1024, max_tokens=200, schema=PERSON, speculate=False)
    script(talk, "<think>So.</think>")
    validate(talk.send("Who?").text, PERSON)
    assert not talk.last.reply.reasoning

    talk = Talk(marked, ctx=1024, max_tokens=200, schema=PERSON, speculate=False)
    script(talk, "<think>So.</think>")
    validate(talk.send("Who?").text, PERSON)
    assert talk.last.reply.reasoning == "So."


def square(n: int) -> int:
    """Square a number."""
    return n * n


@pytest.mark.parametrize("thought", ["", "<think>So.</think>"])
def test_a_tool_call_may_come_in_place_of_the_answer(marked, script, thought):
    options = {"template": template_folder() / "Qwen-Qwen3-0.6B.jinja", "speculate": False}
    talk = Talk(marked, ctx=2048, max_tokens=200, schema=PERSON, tools=[square], **options)
    call = '<tool_call>{"name":"square","arguments":{"n":6}}</tool_call>'
    script(talk, thought + call, talk.slot.engine.model.eos, "It is 36")
    found = talk.do("Who?")
    assert [result.text for result in of(events.ToolResult, found)] == ["36"]
    validate(reply_in(found).text, PERSON)


def test_tools_are_refused_under_a_schema_if_a_call_is_bare_json(tiny):
    template = template_folder() / "meta-llama-Llama-3.1-8B-Instruct.jinja"
    with pytest.raises(ChatwinError, match="cannot use tools under a schema"):
        Talk(tiny, ctx=4096, schema=PERSON, tools=[square], template=template).send("Who?")


def test_a_prefix_follows_the_reasoning(tiny, script):
    talk = Talk(tiny, max_tokens=40, template=template_folder() / "Qwen3.5-4B.jinja")
    script(talk, "So.</think>No")
    generation = Generation(
        talk.window, Exchange.of("Well?"), talk.options, 0, time.perf_counter(), "Yes: "
    )
    assert streamed(list(generation.events())).startswith("Yes: No")
    assert generation.exchange.reply.reasoning == "So."


@pytest.mark.parametrize("speculate", [False, True])
def test_a_stop_text_ends_the_answer_and_is_neither_shown_nor_saved(smol, speculate):
    question = "Repeat this: one two three four five six seven eight nine ten eleven twelve"
    talk = Talk(smol, temp=0, max_tokens=30, speculate=speculate, save=True)
    free = talk.send(question).text
    stop = free[-14:-5]  # begins and ends inside tokens
    talk.clear()
    talk.configure(stop=[stop, "never said"])
    reply = reply_in(found := talk.do(question))
    assert reply.text == streamed(found) == free.partition(stop)[0] and reply.stop == "end"
    assert saved_chat().exchanges[-1].reply.text == reply.text
    talk.check()


def test_a_stop_text_spares_reasoning_and_json_and_half_of_one_is_kept(tiny, script):
    template = template_folder() / "Qwen3.5-4B.jinja"
    talk = Talk(tiny, max_tokens=16, template=template, stop=["END"], speculate=False)
    script(talk, "END</think>ThisEN")
    assert streamed(talk.do("Go")) == talk.last.reply.text == "ThisE"
    assert talk.last.reply.reasoning == "END"
    talk = Talk(tiny, ctx=1024, max_tokens=200, schema=PERSON, stop=[","])
    validate(talk.send("Who?").text, PERSON)


@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty"])
def test_a_penalty_gives_more_varied_tokens(tiny, penalty):
    plain, penalised = (
        Talk(tiny, temp=0, max_tokens=60, **{penalty: value}).send("Go").text for value in (0, 2)
    )
    assert len(set(penalised)) > len(set(plain))
