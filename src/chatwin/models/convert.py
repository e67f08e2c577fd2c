"""SmolLM2 and SmolLM3 safetensors to GGUF, without torch.

A wrong guess about a model gives a GGUF that loads and then writes nonsense. So only families
that were checked against their publisher's tokenizer are converted.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from chatwin import files
from chatwin.errors import ChatwinError
from chatwin.llama.library import QUANTS, quantize


class Family(NamedTuple):
    architecture: str  # llama.cpp's name
    vocab_size: int
    pre_tokenizers: list[str]  # the steps in tokenizer.json
    pre_tokenizer: str  # llama.cpp's name for those steps


FAMILIES = {
    "LlamaForCausalLM": Family("llama", 49152, ["Digits", "ByteLevel"], "smollm"),
    # llama.cpp's converter picks "smaug-bpe", which disregards this tokenizer's `ignore_merges`.
    "SmolLM3ForCausalLM": Family("smollm3", 128256, ["Split", "ByteLevel"], "llama-bpe"),
}
_NO_ROPE_INTERVAL = 4  # llama.cpp leaves RoPE out of every fourth layer of SmolLM3
# generation_config.json's name: (GGUF's name, its type)
_SAMPLING_ADVICE = {
    "temperature": ("temp", float),
    "top_k": ("top_k", int),
    "top_p": ("top_p", float),
    "min_p": ("min_p", float),
    "repetition_penalty": ("penalty_repeat", float),
}
_STORED_AS = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}


def convert(folder: Path, target: Path, quant: str) -> None:
    check_quant(quant)
    config = read_config(folder, folder.name)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        for abandoned in target.parent.glob(f"{target.name}.*.part"):
            abandoned.unlink()
        with files.atomic(target) as scratch:
            exact = scratch.with_suffix(".exact.part")
            try:
                write_exact(folder, config, _family(config), _tensors(folder), exact)
                scratch.unlink()  # it is private, and llama.cpp creates it anew under the umask
                quantize(exact, scratch, quant)
            finally:
                exact.unlink(missing_ok=True)
    except (OSError, ValueError, LookupError) as error:
        raise ChatwinError(f"Cannot convert {folder}: {error}. Are its files whole?") from error


def check_quant(quant: str) -> None:
    if quant not in QUANTS:
        raise ChatwinError(f"chatwin cannot convert to {quant}. Choose from {', '.join(QUANTS)}.")


def refusal(name: str) -> ChatwinError:
    return ChatwinError(
        f"{name} has no GGUF, and chatwin converts only the SmolLM2 family and SmolLM3. "
        "Look for a GGUF at "
        f"https://huggingface.co/models?library=gguf&search={name.rpartition('/')[2]}"
    )


def read_config(folder: Path, name: str) -> dict[str, Any]:
    try:
        config: dict[str, Any] = json.loads(files.read_text(folder / "config.json"))
    except ValueError as error:
        raise ChatwinError(f"The config.json of {name} is not JSON: {error}.") from error
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if (
        config.get("architectures") not in [[known] for known in FAMILIES]
        or config.get("vocab_size") != _family(config).vocab_size
        or config.get("no_rope_layer_interval", _NO_ROPE_INTERVAL) != _NO_ROPE_INTERVAL
        or config.get("use_sliding_window")
        or rope.get("rope_type", rope.get("type", "default")) != "default"
    ):
        raise refusal(name)
    return {**config, **rope}


def _family(config: dict[str, Any]) -> Family:
    return FAMILIES[config["architectures"][0]]


def _tensors(folder: Path) -> dict[str, LocalTensor]:
    every = (SafetensorsLocal(file) for file in sorted(folder.glob("*.safetensors")))
    return {name: tensor for file in every for name, tensor in file.tensors.items()}


def write_exact(
    folder: Path, config: dict[str, Any], family: Family, given: dict[str, LocalTensor], path: Path
) -> None:
    """The weights as they are, one tensor in memory at a time, for llama.cpp to quantise."""
    writer = gguf.GGUFWriter(path, family.architecture)
    _add_shape(writer, config)
    _add_vocabulary(writer, folder, family)
    _add_sampling_advice(writer, folder)
    name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = {
        name_map[name.rpartition(".")[0]] + name[name.rindex(".") :]: tensor
        for name, tensor in given.items()
    }
    for name, tensor in tensors.items():
        kind = "F32" if len(tensor.shape) == 1 else tensor.dtype
        stored: np.dtype[Any] = np.dtype(_STORED_AS[kind])
        size = int(np.prod(tensor.shape)) * stored.itemsize
        writer.add_tensor_info(name, tensor.shape, stored, size, gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, tensor in tensors.items():
        writer.write_tensor_data(_weights(name, tensor, _head_size(config)))
    writer.close()


def _weights(name: str, tensor: LocalTensor, head_size: int) -> NDArray[Any]:
    values: NDArray[Any] = tensor.mmap_bytes().view(_STORED_AS[tensor.dtype]).reshape(tensor.shape)
    if ".attn_q." in name or ".attn_k." in name:
        # transformers rotates a head's first half against its second; llama.cpp, neighbours.
        halves = values.reshape(-1, 2, head_size // 2, *tensor.shape[1:])
        values = halves.swapaxes(1, 2).reshape(tensor.shape)
    if values.ndim > 1:
        return values
    if tensor.dtype == "BF16":  # the top half of an f32
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float32)


def _head_size(config: dict[str, Any]) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_vocab_size(config["vocab_size"])


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path, family: Family) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    steps = (tokenizer["pre_tokenizer"] or {}).get("pretokenizers", [])
    if [step["type"] for step in steps] != family.pre_tokenizers:
        raise refusal(folder.name)
    spellings = {token: spelling for spelling, token in tokenizer["model"]["vocab"].items()}
    types = dict.fromkeys(spellings, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        spellings[added["id"]] = added["content"]
        types[added["id"]] = gguf.TokenType["CONTROL" if added["special"] else "USER_DEFINED"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_token_list([spellings[token] for token in range(family.vocab_size)])
    writer.add_token_types([types[token] for token in range(family.vocab_size)])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_sampling_advice(writer: gguf.GGUFWriter, folder: Path) -> None:
    advice = gguf.Metadata.load_generation_config(folder)
    for theirs, (ours, kind) in _SAMPLING_ADVICE.items():
        if isinstance(value := advice.get(theirs), int | float):
            stored_as = gguf.GGUFValueType.get_type(kind(value))
            writer.add_key_value(f"general.sampling.{ours}", kind(value), stored_as)
