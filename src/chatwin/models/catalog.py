"""From what the user called a model to its file. Only a repository not yet fetched goes online."""

import os
from contextlib import suppress
from pathlib import Path

from chatwin import files, paths
from chatwin.errors import ChatwinError, did_you_mean
from chatwin.models import names
from chatwin.models.local import LocalModel, all_models
from chatwin.models.names import Repository


def obtain(name: str) -> LocalModel:
    if model := find(name):
        return model
    if os.path.isdir(path := paths.expand(name)):  # noqa: PTH112
        return _from_folder(path)
    if repository := Repository.parse(name):
        from chatwin.models import hub

        return LocalModel.at(hub.fetch(repository))
    hint = did_you_mean(name, (model.name for model in all_models()), most=3, cutoff=0.4)
    raise ChatwinError(
        f"There is no model or file {name}.{hint or ' `chatwin models` lists what there is.'}"
    )


def find(name: str) -> LocalModel | None:
    # os.path answers False for a name that no file can have, where pathlib raises.
    if os.path.isfile(path := paths.expand(name)):  # noqa: PTH113
        if path.name.startswith("sha256-"):  # Ollama names its files by digest
            return next((m for m in all_models() if m.path == path), LocalModel.at(path))
        return LocalModel.at(Path(names.parts_of(str(path))[0]))
    spellings = {name.lower(), f"{name}:latest".lower(), name.lower().removesuffix(".gguf")}
    models = list(all_models())
    named = next((model for model in models if model.name.lower() in spellings), None)
    if named or not (repository := Repository.parse(name)):
        return named
    fetched = {
        m.path.name: m for m in models[::-1] if m.repository.lower() == repository.id.lower()
    }
    converted = any(m.path.parent.name == names.CONVERTED_FOLDER for m in fetched.values())
    quant = repository.quant or (names.CONVERTED_QUANT if converted else None)
    return fetched.get(names.choose(fetched, quant) or "")


def _from_folder(folder: Path) -> LocalModel:
    """Convert a safetensors folder once, and again whenever one of its files changes."""
    import hashlib

    if not any(folder.glob("*.safetensors")):
        raise ChatwinError(f"{folder} is a folder with no safetensors. Name a GGUF file instead.")
    sources = sorted([*folder.glob("*.safetensors"), *folder.glob("*.json")])
    version = hashlib.sha256(" ".join(map(files.fingerprint, sources)).encode()).hexdigest()[:12]
    file = names.converted_file(folder.resolve().name, None)
    target = paths.models() / names.CONVERTED_FOLDER / version / file
    if not target.exists():
        from chatwin.models.convert import convert

        convert(folder, target, names.CONVERTED_QUANT)
    return LocalModel.at(target)


def last_used() -> str | None:
    with suppress(OSError):
        path = os.fsdecode(_last_used_file().read_bytes())
        if Path(path).is_file():
            return path
    return None


def remember(path: str) -> None:
    with suppress(OSError), files.atomic(_last_used_file()) as scratch:
        scratch.write_bytes(os.fsencode(path))


def _last_used_file() -> Path:
    return paths.data() / "last-model"
