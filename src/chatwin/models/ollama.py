"""Ollama's store: manifests that name a model's layers, and blobs that hold them by digest."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chatwin import files, paths
from chatwin.errors import ChatwinError

_USUAL_STORES = (
    "~/.ollama/models",
    "/usr/share/ollama/.ollama/models",
    "/var/lib/ollama/.ollama/models",
    "/var/lib/ollama/models",
    "/var/lib/ollama",
)
_LAYOUTS = ("manifests-v2", "manifests")  # newest first
_OWN_HOSTS = ("ollama.com", "registry.ollama.ai", "ollama")
# Ollama's parameter: our option
_OPTIONS = {
    "temperature": "temp",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "repeat_penalty": "repeat_penalty",
    "seed": "seed",
    "num_ctx": "ctx",
    "num_predict": "max_tokens",
}
# The architectures that Ollama patches as it loads them (its llama/compat/README.md), each with a
# repository of the same family that llama.cpp loads as it is.
_PATCHED = {
    "deepseekocr": "",
    "gemma3": "ggml-org/gemma-3-4b-it-GGUF",
    "gemma3n": "ggml-org/gemma-3n-E4B-it-GGUF",
    "gemma4": "ggml-org/gemma-4-E4B-it-GGUF",
    "glm4moelite": "ggml-org/GLM-4.7-Flash-GGUF",
    "glmocr": "",
    "gptoss": "ggml-org/gpt-oss-20b-GGUF",
    "laguna": "",
    "lfm2": "LiquidAI/LFM2-1.2B-GGUF",
    "llama4": "ggml-org/Llama-4-Scout-17B-16E-Instruct-GGUF",
    "mistral3": "ggml-org/Mistral-Small-3.1-24B-Instruct-2503-GGUF",
    "nemotron_h_moe": "ggml-org/NVIDIA-Nemotron-3-Nano-30B-A3B-GGUF",
    "nemotron_h_omni": "",
    "olmo3": "unsloth/Olmo-3-7B-Instruct-GGUF",
    "qwen25vl": "ggml-org/Qwen2.5-VL-7B-Instruct-GGUF",
    "qwen35": "unsloth/Qwen3.5-4B-GGUF",
    "qwen35moe": "unsloth/Qwen3.5-35B-A3B-GGUF",
    "qwen3next": "ggml-org/Qwen3-Coder-Next-GGUF",
    "qwen3vl": "ggml-org/Qwen3-VL-2B-Instruct-GGUF",
    "qwen3vlmoe": "Qwen/Qwen3-VL-30B-A3B-Instruct-GGUF",
}


@dataclass(frozen=True)
class Manifest:
    path: Path
    layers: tuple[tuple[str, Path], ...]  # each one's kind and blob

    @property
    def name(self) -> str:
        return _name(self.path)

    def blobs(self, kind: str) -> list[Path]:
        return [blob for own_kind, blob in self.layers if own_kind == kind]

    def loadable_weights(self) -> Path:
        if self.blobs("adapter"):
            raise ChatwinError(
                f"{self.name} adds a LoRA adapter to its base model, and chatwin does not apply "
                "adapters. Merge the two with llama.cpp's llama-export-lora, and open that file."
            )
        parts = self.blobs("model")
        return parts[0] if len(parts) == 1 else self._linked(parts)

    def defaults(self) -> dict[str, Any]:
        """The Modelfile's SYSTEM and PARAMETER lines, less those that no option accepts."""
        from chatwin.options import parse_setting

        found: dict[str, Any] = {}
        for blob in self.blobs("system"):
            found["system"] = files.read_text(blob)
        for blob in filter(Path.exists, self.blobs("params")):  # the weights work without them
            try:
                params = dict(json.loads(files.read_text(blob)))
            except (ValueError, TypeError) as error:
                raise ChatwinError(f"The parameters of {self.name} are damaged: {blob}") from error
            for name in params.keys() & _OPTIONS.keys():
                with suppress(ChatwinError):  # such as -1, which asks for Ollama's default
                    found |= parse_setting(_OPTIONS[name], json.dumps(params[name]))
        return found

    def advice_if_patched(self, architecture: str) -> str | None:
        if architecture not in _PATCHED or self.path.parts[-4] not in _OWN_HOSTS:
            return None
        family = self.path.parent.name
        example = f", such as `chatwin -m {other}`" if (other := _PATCHED[architecture]) else ""
        return (
            f"Cannot load {self.name}: Ollama's own {architecture} files need its patched "
            f"llama.cpp. Use a standard GGUF{example}. For more, see "
            f"https://huggingface.co/models?library=gguf&search={family}"
        )

    def _linked(self, parts: list[Path]) -> Path:
        """llama.cpp finds the parts of a split model by their file names, which blobs lack."""
        from chatwin import memo

        folder = paths.cache() / "ollama" / memo.digest(*map(str, parts))
        links = [folder / f"model-{n + 1:05}-of-{len(parts):05}.gguf" for n in range(len(parts))]
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for link, part in zip(links, parts, strict=True):
                with suppress(FileExistsError):
                    link.symlink_to(part)
        except OSError as error:
            raise ChatwinError(
                f"Cannot link the parts of {self.name} into {folder}: {error.strerror}."
            ) from error
        return links[0]


def manifests() -> Iterator[Manifest]:
    moved = os.environ.get("OLLAMA_MODELS")
    for store in [moved] if moved else _USUAL_STORES:
        yield from _in_store(paths.expand(store).absolute())


def manifest_at(path: Path) -> Manifest | None:
    """The model that this manifest names, even if Ollama has since moved it to its newer layout."""
    if len(path.parts) < 6 or path.parts[-5] not in _LAYOUTS:
        return None
    return next((m for m in _in_store(path.parents[4]) if m.name == _name(path)), None)


def _in_store(store: Path) -> Iterator[Manifest]:
    if not (store.is_dir() and os.access(store, os.R_OK)):
        return
    seen = set()
    for layout in _LAYOUTS:
        for path in sorted(store.glob(f"{layout}/*/*/*/*")):
            if _name(path) not in seen and (layers := _layers(store, path)):
                seen.add(_name(path))
                yield Manifest(path, layers)


def _name(manifest: Path) -> str:
    host, owner, model, tag = manifest.parts[-4:]
    prefix = [host] * (host not in _OWN_HOSTS) + [owner] * (owner != "library")
    return "/".join([*prefix, f"{model}:{tag}"])


def _layers(store: Path, manifest: Path) -> tuple[tuple[str, Path], ...]:
    """The layers of the first variant whose GGUF is here. Cloud and MLX models have none."""

    def blob(entry: dict[str, Any]) -> Path:
        return store / "blobs" / str(entry["digest"]).replace(":", "-")

    unreadable = OSError, ValueError, LookupError, TypeError, AttributeError
    with suppress(*unreadable):
        document = json.loads(manifest.read_bytes())
        # A manifest list has a variant for each runner, given in place or by digest.
        variants = document.get("manifests") or [document]
        for variant in sorted(variants, key=lambda v: v.get("runner") != "llamacpp"):
            with suppress(*unreadable):
                listed = variant.get("layers") or json.loads(blob(variant).read_bytes())["layers"]
                layers = tuple((e["mediaType"].rpartition(".")[2], blob(e)) for e in listed)
                weights = [path for kind, path in layers if kind == "model"]
                if weights and all(path.is_file() for path in weights):
                    return layers
    return ()
