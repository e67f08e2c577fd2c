"""From a model to the file that lets it see.

Another model's projector may well load, and then the model sees nonsense. So one is taken only
if its name or its place shows that it belongs to this model.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePath

from chatwin import paths
from chatwin.advice import Advice
from chatwin.errors import UsageError
from chatwin.llama.header import Header
from chatwin.models import names
from chatwin.models.local import LocalModel, all_models
from chatwin.models.names import Repository
from chatwin.models.progress import Progress

SEEING_MODEL = "ggml-org/gemma-3-4b-it-GGUF"

_PREFERRED = ("Q8_0", "F16", "BF16", "F32")
_PACKAGING = re.compile(r"\b(mmproj|model|ggml|gguf|ud|i1|imatrix)\b")


def obtain(model: LocalModel, progress: Progress) -> Path:
    if found := _local(model) or _from_repository(model, progress):
        return found
    raise UsageError(
        f"{model.name} cannot see images. {SEEING_MODEL} can. "
        + Advice(
            "If this model comes with an mmproj file, put that beside it or use {mmproj}.",
            mmproj="FILE",
        )
    )


def checked_kind(path: Path) -> str:
    values = Header.read(path).values
    if not values.get("clip.has_vision_encoder"):
        raise UsageError(
            f"{path} does not let a model see images. A file that does has mmproj in its name."
        )
    return str(values.get("clip.projector_type"))


def _local(model: LocalModel) -> Path | None:
    if model.manifest:
        return next(filter(Path.is_file, model.manifest.blobs("projector")), None)
    beside = [str(path) for path in sorted(model.path.parent.glob("*.gguf"))]
    chosen = _choose(model.path.name, beside, is_its_repository=False)
    return Path(chosen) if chosen else None


def _from_repository(model: LocalModel, progress: Progress) -> Path | None:
    if not (repository := _repository_of(model)):
        return None
    fetched = map(str, sorted((paths.models() / repository.folder).rglob("*.gguf")))
    if chosen := _choose(model.path.name, fetched, is_its_repository=True):
        return Path(chosen)
    from chatwin.models import hub

    if chosen := _choose(model.path.name, hub.list_files(repository, progress), True):
        return hub.fetch_files(repository, [chosen], progress)[0]
    return None


def _repository_of(model: LocalModel) -> Repository | None:
    if names.CONVERTED_FOLDER in model.path.parts[-3:-1]:
        return None
    fetched = (m for m in all_models() if m.source in ("chatwin", "Hugging Face"))
    folder = next((m.repository for m in fetched if m.path == model.path), "")
    name, _, revision = folder.partition("@")
    repository = Repository.parse(name)
    return repository and replace(repository, revision=revision or "main")


def _choose(model: str, files: Iterable[str], is_its_repository: bool) -> str | None:
    """One that is named after the model, or else one whose only neighbour is that model."""
    ggufs = [file for file in files if file.lower().endswith(".gguf")]
    projectors = [file for file in ggufs if "mmproj" in PurePath(file).name.lower()]
    family = _family(model)
    fitting = [file for file in projectors if _family(file) and _family(file) in family]
    if not fitting and {_family(file) for file in ggufs if names.opens_a_model(file)} <= {family}:
        fitting = [file for file in projectors if is_its_repository or not _family(file)]

    def rank(file: str) -> tuple[int, int]:
        quant = names.quant_of(file)
        return -len(_family(file)), (*_PREFERRED, quant).index(quant)

    return min(fitting, key=rank, default=None)


def _family(file: str) -> str:
    """What is left of a name without its quantisation and the like."""
    name, quant = names.name_of(file).lower(), names.quant_of(file).lower()
    words = re.sub(r"[\W_]", " ", name.replace(quant, " ") if quant != name else name)
    return _PACKAGING.sub("", words).replace(" ", "")
