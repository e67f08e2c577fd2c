"""Tool calls from models that were never taught to make them."""

import json
from pathlib import Path
from typing import Any

import gguf

from dev.harness import models

_TOKENS, _TYPES = "tokenizer.ggml.tokens", "tokenizer.ggml.token_type"
# ChatML with tools, in few words, since a tiny model has a token for each byte.
# A colon opens the reply to a result, so that the last token alone tells what is due.
_TEMPLATE = """\
{% if tools %}<|im_start|>system
{% for tool in tools %}{{ tool.function | tojson }}
{% endfor %}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ ":" if message.role == "assistant" and loop.previtem.role == "tool" }}\
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>\
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}\
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{{ ":" if messages[-1].role == "tool" }}{% endif %}"""


def call(name: str, **arguments: Any) -> str:
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def tiny(path: Path, kind: str = "plain", word: str = "word") -> Path:
    """A tiny model with that template. Its last tokens are a marker for calls, and `word`."""
    fields = gguf.GGUFReader(models.tiny(path, kind, words=2)).fields
    own = {key: fields[key].contents() for key in (_TOKENS, _TYPES)}
    own[_TOKENS][-2:] = "<tool_call>", word.replace(" ", "▁")
    own[_TYPES][-2] = int(gguf.TokenType.USER_DEFINED)
    return models.tiny(path, kind, words=2, extra=own | {"tokenizer.chat_template": _TEMPLATE})


def always_calling(path: Path, text: str) -> Path:
    """Such a model, which answers each message with the call `text`, and each result with a dot."""
    model = gguf.GGUFReader(tiny(path, word=text.removeprefix("<tool_call>")), "r+")
    tokens = model.fields[_TOKENS].contents()
    # The embeddings are also the output layer, so each token leads to the one it most overlaps.
    special = {
        "<tool_call>": (2, 1, 0, 0, 0),
        tokens[-1]: (0, 10, 3, 0, 0),
        "<0x3A>": (0, 0, 0, 1, 0),  # the template's colon
        "<0x2E>": (0, 0, 0, 2, 1),
        "<|im_end|>": (0, 0, 100, 0, 10),
    }
    for tensor in model.tensors:
        if tensor.name != "output_norm.weight":
            tensor.data[:] = 0
        if tensor.name == "token_embd.weight":
            tensor.data[:, :5] = [special.get(token, (1, 0, 0, 0, 0)) for token in tokens]
    return path
