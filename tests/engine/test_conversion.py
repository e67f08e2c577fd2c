import json
import random

import pytest
from tokenizers import Tokenizer

from chatwin.errors import ChatwinError
from chatwin.llama.model import Model
from chatwin.models import catalog
from dev.harness import ROOT, SMALL_MODEL, published
from tests.talk import Talk, reply_in

PIECES = [
    *["Hello", "world", "don't", "I'LL", "1234567", "3.14", "½", "٣٤", "naïve", "Ünïcödé", "año"],
    *[" Việt", " nhiều"],  # whole tokens of SmolLM3 that its merges cannot reach
    *["Привет", "你好世界", "こんにちは", "مرحبا", "🙂", "👩‍💻", "—", "...", "a_b"],
    *[" ", "  ", "\n", "\n\n", "\t", "\r\n", "    x = f(y)"],
]


def assert_tokenizes_as_published(path, repository):
    file = published(repository, "tokenizer.json") / "tokenizer.json"
    reference, model = Tokenizer.from_file(file).compile(), Model(path, vocab_only=True)
    chance = random.Random(0)
    texts = ["".join(chance.choices(PIECES, k=12)) for _ in range(300)]
    texts += (source.read_text() for source in (ROOT / "src/chatwin/store").glob("*.py"))
    for text in texts:
        assert model.tokenize(text) == reference.encode(text).ids


def test_token_ids_equal_those_of_the_tokenizers_library(smol):
    assert_tokenizes_as_published(smol, SMALL_MODEL)


def test_the_converted_weights_make_sense(smol):
    talk = Talk(smol, temp=0, threads=None)
    assert "Paris" in reply_in(talk.do("What is the capital of France?")).text


def test_other_safetensors_are_refused_with_a_pointer_to_a_gguf(tmp_path):
    (tmp_path / "model.safetensors").touch()
    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["Qwen2ForCausalLM"]}))
    with pytest.raises(ChatwinError, match=r"only the SmolLM2 family.*library=gguf"):
        catalog.obtain(str(tmp_path))
