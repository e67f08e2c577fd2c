"""Reasoning under every template in the collection: told from the answer, switched, and resumed."""

from datetime import datetime
from functools import cache

import pytest

from chatwin.chat.chat import Window
from chatwin.chat.messages import Exchange
from chatwin.generation.reply import ReplyInProgress
from chatwin.llama.model import Model
from chatwin.prompt.prompter import Prompter
from chatwin.prompt.reasoning import Part
from chatwin.prompt.sandbox import Sandbox, TemplateError
from tests.conftest import template_folder
from tests.talk import answered

NAMES = sorted(p.stem for p in template_folder().glob("*.jinja") if "firefunction" not in p.stem)
WINDOW, ASKED = Window(None, datetime(2024, 2, 29)), Exchange.of("Why?")
THOUGHT, ANSWER = "Is a < b?\n\nSo é.", "Yes: a[0] <b."
SMOL, GRANITE = "HuggingFaceTB-SmolLM3-3B", "ibm-granite-granite-3.3-2B-Instruct"

# What these generate, by their publishers' formats. Their templates leave the reasoning out.
GENERATED = {
    SMOL: "<think>\n{}\n</think>\n\n{}",
    GRANITE: "<think>{}</think><response>{}</response>",
    "Apertus-8B-Instruct": "<|inner_prefix|>{}<|inner_suffix|>{}",
    "Apriel-1.6-15b-Thinker-fixed": "{}\n[BEGIN FINAL RESPONSE]\n{}",
    "unsloth-Apriel-1.5": (
        "Here are my reasoning steps:\n{}\n[BEGIN FINAL RESPONSE]\n{}\n[END FINAL RESPONSE]"
    ),
    "CohereForAI-c4ai-command-r7b-12-2024-tool_use": (
        "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>"
    ),
    "google-gemma-4-31B-it": "<|channel>thought\n{}<channel|>{}",
    "mistralai-Ministral-3-14B-Reasoning-2512": "[THINK]{}[/THINK]{}",
    "deepseek-ai-DeepSeek-V3.1": "{}</think>{}",
}
# The tokens that end a turn, and so are never part of a reply.
ENDS = "<|im_end|> <seed:eos> <|END_OF_TURN_TOKEN|> <|end_of_msg|> [e~[ <|role_end|> <|eot|> "
ENDS += "<|return|> </assistant> <|end|> </s> <sep>"
ENDS = [*ENDS.split(), "<\uff5cend of sentence\uff5c>"]


def source_of(name):
    return (template_folder() / f"{name}.jinja").read_text()


@pytest.fixture(scope="module")
def sandbox():
    return Sandbox()


@pytest.fixture(scope="module")
def prompter(tiny, sandbox):
    """Its vocabulary has a token for each byte, so every tag can be cut anywhere."""
    model = Model(tiny, vocab_only=True)
    return cache(lambda name, think=True: Prompter(model, source_of(name), sandbox, think=think))


def prompt_of(prompter):
    return prompter.tokenizer.decode(prompter.prompt(WINDOW, ASKED))


def generated(name, prompter, sandbox):
    """A reply with reasoning as the template renders it, from where the prompt ends."""
    if name in GENERATED:
        return GENERATED[name].format(THOUGHT, ANSWER)
    reply = {"role": "assistant", "content": ANSWER}
    reply |= {"reasoning_content": THOUGHT, "thinking": THOUGHT}
    chat = {"messages": [{"role": "user", "content": "Why?"}, reply], "enable_thinking": True}
    try:
        text = sandbox.render(
            source_of(name), WINDOW.date, chat | {"bos_token": "", "eos_token": ""}
        )
    except TemplateError:
        return None
    if THOUGHT not in text:
        return None
    header, text = (t.partition("Why?")[2].rstrip() for t in (prompt_of(prompter), text))
    text = text.replace("▁", " ")  # as SentencePiece decodes it
    assert text.startswith(header)
    end = next((end for end in ENDS if text.endswith(end)), "")
    return text.removeprefix(header).removesuffix(end).rstrip()


def resumed(prompter, exchange=ASKED):
    splitter = prompter.splitter(WINDOW, exchange)
    reply = ReplyInProgress(prompter.tokenizer, exchange, splitter, spaced=True)
    reply.resume(prompter.reply_so_far(WINDOW, exchange))
    return reply


def say(reply, prompter, text):
    for token in prompter.tokenizer.encode(text, after=-1):
        reply.add(token)
    return reply


def ended(reply, stop="end"):
    reply.finish(stop)
    return reply.exchange(stop)


@pytest.mark.parametrize("name", NAMES)
def test_a_reply_splits_into_its_reasoning_and_its_answer(name, prompter, sandbox):
    ours = prompter(name)
    plain = ended(
        say(resumed(ours), ours, ours.splitter(WINDOW, ASKED).to_answer(reasoned=False) + ANSWER)
    )
    assert (plain.reply.reasoning, plain.reply.text) == ("", ANSWER)
    text = generated(name, ours, sandbox) or ""
    for cut in range(len(text)):
        splitter = ours.splitter(WINDOW, ASKED)
        found = splitter.feed(text[:cut]) + splitter.feed(text[cut:]) + splitter.finish()
        for part, expected in [(Part.THINKING, THOUGHT), (Part.ANSWER, ANSWER)]:
            assert "".join(piece for kind, piece in found if kind is part) == expected


@pytest.mark.parametrize("name", NAMES)
def test_think_off_never_starts_in_the_reasoning(name, prompter):
    assert not resumed(prompter(name, False)).is_reasoning


@pytest.mark.parametrize(
    ("name", "on", "off"),
    [
        ("Qwen-Qwen3-0.6B", "assistant\n", "<think>\n\n</think>\n\n"),
        (SMOL, "assistant\n", "<think>\n\n</think>\n"),
        ("MiniMax-M2", "<think>\n", "</think>\n\n"),  # it has no switch
        ("MiniMax-M3", "ai\n", "</mm:think>"),
        ("tencent-Hy3", "<think:opensource>", "</think:opensource>"),
        ("Cohere2MoE", "<|START_THINKING|>", "<|START_THINKING|><|END_THINKING|>"),
        ("Kimi-K3", "<|open|>think<|sep|>", '"<|sep|><|open|>response<|sep|>'),
        ("ByteDance-Seed-OSS", "assistant\n", "</seed:think>"),
        (
            "upstage-Solar-Open-100B",
            "?<|end|><|begin|>assistant",
            "<|think|><|end|><|begin|>assistant",
        ),
        ("deepseek-ai-DeepSeek-V3.1", "<think>", "<think></think>"),
        ("google-gemma-4-31B-it", "model\n", "<channel|>"),
    ],
)
def test_the_switch_has_the_right_sense(prompter, name, on, off):
    assert prompt_of(prompter(name, True)).endswith(on)
    assert prompt_of(prompter(name, False)).endswith(off)


@pytest.mark.parametrize("name", ["openai-gpt-oss-120b", "muse-glimmer"])
def test_a_model_that_always_reasons_is_asked_to_be_brief(prompter, name):
    assert ": low" in prompt_of(prompter(name, False)) and ": low" not in prompt_of(prompter(name))


def test_granite_is_not_told_to_think_and_may_answer_in_xml(prompter):
    granite, xml = prompter(GRANITE), "<response>ok</response>"
    assert "<think>" not in prompt_of(granite)
    assert ended(say(resumed(granite), granite, xml)).reply.text == xml


@pytest.mark.parametrize("think", [True, False])
def test_smollm3_renders_an_answer_as_it_was_generated(prompter, think):
    smol = prompter(SMOL, think)
    later = Window(None, WINDOW.date, (answered("Why?", ANSWER),))
    assert smol.tokenizer.decode(smol.history(later)) == prompt_of(smol) + ANSWER + "<|im_end|>\n"


FORMS = [
    SMOL,
    "Qwen3.5-4B",
    "openai-gpt-oss-120b",
    "muse-glimmer",
    "Cohere2MoE",
    "Kimi-K3",
    GRANITE,
]


@pytest.mark.parametrize("name", FORMS)
def test_a_reply_stopped_at_any_token_resumes_with_all_its_text_once(name, prompter, sandbox):
    ours = prompter(name)
    text = generated(name, ours, sandbox)
    for cut in range(len(text)):
        saved = ended(say(resumed(ours), ours, text[:cut]), "interrupted")
        reply = resumed(ours, saved)
        so_far = ours.tokenizer.decode(reply.tokens)
        kept = saved.reply.text or saved.reply.reasoning
        # A model goes on from the tokens that it is given, so it repeats any half of a tag.
        assert so_far.endswith(kept) and "".join(so_far.split()).startswith(
            "".join(text[: text.index(THOUGHT)].split())[: len(kept)]
        )
        whole = ANSWER if saved.reply.text and cut > text.index(ANSWER) else THOUGHT
        position = text.index(whole) + len(kept) if whole.startswith(kept) and kept else len(kept)
        done = ended(say(reply, ours, text[position:]))
        assert (done.reply.reasoning, done.reply.text) == (THOUGHT, ANSWER), text[:cut]


@pytest.mark.parametrize("name", FORMS)
def test_reasoning_that_slid_is_still_open_and_can_be_closed(name, prompter, sandbox):
    ours = prompter(name)
    opener = generated(name, ours, sandbox).partition(THOUGHT)[0]
    reply = say(resumed(ours), ours, opener + "ab" * 100)
    assert reply.drop_oldest(50) and reply.drop_oldest(50)
    held = ours.tokenizer.decode(reply.tokens)
    assert held.startswith(opener.strip("\n")) and len(held) <= len(opener) + 101
    assert reply.is_reasoning and not reply.has_answer
    for token in reply.end_of_reasoning():
        assert not reply.add(token)
    assert not reply.is_reasoning and not reply.has_answer
    done = ended(say(reply, ours, ANSWER))
    assert reply.has_answer and (done.reply.reasoning, done.reply.text) == ("ab" * 100, ANSWER)


def test_reasoning_that_outgrew_the_window_resumes_from_its_end(prompter):
    smol, thought = prompter(SMOL), "".join(f"{n}," for n in range(500))
    reply = resumed(smol, answered("Why?", reasoning=thought, stop="interrupted"))
    reply.fit_reasoning(200)
    assert smol.tokenizer.decode(reply.tokens) == "<think>\n" + thought[-92:]
    assert ended(reply).reply.reasoning == thought


def test_an_answer_that_slid_up_to_a_tag_resumes_as_an_answer(prompter):
    smol = prompter(SMOL)
    reply = resumed(smol, answered("Why?", "Use <think> or", cut=4))
    assert ended(say(reply, smol, " not.")).reply.text == "Use <think> or not."


def test_an_answer_of_one_token_may_look_like_the_start_of_a_tag(prompter):
    smol = prompter(SMOL)
    assert ended(say(resumed(smol), smol, "<"), "max_tokens").reply.text == "<"
