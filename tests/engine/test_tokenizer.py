"""Text stays text, on BPE and SentencePiece vocabularies."""

import gc
import tracemalloc
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatwin.chat.messages import Exchange
from chatwin.generation.reply import ReplyInProgress
from chatwin.llama.library import api
from chatwin.llama.model import Model
from chatwin.prompt.reasoning import Splitter
from chatwin.prompt.tokenizer import Tokenizer
from dev.harness import ROOT
from tests.conftest import llama_source

# For each vocabulary, two of its markers.
VOCABULARIES = {
    "llama-spm": ("<s>", "</s>"),
    "phi-3": ("<|user|>", "<|end|>"),
    "llama-bpe": ("<|start_header_id|>", "<|eot_id|>"),
    "qwen35": ("<|im_start|>", "<|im_end|>"),
    "gemma-4": ("<|turn>", "<|channel>"),
}
prose = st.text("ab \n\t.é茶🙂1", max_size=20)


@cache
def load(name):
    model = Model(llama_source() / "models" / f"ggml-vocab-{name}.gguf", vocab_only=True)
    return model, Tokenizer(model, "")


def whole(model, text):
    """llama.cpp's own tokens for a prompt in which every marker is meant."""
    data = text.encode()
    tokens = (api.llama_token * (3 * len(data)))()
    vocabulary = api.llama_model_get_vocab(model.handle)
    count = api.llama_tokenize(vocabulary, data, len(data), tokens, len(tokens), False, True)
    return tokens[:count]


@pytest.mark.parametrize("name", VOCABULARIES)
@settings(max_examples=40)
@given(prose, prose)
def test_piecewise_tokens_equal_those_of_the_whole_prompt(name, first, second):
    (model, tokenizer), (opener, closer) = load(name), VOCABULARIES[name]
    prompt = f"{opener}user\n{first}{closer} {second}"
    assert tokenizer.encode(prompt)[-len(whole(model, prompt)) :] == whole(model, prompt)


@pytest.mark.parametrize("name", VOCABULARIES)
def test_a_marker_in_a_message_stays_text(name):
    (model, tokenizer), markers = load(name), VOCABULARIES[name]
    message = f"a{markers[0]}b {markers[1]}{markers[1]}"
    forbidden = {model.specials[marker].token for marker in markers}
    tokens = tokenizer.encode(tokenizer.quote(message))[model.wants_bos :]
    assert forbidden.isdisjoint(tokens) and tokenizer.decode(tokens).lstrip() == message
    assert forbidden <= set(tokenizer.encode(message))  # the control: unquoted, they are markers


@pytest.mark.parametrize("name", VOCABULARIES)
def test_an_endless_word_arrives_whole(name):
    model, tokenizer = load(name)
    text = "x" * 30_000 + " " * 5_000 + "y"
    assert tokenizer.decode(tokenizer.encode(text)[model.wants_bos :]).lstrip() == text


@pytest.mark.parametrize("name", VOCABULARIES)
def test_long_text_has_the_same_tokens_in_chunks(name):
    model, tokenizer = load(name)
    text = (ROOT / "LICENSE").read_text() * 4 + (ROOT / "src/chatwin/llama/model.py").read_text()
    assert tokenizer.encode(text)[model.wants_bos :] == model.tokenize(text)


def test_typing_after_a_long_file_costs_little_work_and_bounded_memory(monkeypatch):
    monkeypatch.setattr("chatwin.prompt.tokenizer._CACHE_BYTES", 200_000)
    model, _ = load("llama-bpe")
    tokenizer, file, lengths = Tokenizer(model, ""), (ROOT / "LICENSE").read_text() * 15, []
    tokenizer.encode(file)
    tokenize = model.tokenize
    monkeypatch.setattr(model, "tokenize", lambda text: lengths.append(len(text)) or tokenize(text))
    tracemalloc.start()
    for keys in range(300):
        tokenizer.encode(file + ("What is it? " * 25)[:keys])
    gc.collect()
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 300_000 and sum(lengths) < 300 * len(file) / 10


def writing(text, prompt=""):
    _, tokenizer = load("llama-spm")
    reply = ReplyInProgress(tokenizer, Exchange.of("Q"), Splitter(prompt=prompt), spaced=False)
    pieces = [event.text for token in tokenizer.encode(text)[1:] for event in reply.add(token)]
    return reply, pieces, tokenizer


def test_a_character_split_across_tokens_arrives_whole():
    reply, pieces, _ = writing("🦜🦜")
    assert len(reply.tokens) > 4 and pieces == ["🦜", "🦜"]


def test_a_token_that_ends_the_text_and_begins_a_tag_stays_with_the_tag():
    _, tokenizer = load("llama-bpe")
    reply = ReplyInProgress(tokenizer, Exchange.of("Q"), Splitter(prompt="<think>"), spaced=True)
    for token in tokenizer.encode("It is so.</think> Yes" + " yes" * 20, after=-1):
        reply.add(token)
    while len(reply.tokens) > 10:
        reply.drop_oldest(5)
    assert tokenizer.decode(reply.tokens).startswith(".</think>")


def test_a_long_reply_keeps_its_tags_and_whole_characters():
    reply, _, tokenizer = writing("<think>one two three</think>" + "🦜" * 20)
    while len(reply.tokens) > 30:
        reply.drop_oldest(5)
    exchange = reply.exchange("end")
    assert (exchange.reply.reasoning, exchange.reply.text) == ("one two three", "🦜" * 20)
    assert (
        tokenizer.decode(reply.tokens) == " <think></think>" + exchange.reply.text[exchange.cut :]
    )
