"""The converted 1.7B and 3B: faithful to their publisher, and sliding by shifting."""

import pytest

from chatwin.llama.header import Header
from chatwin.llama.sampler import Sampling
from dev.harness import SMOLLM2_LARGE, SMOLLM3, pulled
from dev.harness.json_client import JsonClient, only
from tests.engine.test_conversion import assert_tokenizes_as_published

each_model = pytest.mark.parametrize("name", [SMOLLM2_LARGE, SMOLLM3])
MARKERS = 20  # at most, around a message and at the start of its reply


@each_model
def test_token_ids_equal_the_publishers(name):
    assert_tokenizes_as_published(pulled(name), name.partition(":")[0])


def test_the_publishers_sampling_advice_is_kept(smollm3):
    assert Sampling.advised(Header.read(smollm3).values) == Sampling(temp=0.6, top_p=0.95)


def test_smollm3_reasons_before_it_answers(smollm3):
    with JsonClient("-m", smollm3, "--ctx", 512, "--temp", 0, "--max-tokens", 12) as chat:
        events = chat.ask(user="What is 17 times 3?")
    assert any(event["event"] == "thinking" for event in events)
    assert only(events, "reply")["text"] == ""


@each_model
def test_a_full_window_prefills_the_new_message_alone_and_still_makes_sense(name):
    flags = "--ctx", 320, "--slide-by", 48, "--temp", 0, "--max-tokens", 16, "--think", "off"
    with JsonClient("-m", pulled(name), *flags, "--no-recall") as chat:
        assert chat.ready["slide"] == "shift"
        events = []
        for n in range(3, 30):
            events += chat.ask(user=f"What is {n} plus {n}?", assistant=f"That makes {2 * n}.")
            if any(event["event"] == "slide" for event in events):
                break
        chat.ask(user="The cat in the story is called Biscuit.", assistant="What a good name!")
        chat.ask(user="What is 2 plus 2?")  # its count of prefilled tokens includes all the above
        slides = 0
        for country, capital in {"France": "Paris", "Japan": "Tokyo"}.items():
            events = chat.ask(user=f"What is the capital of {country}?")
            slides += any(event["event"] == "slide" for event in events)
            reply = only(events, "reply")
            assert capital in reply["text"]
            assert reply["read_tokens"] <= 7 + MARKERS < reply["reused_tokens"]
        reply = only(chat.ask(user="What is the cat called?"), "reply")
        assert slides and reply["read_tokens"] <= 7 + MARKERS
        assert "Biscuit" in reply["text"]
