"""GGUFs of other architectures, made on the spot: tiny random ones, and real weights relabelled."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import gguf
import numpy as np

CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_MARKERS = ["<unk>", "<s>", "<|im_end|>", "<|im_start|>"]
_WIDTH, _HEADS, _LAYERS, _HIDDEN, _STATE, _EXPERTS = 64, 2, 2, 128, 16, 8

_ATTENTION = {f"attn_{name}.weight": (_WIDTH, _WIDTH) for name in ("q", "k", "v", "output")}
_HEAD_NORMS = {f"attn_{name}_norm.weight": (_WIDTH // _HEADS,) for name in "qk"}
_FEED_FORWARD = {
    "attn_norm.weight": (_WIDTH,),
    "ffn_norm.weight": (_WIDTH,),
    "ffn_gate.weight": (_HIDDEN, _WIDTH),
    "ffn_up.weight": (_HIDDEN, _WIDTH),
    "ffn_down.weight": (_WIDTH, _HIDDEN),
}
_MIXTURE = {"ffn_gate_inp.weight": (_EXPERTS, _WIDTH)} | {
    name if "norm" in name else name.replace(".", "_exps."): (_EXPERTS,) * (len(size) - 1) + size
    for name, size in _FEED_FORWARD.items()
}
_HEAD_SIZES = ("attention.key_length", "attention.value_length", "rope.dimension_count")
_POST_NORMS = {"post_attention_norm.weight": (_WIDTH,), "post_ffw_norm.weight": (_WIDTH,)}
_CONVOLUTION = {
    "shortconv.conv.weight": (_WIDTH, 3),
    "shortconv.in_proj.weight": (3 * _WIDTH, _WIDTH),
    "shortconv.out_proj.weight": (_WIDTH, _WIDTH),
}
_MAMBA = {
    "attn_norm.weight": (_WIDTH,),
    "ssm_in.weight": (2 * _HIDDEN, _WIDTH),
    "ssm_conv1d.weight": (_HIDDEN, 4),
    "ssm_conv1d.bias": (_HIDDEN,),
    "ssm_x.weight": (4 + 2 * _STATE, _HIDDEN),
    "ssm_dt.weight": (_HIDDEN, 4),
    "ssm_dt.bias": (_HIDDEN,),
    "ssm_a": (_HIDDEN, _STATE),
    "ssm_d": (_HIDDEN,),
    "ssm_out.weight": (_WIDTH, _HIDDEN),
}
_SSM_SHAPE = {"conv_kernel": 4, "inner_size": _HIDDEN, "state_size": _STATE, "time_step_rank": 4}

# kind: (architecture, its own metadata, the tensors of each layer)
KINDS: dict[str, tuple[str, dict[str, Any], list[dict[str, tuple[int, ...]]]]] = {
    "plain": ("llama", {}, [_ATTENTION | _FEED_FORWARD] * _LAYERS),
    "sliding-window": (
        "gemma2",
        {"attention.sliding_window": 48},
        [_ATTENTION | _FEED_FORWARD | _POST_NORMS] * _LAYERS,
    ),
    # The last two layers use the keys of the first two; heads are smaller under the sliding window.
    "shared-keys": (
        "gemma4",
        {
            "attention.sliding_window": 48,
            "attention.sliding_window_pattern": [True, False, True, False],
            "attention.shared_kv_layers": 2,
            "attention.head_count": [2, 1, 2, 1],
            "attention.head_count_kv": [2, 1, 2, 1],
            "embedding_length_per_layer_input": 0,
        }
        | dict.fromkeys(_HEAD_SIZES, _WIDTH)
        | dict.fromkeys((f"{key}_swa" for key in _HEAD_SIZES), _WIDTH // 2),
        [
            _ATTENTION | _FEED_FORWARD | _POST_NORMS | dict.fromkeys(_HEAD_NORMS, (size,))
            for size in (_WIDTH // 2, _WIDTH) * 2
        ],
    ),
    "experts": (
        "llama",
        {"expert_count": _EXPERTS, "expert_used_count": 1},
        [_ATTENTION | _MIXTURE] * _LAYERS,
    ),
    "m-rope": (
        "qwen3vl",
        {"rope.dimension_sections": [6, 5, 5, 0]},
        [_ATTENTION | _HEAD_NORMS | _FEED_FORWARD] * _LAYERS,
    ),
    "recurrent": (
        "mamba",
        {f"ssm.{key}": value for key, value in _SSM_SHAPE.items()}
        | {"attention.head_count": 0, "attention.head_count_kv": 0},
        [_MAMBA] * _LAYERS,
    ),
    "hybrid": (
        "lfm2",
        {"shortconv.l_cache": 3, "attention.head_count_kv": [0, _HEADS]},
        [_CONVOLUTION | _FEED_FORWARD, _ATTENTION | _HEAD_NORMS | _FEED_FORWARD],
    ),
}
# Same weights, same speed, but llama.cpp's shift spoils them unless it is corrected.
UNSOUND = {
    "attn_factor": ("llama", {"rope.scaling.attn_factor": 1.19}),
    "yarn": (
        "llama",
        {
            "rope.scaling.type": "yarn",
            "rope.scaling.factor": 4.0,
            "rope.scaling.original_context_length": 2048,
        },
    ),
}
# The same arithmetic on text, bar the norms' epsilon, but llama.cpp refuses to shift M-RoPE.
MUST_REREAD = {"m-rope": ("qwen2vl", {"rope.dimension_sections": [8, 12, 12, 0]})}


def tiny(
    path: Path,
    kind: str = "plain",
    *,
    seed: int = 0,
    layers: int | None = None,
    words: int = 0,
    ends_turns: bool = True,
    muted: int | None = None,
    extra: dict | None = None,
) -> Path:
    """A token for each byte, and `words` more. It writes printable ASCII, and seldom stops.

    The attention of the layer that is `muted` adds nothing to the output.
    """
    architecture, own, blocks = KINDS[kind]
    layers = layers or len(blocks)
    shape = {
        "context_length": 8192,
        "embedding_length": _WIDTH,
        "block_count": layers,
        "feed_forward_length": _HIDDEN,
        "attention.head_count": _HEADS,
        "attention.head_count_kv": _HEADS,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    tokens = [*_MARKERS, *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
    tokens += (f"▁w{number}" for number in range(words))
    types = [gguf.TokenType.CONTROL] * len(_MARKERS) + [gguf.TokenType.BYTE] * 256
    unprintable = [len(_MARKERS) + byte for byte in range(256) if not 32 < byte < 127]
    metadata = {f"{architecture}.{key}": value for key, value in (shape | own).items()} | {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [*map(int, types), *[1] * (1 + words)],
        "tokenizer.ggml.scores": [0.0] * len(tokens),
        "tokenizer.ggml.add_space_prefix": False,
        "tokenizer.ggml.suppress_tokens": [0, 1, 3, *[2] * (not ends_turns), *unprintable],
        "tokenizer.chat_template": CHATML,
    }
    final_norm = "token_embd_norm" if kind == "hybrid" else "output_norm"
    shapes = {"token_embd.weight": (len(tokens), _WIDTH), f"{final_norm}.weight": (_WIDTH,)}
    if architecture == "gemma4":
        shapes["rope_freqs.weight"] = (_WIDTH // 2,)
    for number, layer in enumerate(blocks[:layers]):
        shapes |= {f"blk.{number}.{name}": size for name, size in layer.items()}

    random = np.random.default_rng(seed)
    tensors = {name: _random_weights(name, size, random) for name, size in shapes.items()}
    if muted is not None:
        tensors[f"blk.{muted}.attn_output.weight"][:] = 0
    return write(path, architecture, metadata | (extra or {}), tensors)


def tiny_with_tokenizer_of(source: Path, path: Path) -> Path:
    """It counts tokens as `source` does, and prefills in no time."""
    fields = {key: value for key, value in _read(source)[0].items() if key.startswith("tokenizer.")}
    words = len(fields["tokenizer.ggml.tokens"]) - len(_MARKERS) - 257
    unset = dict.fromkeys(["tokenizer.ggml.scores", "tokenizer.ggml.suppress_tokens"])
    return tiny(path, words=words, extra=unset | fields)


def _random_weights(name: str, shape: tuple[int, ...], random: np.random.Generator) -> Any:
    # The embeddings are also the output layer. Large ones would only ever predict themselves.
    if name == "token_embd.weight":
        return random.normal(0, 0.02, shape).astype(np.float32)
    if name == "rope_freqs.weight":
        return np.ones(shape, np.float32)
    if "norm" in name:
        return np.full(shape, 1 if name.startswith("blk") else 12, np.float32)
    if name.endswith("ssm_a"):  # a slow decay, so that the state remembers
        return -random.uniform(0.001, 0.05, shape).astype(np.float32)
    # Large enough that the next token depends sharply on what came before.
    return random.normal(0, 2 / np.sqrt(shape[-1]), shape).astype(np.float32)


def relabelled(source: Path, path: Path, kind: str) -> Path:
    architecture, own = (UNSOUND | MUST_REREAD)[kind]
    fields, stored = _read(source)
    metadata = {key.replace("llama.", f"{architecture}."): value for key, value in fields.items()}
    metadata |= {f"{architecture}.{key}": value for key, value in own.items()}
    tensors = {tensor.name: tensor.data for tensor in stored}
    if kind == "m-rope":
        heads = {"q": "attention.head_count", "k": "attention.head_count_kv"}
        for name, rows in tensors.items():
            if match := re.search(r"attn_([qk])\.weight", name):
                tensors[name] = _halves(rows, metadata[f"{architecture}.{heads[match[1]]}"])
    types = {tensor.name: tensor.tensor_type for tensor in stored}
    return write(path, architecture, metadata, tensors, types)


@cache
def _read(source: Path) -> tuple[dict[str, Any], list[gguf.ReaderTensor]]:
    """The gguf package takes seconds over a vocabulary."""
    reader = gguf.GGUFReader(source)
    own = (key for key in reader.fields if not key.startswith(("GGUF.", "general.")))
    return {key: reader.fields[key].contents() for key in own}, reader.tensors


def _halves(rows: Any, heads: int) -> Any:
    """Llama rotates neighbouring dimensions together, and Qwen the two halves of a head."""
    return rows.reshape(heads, -1, 2, rows.shape[-1]).swapaxes(1, 2).reshape(rows.shape)


def write(
    path: Path,
    architecture: str,
    metadata: dict[str, Any],
    tensors: dict,
    types: dict | None = None,
) -> Path:
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in metadata.items():
        if type(value) is int:
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, data in tensors.items():
        writer.add_tensor(name, data, raw_dtype=(types or {}).get(name))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
