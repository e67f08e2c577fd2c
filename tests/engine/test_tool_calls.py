"""Tool calls under every template in the collection: shown, rendered, and parsed back."""

import json
import re
from dataclasses import replace
from datetime import datetime
from functools import cache

import pytest

from chatwin.chat.chat import Window
from chatwin.chat.messages import Exchange, Message, ToolCall, ToolResult
from chatwin.generation.reply import ReplyInProgress
from chatwin.llama.model import Model
from chatwin.prompt.prompter import Prompter
from chatwin.prompt.sandbox import Sandbox
from dev.harness import models
from tests.conftest import llama_source, template_folder

QWEN, QWEN3, QWEN35 = "Qwen-Qwen2.5-7B-Instruct", "Qwen-Qwen3-0.6B", "Qwen3.5-4B"
LLAMA, GEMMA = "meta-llama-Llama-3.2-3B-Instruct", "google-gemma-4-31B-it"
MISTRAL, NEMO = "Mistral-Small-3.2-24B-Instruct-2506", "mistralai-Mistral-Nemo-Instruct-2407"
HARMONY, SPELT_OUT = "openai-gpt-oss-120b", "spelt-out"
MAIN = [QWEN, QWEN3, QWEN35, LLAMA, GEMMA, MISTRAL, NEMO, HARMONY, SPELT_OUT]
TAGGED_OPENER = [name for name in MAIN if name not in (LLAMA, HARMONY)]

SOURCES = {p.stem: p.read_text() for p in sorted(template_folder().glob("*.jinja"))}
del SOURCES["fireworks-ai-llama-3-firefunction-v2"]  # it holds no chat at all
# Like SmolLM3's own template, this one shows tools as Python does and never renders a call.
SOURCES[SPELT_OUT] = (
    "{% if tools %}<|im_start|>system\n{{ tools | string }}\nCall one like this:\n"
    '<tool_call>\n{"name": NAME, "arguments": OBJECT}\n</tool_call><|im_end|>\n{% endif %}'
) + models.CHATML
WITHOUT_TOOLS = {
    # These never show the tools.
    *["HuggingFaceTB-SmolLM3-3B", "google-gemma-2-2b-it", "microsoft-Phi-3.5-mini-instruct"],
    *["deepseek-ai-DeepSeek-R1-Distill-Llama-8B", "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B"],
    *["deepseek-ai-DeepSeek-V3.1", "llama-cpp-deepseek-r1", "llama-cpp-rwkv-world"],
    # These never render a call, or fail to.
    *["LFM2-8B-A1B", "LFM2.5-Instruct", "ibm-granite-granite-3.3-2B-Instruct"],
    *["Kimi-K2-Instruct", "Kimi-K2-Thinking", "meetkai-functionary-medium-v3.2"],
    # These have a form of their own.
    *["CohereForAI-c4ai-command-r-plus-tool_use", "GigaChat3-10B-A1.8B", "Kimi-K3", "MiniMax-M3"],
    *["LFM2.5-8B-A1B", "muse-glimmer", "openbmb-MiniCPM5-1B"],
}
WITH_TOOLS = [name for name in SOURCES if name not in WITHOUT_TOOLS]
# Where generation stops: at the token that ends the turn, or that hands over to the tool.
END = re.compile(
    r"<\|(im_end|eot_id|eom_id|end|call|calls|observation|END_OF_TURN_TOKEN|end_of_text|role_end"
    r"|message_sep)\|>|</s>|<seed:eos>|\[e~\[|<end_of_sentence>|<SPECIAL_12>|<sep>|</assistant>"
    r"|<\uff5c(end|hy_eos)|<\|tool_response>|<turn\|>|(?<=<\|tools_suffix\|>)\["
)
MARKERS = [
    *["<|im_start|>", "<|im_end|>", "<think>", "</think>", "<tool_call>", "</tool_call>"],
    *["<tool_response>", "</tool_response>", "<|python_tag|>", "<|eot_id|>", "[TOOL_CALLS]"],
    *["[ARGS]", "[CALL_ID]", "[TOOL_RESULTS]", "<|tool_call>", "<tool_call|>", '<|"|>'],
    *["<|tool_response>", "<|channel|>", "<|message|>", "<|constrain|>", "<|start|>", "<|end|>"],
]

TYPES = {"text": "string", "count": "integer", "ratio": "number", "flag": "boolean"}
PROPERTIES = {
    name: {"type": kind, "description": "Any."}
    for name, kind in (TYPES | {"items": "array", "record": "object"}).items()
}
ARGUMENTS = [
    {"text": "plain", "count": -3, "ratio": 2.5e-07, "flag": False},
    {},
    {"items": [1, "2", [], {"a b": [True, None]}], "record": {"name": "x", "in": {"é": ""}}},
    {"text": "naïve 日本語 🙂 \"a\" 'b' \\n \\ {[,:]} <i>&amp; </parameter> ``` \\ufdd0"},
    {"text": "\n  indented\n\n", "count": 0},
    {"text": "12"},
    {"text": "null"},
    {"text": ""},
]


def tool(name, properties=PROPERTIES, description="Takes a note."):
    parameters = {"type": "object", "properties": properties, "required": []}
    function = {"name": name, "description": description, "parameters": parameters}
    return json.dumps({"type": "function", "function": function})


WINDOW = Window("Be exact.", datetime(2024, 2, 29), tools=(tool("note"), tool("get-time.v2")))
ASKED = Exchange.of("What now?")


@pytest.fixture(scope="module")
def prompter(tiny, tmp_path_factory):
    """Without `markers`, each byte is a token, so the stream is split everywhere."""
    plain, sandbox = Model(tiny, vocab_only=True), Sandbox()
    specials = [*dict.fromkeys([*plain.specials, *MARKERS])]
    vocabulary = {
        "tokenizer.ggml.tokens": [*specials, *(f"<0x{byte:02X}>" for byte in range(256))],
        "tokenizer.ggml.token_type": [3] * len(specials) + [6] * 256,
        "tokenizer.ggml.scores": [0.0] * (len(specials) + 256),
    }
    vocabulary = {
        key: [*values, last]
        for (key, values), last in zip(vocabulary.items(), ["▁", 1, 0.0], strict=True)
    }
    path = models.tiny(tmp_path_factory.mktemp("markers") / "m.gguf", extra=vocabulary)
    marked = Model(path, vocab_only=True)

    @cache
    def made(name, *, markers=False, think=True):
        return Prompter(marked if markers else plain, SOURCES[name], sandbox, think=think)

    return made


def call(arguments, name="note", identifier="call_1"):
    return ToolCall(identifier, name, json.dumps(arguments, ensure_ascii=False))


def stepped(*calls, text="", reasoning="", result="It is done.", before=ASKED):
    said = Message.assistant(text, reasoning).adding(*calls)
    results = (Message("tool", (ToolResult(c.id, c.name, result),)) for c in calls)
    return Exchange((*before.messages, said, *results))


def shown(ours, exchange, window=WINDOW):
    return ours.tokenizer.decode(ours.prompt(window, exchange))


def written(ours, *calls):
    """The calls as the template renders them, up to where the model would stop."""
    after = shown(ours, stepped(*calls)).partition(ASKED.question.text)[2]
    start = after.index(ours.call_opening(None)[:12])
    return after[start : END.search(after, start).start()]


def begun(ours, window=WINDOW, exchange=ASKED):
    reply = ReplyInProgress(ours.tokenizer, exchange, ours.splitter(window, exchange), spaced=True)
    reply.resume(ours.reply_so_far(window, exchange))
    return reply


def past_reasoning(ours, reply, text):
    """The tokens that close any reasoning which the template has opened, and then spell `text`."""
    dialect = reply._splitter.dialect
    closing = dialect.closer + dialect.bridge if reply.is_reasoning else ""
    return ours.tokenizer.encode(closing + text, after=(reply.tokens or [-1])[-1])


def generate(ours, text, stop="end", *, window=WINDOW, reasons=False, exchange=ASKED):
    """The reply that `text` makes. Its events must say the same."""
    reply = begun(ours, window, exchange)
    tokens = ours.tokenizer.encode(text, after=-1) if reasons else past_reasoning(ours, reply, text)
    events = [event for token in tokens for event in reply.add(token)] + reply.finish(stop)
    message = reply.exchange(stop).reply
    before = exchange.reply.text
    assert before + "".join(event.text for event in events) == message.reasoning + message.text
    return message


def parsed(calls):
    return [(call.name, json.loads(call.text)) for call in calls]


def calls_in(message):
    return parsed(message.all(ToolCall))


@pytest.mark.parametrize("name", SOURCES)
def test_a_template_either_calls_tools_or_says_that_it_cannot(prompter, name):
    assert prompter(name).calls_tools == (name not in WITHOUT_TOOLS)


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_a_rendered_call_is_parsed_back(prompter, name):
    ours = prompter(name)
    for arguments in ARGUMENTS:
        message = generate(ours, written(ours, call(arguments)))
        assert (message.text, calls_in(message)) == ("", [("note", arguments)])


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_parallel_calls_are_parsed_back_at_any_split(prompter, name):
    ours = prompter(name)
    calls = call({"text": "a"}), call({}, "get-time.v2", "call_2"), call({"count": 1}, "note", "c3")
    whole, text = shown(ours, stepped(*calls)), written(ours, *calls)
    assert whole.count("It is done.") == 3 and whole.count("Be exact.") == 1
    expected = parsed(calls if "get-time" in text else calls[:1])  # or one call a message
    start = ours.splitter(WINDOW, ASKED)
    text = start.dialect.closer * begun(ours).is_reasoning + text
    for cut in range(len(text)):
        splitter = ours.splitter(WINDOW, ASKED)
        assert not splitter.feed(text[:cut]) + splitter.feed(text[cut:]) + splitter.finish()
        assert parsed(splitter.calls) == expected
    assert len({found.id for found in splitter.calls}) == len(expected)


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_a_forced_opening_is_how_the_call_begins(prompter, name):
    ours = prompter(name)
    text = written(ours, call({"count": 1}, identifier="trialid01"))
    assert text.startswith(ours.call_opening("note")) and "note" in ours.call_opening("note")
    assert ours.call_opening("note").startswith(ours.call_opening(None))


@pytest.mark.parametrize("name", SOURCES)
def test_any_template_holds_a_chat_that_had_steps(prompter, name):
    ours = prompter(name)
    broken = ToolCall("é", "", '<tool_call>{"a": \\ud800')
    steps = stepped(call({"text": "\ud800"}), broken, text="I will look.", reasoning="Hm.")
    steps = stepped(call({"count": 4711}), result="Second result.", before=steps)
    for window in (WINDOW, replace(WINDOW, tools=())):
        assert "Second result." in shown(ours, steps, window)
        later = replace(window, exchanges=(steps.answered(Message.assistant("All done.")),))
        text = shown(ours, Exchange.of("And then?"), later)
        assert re.search("4711.*Second result.*All done.*And then", text, re.DOTALL)
        assert "Hm." not in text


@pytest.mark.parametrize("think", [True, False])
@pytest.mark.parametrize("name", MAIN)
def test_each_step_extends_the_prompt_before_it(prompter, name, think):
    ours, exchange = prompter(name, think=think), ASKED
    for number in range(3):
        before = shown(ours, exchange)
        reasoning = f"Thought {number}." if think else ""
        exchange = stepped(call({"count": number}), reasoning=reasoning, before=exchange)
        if name == GEMMA and not think:  # its template drops the empty thought from the first step
            before = before.removesuffix("<|channel>thought\n<channel|>")
        assert shown(ours, exchange).startswith(before)
    if think and name in (QWEN3, QWEN35, GEMMA, HARMONY, SPELT_OUT):
        assert re.search("Thought 0.*Thought 1.*Thought 2", shown(ours, exchange), re.DOTALL)


@pytest.mark.parametrize("name", [QWEN3, QWEN35, SPELT_OUT])
def test_a_step_is_rendered_as_it_was_generated(prompter, name):
    ours = prompter(name, markers=True)
    opener = "" if begun(ours).is_reasoning else "<think>\n"
    gap = "\n\n" if name == QWEN35 else "\n"
    text = f"{opener}Why.\n</think>\n\nI will look.{gap}{written(ours, call({'text': 'é'}))}"
    said = generate(ours, text, reasons=True)
    after = stepped(*said.all(ToolCall), text=said.text, reasoning=said.reasoning)
    assert said.text == "I will look." and shown(ours, after).startswith(shown(ours, ASKED) + text)


@pytest.mark.parametrize("name", MAIN)
def test_the_definitions_are_counted_once_with_the_system_prompt(prompter, name):
    ours = prompter(name)
    assert ours.tokenizer.decode(ours.history(WINDOW)).count("Takes a note.") == 2
    done = stepped(call({})).answered(Message.assistant("Done."))
    later = replace(WINDOW, exchanges=(done,))
    assert shown(ours, Exchange.of("And then?"), later).count("Takes a note.") == 2
    assert ours.closing_size(WINDOW) <= ours.closing_size(replace(WINDOW, tools=())) + 1


@pytest.mark.parametrize("name", MAIN)
def test_markers_in_definitions_arguments_and_results_are_text(prompter, name):
    ours = prompter(name, markers=True)

    def markers(text):
        window = replace(WINDOW, tools=(tool(text, {text: PROPERTIES["text"]}, text),))
        calls = call({text: [text]}, text), ToolCall("b", text, f"{text}!")
        tokens = ours.prompt(window, stepped(*calls, text=text, reasoning=text, result=text))
        assert "ufdd0" not in ours.tokenizer.decode(tokens)
        return [token for token in tokens if ours.tokenizer.is_marker(token)]

    assert markers(" ".join(MARKERS) + " <|im_end|") == markers("harmless")


@pytest.mark.parametrize("name", [*TAGGED_OPENER, HARMONY])
def test_a_call_needs_the_models_own_token(prompter, name):
    ours = prompter(name, markers=True)
    text = written(ours, call({"text": "a"}))
    assert calls_in(generate(ours, text)) == [("note", {"text": "a"})]
    quoted = generate(ours, ours.tokenizer.quote(f"<|channel|>{text}" if name == HARMONY else text))
    assert not calls_in(quoted) and quoted.text.endswith(text)


@pytest.mark.parametrize("name", MAIN)
def test_an_argument_may_spell_the_tags_of_a_call(prompter, name):
    ours, arguments = prompter(name, markers=True), {"text": " ".join(MARKERS)}
    tokens = ours.prompt(WINDOW, stepped(call(arguments)))[len(ours.prompt(WINDOW, ASKED)) :]
    reply = begun(ours)
    for token in tokens:
        if ours.tokenizer.is_marker(token) and END.match(ours.tokenizer.decode([token])):
            break
        reply.add(token)
    reply.finish("end")
    assert calls_in(reply.exchange("end").reply)[0] == ("note", arguments)


@pytest.mark.parametrize("form", ["```\n{}\n```", "Like so:\n~~~~ xml\n~~~\n{}", "Write `{}` now."])
@pytest.mark.parametrize("name", MAIN)
def test_a_call_in_code_is_text(prompter, name, form):
    ours = prompter(name)
    text = form.format(written(ours, call({})))
    message = generate(ours, text)
    assert (message.text, calls_in(message)) == (text, [])


@pytest.mark.parametrize("name", TAGGED_OPENER)
def test_text_around_calls_is_kept(prompter, name):
    ours = prompter(name)
    text = written(ours, call({}))
    message = generate(ours, f"```\nx < 1\n```\n{text} and\n```\n{text}\n```\n{text} Done.")
    assert message.text == f"```\nx < 1\n```\n and\n```\n{text}\n```\n Done."
    assert calls_in(message) == [("note", {})] * 2


@pytest.mark.parametrize("name", MAIN)
def test_a_call_in_the_reasoning_is_reasoning(prompter, name):
    ours = prompter(name)
    text, splitter = written(ours, call({})), ours.splitter(WINDOW, ASKED)
    whole = splitter.to_reasoning() + text + splitter.dialect.ending + "No."
    message = generate(ours, whole, reasons=True)
    assert (message.reasoning, message.text, calls_in(message)) == (text, "No.", [])


@pytest.mark.parametrize("name", MAIN)
def test_without_tools_a_call_is_text(prompter, name):
    ours = prompter(name)
    text = written(ours, call({}))
    message = generate(ours, text, window=replace(WINDOW, tools=()))
    assert (message.text, calls_in(message)) == (text, [])


@pytest.mark.parametrize("name", MAIN)
def test_a_call_cut_short_is_no_call_and_one_left_open_is_malformed(prompter, name):
    ours = prompter(name)
    text = written(ours, call({"text": "abcdef"}))
    for cut in range(text.index("note") + 4, len(text) + 1):
        assert generate(ours, text[:cut], "interrupted") == Message.assistant("")
    broken = text[: text.index("def")]
    (found,) = generate(ours, broken).all(ToolCall)
    assert (found.name, found.text) == ("note", broken)
    assert "abc" in shown(ours, stepped(found)).partition(ASKED.question.text)[2]


@pytest.mark.parametrize("name", TAGGED_OPENER)
def test_a_reply_that_slides_keeps_all_of_its_call(prompter, name):
    ours = prompter(name)
    text, reply = written(ours, call({"text": "abc"})), begun(ours)
    for token in past_reasoning(ours, reply, "Some words. "):
        reply.add(token)
    for token in ours.tokenizer.encode(text, after=-1):
        reply.add(token)
        while reply.drop_oldest(100):
            pass
    assert ours.tokenizer.decode(reply.tokens).endswith(text)
    assert "words" not in ours.tokenizer.decode(reply.tokens)
    reply.finish("end")
    assert calls_in(reply.exchange("end").reply) == [("note", {"text": "abc"})]


def test_a_resumed_reply_may_go_on_to_a_call_unless_it_is_in_code(prompter):
    ours = prompter(QWEN)
    text = written(ours, call({}))
    assert calls_in(generate(ours, text, exchange=Exchange.of("Hi", "Let me see.")))
    assert not calls_in(generate(ours, text, exchange=Exchange.of("Hi", "See:\n```\n")))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (QWEN, '<tool_call>{"arguments":{"count":1},"name":"note"}'),
        (QWEN, '<tool_call>\n{"name": "note", "arguments": "{\\"count\\": 1}"}\n</tool_call>\n'),
        (QWEN35, "<tool_call><function=note><parameter=count>1</parameter></function></tool_call>"),
        (LLAMA, '<|python_tag|>{"type": "function", "name": "note", "parameters": {"count": 1}}'),
        (LLAMA, '{\n  "name": "note",\n  "parameters": {"count": 1}\n}'),
        (LLAMA, '{"name": "note", "count": 1}'),
        (MISTRAL, '[TOOL_CALLS]note[ARGS]{"count": 1}'),
        (GEMMA, "<|tool_call>call:note{ count: 1 }<tool_call|>"),
        (
            HARMONY,
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
            '<|channel|>commentary to=functions.note<|constrain|>json<|message|>{"count":1}',
        ),
    ],
)
def test_a_call_may_differ_from_how_the_template_renders_it(prompter, name, text):
    message = generate(prompter(name, markers=True), text)
    assert (message.text, calls_in(message)) == ("", [("note", {"count": 1})])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (QWEN, '<tool_call>\n{"name": "note", "arguments": {}}, "count": 1}\n</tool_call>'),
        (QWEN, "<tool_call>note(count=1)</tool_call>"),
        (QWEN, '<tool_call>{"name": "note", "arguments": ' + "[" * 5000),
        (QWEN35, "<tool_call>\n<function=note>\n<parameter=count>\n1\n</function>\n</tool_call>"),
        (LLAMA, '{"name": "note", "parameters": {"count": one}}'),
        (GEMMA, "<|tool_call>call:note{text:bare}<tool_call|>"),
    ],
    ids=lambda value: value[:40],
)
def test_a_malformed_call_is_kept_as_it_was_written(prompter, name, text):
    message = generate(prompter(name), text)
    assert (message.text, [(c.name, c.text) for c in message.all(ToolCall)]) == (
        "",
        [("note", text)],
    )


def test_a_malformed_call_costs_neither_of_its_neighbours(prompter):
    ours = prompter(QWEN)
    good, bad = written(ours, call({})), '<tool_call>\n{"name": oops}\n</tool_call>'
    message = generate(ours, f"{good}\n{bad}\n{good}")
    assert [found.text for found in message.all(ToolCall)] == ["{}", bad, "{}"]


@pytest.mark.parametrize("name", ["gemma-4", "llama-bpe"])
def test_a_call_is_parsed_back_from_a_real_vocabulary(name):
    model = Model(llama_source() / "models" / f"ggml-vocab-{name}.gguf", vocab_only=True)
    ours = Prompter(model, SOURCES[GEMMA if name == "gemma-4" else LLAMA], Sandbox())
    for arguments in ARGUMENTS:
        assert calls_in(generate(ours, written(ours, call(arguments)))) == [("note", arguments)]


@pytest.mark.parametrize(
    ("name", "header", "text"),
    [
        (LLAMA, "", '{"name": "Ada", "age": 36}'),
        (LLAMA, "", '{"city": "note"}'),
        (LLAMA, "", '{"name": "Ada", "wrote": "note"}'),
        (LLAMA, "", 'Send {"name": "note", "parameters": {}}'),
        (HARMONY, "<|channel|>final<|message|>", "to=functions.note {}"),
    ],
)
def test_an_answer_may_resemble_a_call(prompter, name, header, text):
    message = generate(prompter(name, markers=True), header + text)
    assert (message.text, calls_in(message)) == (text, [])


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "integer"}, "many", "many"),
        ({"type": "boolean"}, "True", True),
        ({"type": ["string", "null"]}, "7", "7"),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "null", None),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"$ref": "#/$defs/Point"}, '{"x": 1}', {"x": 1}),
        ({"type": "array"}, "{1, 2}", "{1, 2}"),
    ],
)
def test_a_bare_value_takes_its_type_from_the_schema(prompter, schema, text, value):
    window = replace(WINDOW, tools=(tool("f", {"a": schema}),))
    whole = f"<tool_call>\n<function=f>\n<parameter=a>\n{text}\n</parameter>\n</function>"
    assert calls_in(generate(prompter(QWEN35), whole, window=window)) == [("f", {"a": value})]


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_definitions_need_only_what_json_schema_asks_for(prompter, name):
    properties = {
        "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
        "level": {"type": "integer", "enum": [1, 2], "default": 1},
        "points": {"type": "array", "items": {"$ref": "#/$defs/Point"}},
        "either": {"type": ["string", "integer"]},
        "anything": {},
    }
    bare = json.dumps({"type": "function", "function": {"name": "ping"}})
    text = shown(prompter(name), ASKED, replace(WINDOW, tools=(bare, tool("f", properties))))
    assert "ping" in text and "points" in text


@pytest.mark.parametrize("name", [QWEN, SPELT_OUT])
def test_a_result_is_tagged_once(prompter, name):
    text = shown(prompter(name), stepped(call({})))
    assert "<tool_response>\nIt is done.\n</tool_response>" in text
    assert text.count("<tool_response>") == 1
