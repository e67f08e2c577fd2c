"""From what the user called a model to its file. Only a repository not yet fetched goes online."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from chatwin import files, paths
from chatwin.errors import ChatwinError, did_you_mean, never
from chatwin.models import names, ollama
from chatwin.models.local import LocalModel, all_models
from chatwin.models.names import Repository
from chatwin.models.progress import Progress, Report, silent

_LIST_HINT = " `chatwin models` lists what there is."


def obtain(
    name: str, *, cancelled: Callable[[], bool] = never, report: Report = silent
) -> LocalModel:
    """The model, fetched or converted if need be. Both callbacks run on the caller's thread.

    Once `cancelled` returns True, any wait ends in `Cancelled`, and a download can be resumed.
    """
    if not name.strip():
        raise ChatwinError(f"The model's name is empty.{_LIST_HINT}")
    if model := find(name):
        return replace(model, path=model.manifest.loadable_weights()) if model.manifest else model
    progress = Progress(cancelled, report)
    if (path := _as_path(name)).is_dir():
        return _from_folder(path, progress)
    if repository := Repository.parse(name.strip()):
        from chatwin.models import hub

        return LocalModel.at(hub.fetch(repository, progress))
    if "://" in name:
        raise ChatwinError(
            f"{name} is not the URL of a repository or a GGUF file on huggingface.co. "
            "Download the file, and give its path."
        )
    hint = did_you_mean(name, (model.name for model in all_models()), most=3, cutoff=0.4)
    raise ChatwinError(f"There is no model or file {name}.{hint or _LIST_HINT}")


def find(name: str) -> LocalModel | None:
    """The model on this machine with this path, name, repository, or unique start of a name."""
    path = _as_path(name).absolute()
    if manifest := ollama.manifest_at(path):
        return LocalModel.from_ollama(manifest)
    if path.is_file():
        return _from_file(path)
    typed = name.strip().lower()
    spellings = {typed, f"{typed}:latest", typed.removesuffix(":latest").removesuffix(".gguf")}
    models = list(all_models())
    named = next((model for model in models if model.name.lower() in spellings), None)
    if named:
        return named
    if not (repository := Repository.parse(name.strip())):
        return None if path.is_dir() else _starting_with(typed, models)
    fetched = [model for model in models if model.repository.lower() == repository.folder.lower()]
    return _from_fetched(repository, fetched)


def _starting_with(start: str, models: list[LocalModel]) -> LocalModel | None:
    by_name: dict[str, LocalModel] = {}
    for model in models:
        if start and model.name.lower().startswith(start):
            by_name.setdefault(model.name.lower(), model)
    if len(by_name) > 1:
        candidates = ", ".join(model.name for model in by_name.values())
        raise ChatwinError(f"Several models start with {start}: {candidates}. Give more of a name.")
    return next(iter(by_name.values()), None)


def _as_path(name: str) -> Path:
    # Expanding the ~user of a name that no file can have raises.
    with suppress(ValueError):
        return paths.expand(name)
    return Path(name)


def _from_file(path: Path) -> LocalModel:
    if not path.name.startswith("sha256-"):
        return LocalModel.at(Path(names.parts_of(str(path))[0]))
    # One of Ollama's blobs is only the weights. It takes a model's name if that is beyond doubt.
    owners = [m.name for m in ollama.manifests() if m.blobs("model") == [path]]
    return LocalModel(owners[0], path) if len(owners) == 1 else LocalModel.at(path)


def _from_fetched(repository: Repository, fetched: list[LocalModel]) -> LocalModel | None:
    if repository.file:
        wanted = f"/{repository.file}"
        return next((model for model in fetched if model.path.as_posix().endswith(wanted)), None)
    by_file = {model.path.name: model for model in reversed(fetched)}
    converted = any(model.path.parent.name == names.CONVERTED_FOLDER for model in fetched)
    quant = repository.quant or (names.CONVERTED_QUANT if converted else None)
    return by_file.get(names.choose(by_file, quant) or "")


def _from_folder(folder: Path, progress: Progress) -> LocalModel:
    """Convert a safetensors folder once, and again whenever one of its files changes."""
    import hashlib

    if not any(folder.glob("*.safetensors")):
        raise ChatwinError(f"{folder} is a folder with no safetensors. Name a GGUF file instead.")
    sources = sorted([*folder.glob("*.safetensors"), *folder.glob("*.json")])
    try:
        fingerprints = " ".join(map(files.fingerprint, sources))
    except OSError as error:
        raise ChatwinError(f"Cannot read {error.filename}: {error.strerror}.") from error
    version = hashlib.sha256(fingerprints.encode()).hexdigest()[:12]
    file = names.converted_file(folder.resolve().name, None)
    target = paths.models() / names.CONVERTED_FOLDER / version / file
    if not target.exists():
        from chatwin.models import conversion_process

        conversion_process.convert(folder, target, names.CONVERTED_QUANT, progress)
    return LocalModel.at(target)


def last_used() -> str | None:
    with suppress(OSError):
        path = os.fsdecode(_last_used_file().read_bytes())
        if Path(path).is_file() or ollama.manifest_at(Path(path)):
            return path
    return None


def remember(path: str) -> None:
    with suppress(OSError), files.atomic(_last_used_file()) as scratch:
        scratch.write_bytes(os.fsencode(path))


def _last_used_file() -> Path:
    return paths.data() / "last-model"
