"""How models are named: repositories, quantisations and split files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

STARTER = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONVERTED_QUANT = "Q8_0"
CONVERTED_FOLDER = "converted"

# Q4_0 comes last, as it costs a small model much of its accuracy.
_PREFERRED_QUANTS = ("Q4_K_M", "Q4_K_S", "MXFP4", "Q5_K_M", "Q6_K", "Q8_0", "Q4_0")
_HOST = r"(?:https?://)?(?:www\.)?(?:hf|huggingface)\.co/"
_ID = r"(?P<id>\w[\w.-]*/\w[\w.-]*)"
_REVISION = r"(?P<revision>[\w.%-]+)"
_REPOSITORY = re.compile(
    rf"(?:{_HOST})?{_ID}(?:/tree/{_REVISION})?/?(?::(?P<quant>[\w.-]+))?", re.ASCII
)
_FILE_URL = re.compile(
    rf"{_HOST}{_ID}/(?:blob|resolve)/{_REVISION}/(?P<file>[^?#]+\.gguf)(?:[?#].*)?", re.ASCII
)
# Case matters, as it does in llama.cpp: "x-MTP-Q8_0" is a whole model, and "mtp-x-Q8_0" is not.
_DRAFT = re.compile("(?:mtp|eagle3|dflash|dspark)-")
_QUANT = re.compile(r"(?<![A-Z0-9])([IT]?Q\d(?:_[A-Z0-9]{1,3})*|B?F(?:16|32)|MXFP4)(?![A-Z0-9])")
_SPLIT = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)")


@dataclass(frozen=True)
class Repository:
    id: str
    quant: str | None = None
    file: str | None = None
    revision: str = "main"  # as a URL spells it

    @classmethod
    def parse(cls, name: str) -> Repository | None:
        if match := _FILE_URL.fullmatch(name):
            from urllib.parse import unquote

            first_part = parts_of(unquote(match["file"]))[0]
            return cls(match["id"], None, first_part, match["revision"])
        match = _REPOSITORY.fullmatch(name)
        if not match or match["id"].lower().endswith(".gguf"):
            return None
        quant = (match["quant"] or "latest").upper()
        revision = match["revision"] or "main"
        return cls(match["id"], None if quant == "LATEST" else quant, None, revision)

    @property
    def folder(self) -> str:
        """Where its files are kept, under the models folder."""
        return self.id if self.revision == "main" else f"{self.id}@{self.revision}"


def name_of(file: str) -> str:
    return _SPLIT.sub("", PurePath(file).name).removesuffix(".gguf")


def quant_of(file: str) -> str:
    found = _QUANT.findall(name_of(file).upper())
    return str(found[-1]) if found else name_of(file).upper()


def opens_a_model(file: str) -> bool:
    """A whole GGUF or the first of a split one; not a projector, draft model or imatrix."""
    name = PurePath(file).name
    split, lower = _SPLIT.search(name), name.lower()
    # "x-Q4_K_M-imatrix" is a model that was quantised with one.
    is_imatrix = "imatrix" in lower and not re.search(r"q\d.*imatrix|.imatrix.*q\d", lower)
    is_helper = is_imatrix or "mmproj" in lower or _DRAFT.search(name)
    return lower.endswith(".gguf") and not is_helper and (not split or int(split[1]) == 1)


def parts_of(file: str) -> list[str]:
    if not (split := _SPLIT.search(file)):
        return [file]
    count = int(split[2])
    return [_SPLIT.sub(f"-{n + 1:05}-of-{split[2]}", file) for n in range(count)] or [file]


def choose(files: Iterable[str], quant: str | None) -> str | None:
    """The file with this quantisation, or else the best trade of size against quality."""
    models = sorted(filter(opens_a_model, files), key=lambda file: len(name_of(file)))
    by_quant = {quant_of(file): file for file in reversed(models)}
    if not quant:
        wanted = [*_PREFERRED_QUANTS, *sorted(by_quant, reverse=True)]
        return next((by_quant[name] for name in wanted if name in by_quant), None)
    # As in llama.cpp, a tag may be any run of words in a file's name, such as UD-Q4_K_XL.
    tag = re.compile(rf"(?<![A-Z0-9]){re.escape(quant)}(?![^.-])", re.IGNORECASE)
    tagged = (file for file in models if tag.search(PurePath(file).name))
    return by_quant.get(quant) or next(tagged, None)


def converted_file(name: str, quant: str | None) -> str:
    return f"{name}-{quant or CONVERTED_QUANT}.gguf"
