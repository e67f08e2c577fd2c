from datetime import datetime
from functools import cache

import pytest

from chatwin import events
from chatwin.chat.chat import Window
from chatwin.chat.messages import Exchange
from chatwin.errors import ChatwinError
from chatwin.llama.model import Model
from chatwin.prompt.prompter import Prompter
from chatwin.prompt.sandbox import Sandbox
from chatwin.window import admission
from dev.harness import models
from tests.conftest import template_folder
from tests.talk import Talk, of, reply_in

ROLE = "Answer like a lighthouse keeper."
# These are for tool calls, and fail without a list of tools.
REFUSED = {"fireworks-ai-llama-3-firefunction-v2"}


@pytest.fixture(scope="module")
def prompter(tiny):
    model, sandbox = Model(tiny, vocab_only=True), Sandbox()
    return cache(
        lambda name, think=True: Prompter(
            model, (template_folder() / f"{name}.jinja").read_text(), sandbox, think=think
        )
    )


@pytest.mark.parametrize("path", sorted(template_folder().glob("*.jinja")), ids=lambda p: p.stem)
def test_every_template_holds_a_chat_through_slides(tiny, path):
    options = {"system": ROLE, "template": str(path), "ctx": 8192, "max_tokens": 4}
    if path.stem in REFUSED:
        with pytest.raises(ChatwinError, match=r"cannot hold this chat.*template=FILE"):
            Talk(tiny, **options)
        return
    talk = Talk(tiny, **options)
    talk.configure(
        ctx=admission.least_window(talk.slot, talk.chat, Exchange.of("")) + 500, slide_by="100"
    )
    talk.add("Question with no answer?", "")
    while len(of(events.Dropped, talk.events)) < 3:
        message = f"Question number {len(talk.chat.exchanges)}, {'pad' * 20}?"
        assert reply_in(talk.do(message)).reply_tokens <= 4
        assert talk.held.count(ROLE) == 1 and message in talk.held
        assert talk.cache.tokens.count(1) == 1 == talk.cache.tokens[0]  # one BOS
        assert len(talk.cache.tokens) == talk.cache.context.positions().stop <= talk.slot.ctx
    assert "Question number 0," not in talk.held


def rendered(prompter, date=datetime(2024, 2, 29)):
    return prompter.tokenizer.decode(prompter.prompt(Window(ROLE, date), Exchange.of("Hi")))


def test_the_date_is_the_chats_own(prompter):
    assert "29 Feb 2024" in rendered(prompter("meta-llama-Llama-3.2-3B-Instruct"))


def test_reasoning_opened_by_the_template_is_kept_out_of_the_answer(tiny):
    talk = Talk(tiny, template=str(template_folder() / "Qwen3.5-4B.jinja"))
    found = talk.do("Why?")
    thought = "".join(event.text for event in of(events.Thinking, found))
    assert thought and not of(events.Text, found) and reply_in(found).text == ""
    talk.do("/continue")
    assert talk.last.reply.reasoning.startswith(thought) and len(talk.last.reply.reasoning) > len(
        thought
    )


def test_a_gpt_oss_reply_is_taken_up_in_its_final_channel(prompter):
    harmony = prompter("openai-gpt-oss-120b")
    window = Window(None, datetime.now())
    so_far = harmony.tokenizer.decode(harmony.reply_so_far(window, Exchange.of("Hi", "Hel")))
    assert so_far.endswith("<|channel|>final<|message|>Hel")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "long"),
        ("{{ 'a' * 10**10 }}", "huge string"),
        ("{{ 'a'.ljust(10**7) }}", "huge string"),
        ("{{ ''.__class__.__mro__[1].__subclasses__() }}", "unsafe"),
        ("{% if %}", "Expected an expression"),
        ("{{ messages[0].content }}", "leaves out"),
    ],
)
def test_a_hostile_or_broken_template_is_refused(tiny, tmp_path, source, cause):
    (tmp_path / "t.jinja").write_text(source)
    with pytest.raises(ChatwinError, match=cause):
        Talk(tiny, template=str(tmp_path / "t.jinja"))


def test_a_template_that_fails_later_loses_nothing(tiny, tmp_path):
    trap = "{% if 'boom' in messages[-1].content %}{{ raise_exception('no') }}{% endif %}"
    (tmp_path / "t.jinja").write_text(trap + models.CHATML)
    talk = Talk(tiny, template=str(tmp_path / "t.jinja"))
    talk.do("Hello.")
    with pytest.raises(ChatwinError):
        talk.do("boom")
    talk.prefill()
    assert reply_in(talk.do("Again.")) and len(talk.chat.exchanges) == 2


def test_a_model_with_no_template_is_told_how_to_give_one(tmp_path):
    bare = models.tiny(tmp_path / "bare.gguf", extra={"tokenizer.chat_template": None})
    with pytest.raises(ChatwinError, match="template=FILE"):
        Talk(bare)
