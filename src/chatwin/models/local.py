"""The models already on this machine: ours, ./models, Hugging Face's cache and Ollama's store."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from chatwin import paths
from chatwin.models import names

WORKING_FOLDER = "./models"


@dataclass(frozen=True)
class LocalModel:
    name: str
    path: Path
    source: str = ""
    repository: str = ""

    @classmethod
    def at(cls, path: Path, source: str = "", repository: str = "") -> "LocalModel":
        return cls(names.name_of(path.name), path.absolute(), source, repository)

    @property
    def parts(self) -> list[Path]:
        return [Path(part) for part in names.parts_of(str(self.path))]

    @property
    def size(self) -> int:
        return sum(part.stat().st_size for part in self.parts if part.exists())


def all_models() -> Iterator[LocalModel]:
    """Ours come first, so that a stranger's file in ./models cannot take over a name."""
    for path in _ggufs(paths.models()):
        yield LocalModel.at(path, "chatwin", "/".join(path.relative_to(paths.models()).parts[:2]))
    for folder in sorted(_hub_cache().glob("models--*")):
        repository = folder.name.removeprefix("models--").replace("--", "/")
        newest_first = sorted(_ggufs(folder / "snapshots"), key=os.path.getmtime, reverse=True)
        for path in newest_first:
            yield LocalModel.at(path, "Hugging Face", repository)
    yield from _ollama_models()
    if Path(WORKING_FOLDER).absolute() != paths.models():
        yield from (LocalModel.at(path, WORKING_FOLDER) for path in _ggufs(Path(WORKING_FOLDER)))


def _ggufs(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*.gguf"))
        if names.opens_a_model(path.name) and all(map(os.path.isfile, names.parts_of(str(path))))
    ]


def _hub_cache() -> Path:
    # Importing huggingface_hub for its constant would slow every start.
    home = os.environ.get("HF_HOME", f"{os.environ.get('XDG_CACHE_HOME', '~/.cache')}/huggingface")
    return paths.expand(os.environ.get("HF_HUB_CACHE", f"{home}/hub"))


def _ollama_models() -> Iterator[LocalModel]:
    moved = os.environ.get("OLLAMA_MODELS")
    usual = ["~/.ollama/models", "/usr/share/ollama/.ollama/models"]
    for store in map(paths.expand, [moved] if moved else usual):
        if not os.access(store, os.R_OK):
            continue
        for manifest in sorted(store.glob("manifests/*/*/*/*")):
            host, owner, name, tag = manifest.parts[-4:]
            prefix = [host] * ("ollama" not in host) + [owner] * (owner != "library")
            if blob := _ollama_weights(store, manifest):
                yield LocalModel("/".join([*prefix, f"{name}:{tag}"]), blob.absolute(), "Ollama")


def _ollama_weights(store: Path, manifest: Path) -> Path | None:
    try:
        layers = {
            layer["mediaType"]: layer for layer in json.loads(manifest.read_bytes())["layers"]
        }
        digest = str(layers["application/vnd.ollama.image.model"]["digest"])
    except (OSError, ValueError, LookupError, TypeError):
        return None  # a cloud model, or not a manifest at all
    blob = store / "blobs" / digest.replace(":", "-")
    return blob if blob.is_file() else None
