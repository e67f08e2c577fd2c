"""How models are named: repositories, quantisations and split files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

STARTER = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONVERTED_QUANT = "Q8_0"
CONVERTED_FOLDER = "converted"

_PREFERRED_QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_0", "MXFP4", "Q5_K_M", "Q6_K", "Q8_0")
_REPOSITORY = re.compile(
    r"(?:(?:https://)?(?:hf|huggingface)\.co/)?(\w[\w.-]*/\w[\w.-]*)/?(?::([\w.-]+))?", re.ASCII
)
_QUANT = re.compile(r"(?<![A-Z0-9])([IT]?Q\d(?:_[A-Z0-9]{1,3})*|B?F(?:16|32)|MXFP4)(?![A-Z0-9])")
_SPLIT = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)")


@dataclass(frozen=True)
class Repository:
    id: str
    quant: str | None = None

    @classmethod
    def parse(cls, name: str) -> "Repository | None":
        match = _REPOSITORY.fullmatch(name)
        if not match or name.lower().endswith(".gguf"):
            return None
        return cls(match[1], match[2] and match[2].upper())


def name_of(file: str) -> str:
    return _SPLIT.sub("", PurePath(file).name).removesuffix(".gguf")


def quant_of(file: str) -> str:
    found = _QUANT.findall(name_of(file).upper())
    return str(found[-1]) if found else name_of(file).upper()


def opens_a_model(file: str) -> bool:
    """A whole GGUF or the first of a split one; not a vision projector or calibration data."""
    name = PurePath(file).name.lower()
    split = _SPLIT.search(name)
    is_first = not split or int(split[1]) == 1
    return name.endswith(".gguf") and is_first and not re.search("mmproj|^imatrix", name)


def parts_of(file: str) -> list[str]:
    if not (split := _SPLIT.search(file)):
        return [file]
    return [_SPLIT.sub(f"-{n + 1:05}-of-{split[2]}", file) for n in range(int(split[2]))]


def choose(files: Iterable[str], quant: str | None) -> str | None:
    """The file with this quantisation, or else the best trade of size against quality."""
    by_quant = {
        quant_of(file): file for file in sorted(files, key=len, reverse=True) if opens_a_model(file)
    }
    wanted = [quant] if quant else [*_PREFERRED_QUANTS, *sorted(by_quant, reverse=True)]
    return next((by_quant[name] for name in wanted if name in by_quant), None)


def converted_file(name: str, quant: str | None) -> str:
    return f"{name}-{quant or CONVERTED_QUANT}.gguf"
