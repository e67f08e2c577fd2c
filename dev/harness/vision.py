"""Models that see, and pictures for them: tiny random projectors, and SmolVLM converted."""

import io
import json
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from filelock import FileLock
from gguf.utility import SafetensorsLocal
from PIL import Image, ImageDraw

from chatwin.llama.library import quantize
from chatwin.models import convert
from dev.harness import ROOT, models, published

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"

_WIDTH, _TEXT_WIDTH = 32, 64
_LAYER = {
    **{f"v.blk.0.{name}.weight": (_WIDTH, _WIDTH) for name in ("attn_q", "attn_k", "attn_v")},
    **{f"v.blk.0.{name}.bias": (_WIDTH,) for name in ("attn_q", "attn_k", "attn_v")},
    "v.blk.0.attn_out.weight": (_WIDTH, _WIDTH),
    "v.blk.0.ffn_up.weight": (2 * _WIDTH, _WIDTH),
    "v.blk.0.ffn_down.weight": (_WIDTH, 2 * _WIDTH),
    "v.blk.0.ln1.weight": (_WIDTH,),
    "v.blk.0.ln2.weight": (_WIDTH,),
}
# kind: (the side of a patch, its own tensors)
_PROJECTORS: dict[str, tuple[int, dict[str, tuple[int, ...]]]] = {
    # A cell for each square of 28 pixels.
    "qwen2vl_merger": (
        14,
        {
            "v.patch_embd.weight.1": (_WIDTH, 3, 14, 14),
            "mm.0.weight": (4 * _WIDTH, 4 * _WIDTH),
            "mm.0.bias": (4 * _WIDTH,),
            "mm.2.weight": (_TEXT_WIDTH, 4 * _WIDTH),
            "mm.2.bias": (_TEXT_WIDTH,),
        },
    ),
    # Always 64 cells, which see each other.
    "gemma3": (
        4,
        {
            "v.position_embd.weight": (32 * 32, _WIDTH),
            "mm.input_projection.weight": (_WIDTH, _TEXT_WIDTH),
            "mm.soft_emb_norm.weight": (_WIDTH,),
        },
    ),
}


def picture(
    colour: str = "red", shape: str = "ellipse", size: tuple[int, int] = (256, 256)
) -> bytes:
    """A PNG of one shape on white."""
    image, saved = Image.new("RGB", size, "white"), io.BytesIO()
    corners = [side * fifths // 5 for fifths in (1, 4) for side in size]
    getattr(ImageDraw.Draw(image), shape)(corners, fill=colour)
    image.save(saved, "PNG")
    return saved.getvalue()


def tiny_projector(path: Path, kind: str = "qwen2vl_merger", *, seed: int = 0) -> Path:
    """For any model from `models.tiny`."""
    patch, own = _PROJECTORS[kind]
    shapes = _LAYER | own | {"v.patch_embd.weight": (_WIDTH, 3, patch, patch)}
    random = np.random.default_rng(seed)
    tensors = {
        name: random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    config = {"hidden_size": _WIDTH, "intermediate_size": 2 * _WIDTH, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 2, "image_size": 32 * patch, "patch_size": patch}
    return models.write(path, "clip", _metadata(kind, config, _TEXT_WIDTH), tensors)


def smolvlm() -> Path:
    """The model at Q8_0, with its projector beside it. The first call fetches and converts them."""
    folder = ROOT / ".cache" / "smolvlm"
    model = folder / "SmolVLM-256M-Instruct-Q8_0.gguf"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not model.exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                _convert(Path(scratch), model)
    return model


def _convert(scratch: Path, model: Path) -> None:
    descriptions = (
        "config.json",
        "generation_config.json",
        "tokenizer_config.json",
        "tokenizer.json",
    )
    source = published(SMOLVLM, "model.safetensors", *descriptions)
    config = json.loads((source / "config.json").read_bytes())
    stored = SafetensorsLocal(source / "model.safetensors").tensors
    seeing = {name for name in stored if ".vision_model." in name or ".connector." in name}
    _write_projector(
        model.with_name(f"mmproj-{model.name}"), config, {n: stored[n] for n in seeing}
    )

    text = {
        name.replace(".text_model.", "."): stored[name] for name in stored if name not in seeing
    }
    family = convert.FAMILIES["LlamaForCausalLM"]._replace(vocab_size=config["vocab_size"])
    convert.write_exact(source, config["text_config"], family, text, scratch / "exact")
    quantize(scratch / "exact", scratch / "quantised", "Q8_0")
    (scratch / "quantised").replace(model)


def _write_projector(path: Path, config: dict[str, Any], stored: dict[str, Any]) -> None:
    vision, quant = config["vision_config"], gguf.GGMLQuantizationType
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, vision["num_hidden_layers"])
    tensors, types = {}, {}
    for theirs, tensor in sorted(stored.items()):
        name = names.get_name(theirs, (".weight", ".bias"))
        values = gguf.dequantize(tensor.mmap_bytes(), quant[tensor.dtype]).reshape(tensor.shape)
        types[name] = quant.Q8_0 if values.ndim == 2 and "embd" not in name else quant.F32
        tensors[name] = gguf.quantize(values, types[name])
    metadata = _metadata("idefics3", vision, config["text_config"]["hidden_size"])
    metadata["clip.vision.projector.scale_factor"] = config["scale_factor"]
    metadata["clip.vision.preproc_image_size"] = vision["size"]["longest_edge"]
    models.write(path, "clip", metadata, tensors, types)


def _metadata(kind: str, config: dict[str, Any], text_width: int) -> dict[str, Any]:
    shape = {
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "block_count": config["num_hidden_layers"],
        "attention.head_count": config["num_attention_heads"],
        "attention.layer_norm_epsilon": 1e-6,
        "projection_dim": text_width,
        "image_size": config["image_size"],
        "patch_size": config["patch_size"],
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    general = {"clip.has_vision_encoder": True, "clip.projector_type": kind, "clip.use_gelu": True}
    return general | {f"clip.vision.{key}": value for key, value in shape.items()}
