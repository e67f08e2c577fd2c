"""The models already on this machine: ours, those of other programs, and those in ./models."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chatwin import paths
from chatwin.errors import Cancelled, ChatwinError
from chatwin.models import names, ollama

WORKING_FOLDER = "./models"


@dataclass(frozen=True)
class LocalModel:
    name: str
    path: Path
    source: str = ""
    repository: str = ""
    manifest: ollama.Manifest | None = None

    @classmethod
    def at(cls, path: Path, source: str = "", repository: str = "") -> LocalModel:
        return cls(names.name_of(path.name), path.absolute(), source, repository)

    @classmethod
    def from_ollama(cls, manifest: ollama.Manifest) -> LocalModel:
        return cls(manifest.name, manifest.blobs("model")[0], "Ollama", manifest=manifest)

    @property
    def reference(self) -> str:
        """What to save to open this model again. Ollama's models can share a `path`."""
        return str(self.manifest.path if self.manifest else self.path)

    @property
    def parts(self) -> list[Path]:
        if self.manifest:
            return self.manifest.blobs("model")
        return [Path(part) for part in names.parts_of(str(self.path))]

    @property
    def size(self) -> int:
        return sum(part.stat().st_size for part in self.parts if part.exists())

    def defaults(self) -> dict[str, Any]:
        """Valid values of options that come with the model, to apply beneath the user's own."""
        found = self.manifest.defaults() if self.manifest else {}
        if "ctx" in found:  # Ollama cuts it to the trained length, where we would refuse it
            from chatwin.llama.header import Header

            found["ctx"] = min(found["ctx"], Header.read(self.path).trained_length or found["ctx"])
        return found

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        """Wraps a load. Ollama's patched files differ in ways that only the loader notices."""
        from chatwin.llama.header import Header

        try:
            yield
        except ChatwinError as error:
            if self.manifest and not isinstance(error, Cancelled):
                architecture = str(Header.read(self.path).values.get("general.architecture"))
                if advice := self.manifest.advice_if_patched(architecture):
                    raise ChatwinError(advice) from error
            raise


def all_models() -> Iterator[LocalModel]:
    """Ours come first, so that a stranger's file in ./models cannot take over a name."""
    yield from _by_repository(paths.models(), "chatwin")
    for cache in _hub_caches():
        for folder in sorted(cache.glob("models--*")):
            repository = folder.name.removeprefix("models--").replace("--", "/")
            for path in sorted(_ggufs(folder / "snapshots"), key=os.path.getmtime, reverse=True):
                yield LocalModel.at(path, "Hugging Face", repository)
    if loose := _from_environment("LLAMA_CACHE"):  # downloads by URL lie directly in it
        yield from (LocalModel.at(path, "llama.cpp") for path in _ggufs(loose, "*.gguf"))
    yield from map(LocalModel.from_ollama, ollama.manifests())
    yield from _by_repository(_lm_studio_home() / "models", "LM Studio")
    if Path(WORKING_FOLDER).absolute() != paths.models():
        yield from (LocalModel.at(path, WORKING_FOLDER) for path in _ggufs(Path(WORKING_FOLDER)))


def _by_repository(folder: Path, source: str) -> Iterator[LocalModel]:
    for path in _ggufs(folder):
        yield LocalModel.at(path, source, "/".join(path.relative_to(folder).parts[:2]))


def _ggufs(folder: Path, pattern: str = "**/*.gguf") -> list[Path]:
    return [
        path
        for path in (sorted(folder.glob(pattern)) if os.access(folder, os.R_OK) else [])
        if names.opens_a_model(path.name) and all(map(os.path.isfile, names.parts_of(str(path))))
    ]


def _hub_caches() -> list[Path]:
    """huggingface_hub's cache, and llama.cpp's, which has the same layout."""
    # Importing huggingface_hub for its constant would slow every start.
    caches = _from_environment("XDG_CACHE_HOME") or paths.expand("~/.cache")
    home = _from_environment("HF_HOME") or caches / "huggingface"
    hub = _from_environment("HF_HUB_CACHE") or _from_environment("HUGGINGFACE_HUB_CACHE")
    both = dict.fromkeys([hub or home / "hub", _from_environment("LLAMA_CACHE")])
    return [cache for cache in both if cache and os.access(cache, os.R_OK)]


def _lm_studio_home() -> Path:
    with suppress(OSError):
        if moved := paths.expand("~/.lmstudio-home-pointer").read_bytes().strip():
            return paths.expand(os.fsdecode(moved))
    return paths.expand("~/.lmstudio")


def _from_environment(name: str) -> Path | None:
    return paths.expand(value) if (value := os.environ.get(name)) else None
