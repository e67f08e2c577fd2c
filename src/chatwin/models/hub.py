"""Fetching a repository from Hugging Face: its GGUF, or safetensors to convert."""

import hashlib
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock
from huggingface_hub import HfApi, HfFileMetadata, errors, get_hf_file_metadata, hf_hub_url
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from chatwin import paths
from chatwin.errors import ChatwinError
from chatwin.models import names
from chatwin.models.names import Repository
from chatwin.text import byte_size, printable

_TIMEOUT = 30
_DESCRIPTIONS = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
)


def fetch(repository: Repository) -> Path:
    with _explained(repository.id):
        remote = _Remote(repository.id)
        remote.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(remote.folder / ".lock"):
            if any(map(names.opens_a_model, remote.files)):
                return _fetch_gguf(remote, repository.quant)
            return _fetch_and_convert(remote, repository.quant or names.CONVERTED_QUANT)


class _Remote:
    def __init__(self, repository: str) -> None:
        info = HfApi().model_info(repository, timeout=_TIMEOUT)
        self.id, self._revision = repository, info.sha
        self.folder = paths.models() / repository
        self.files = [file.rfilename for file in info.siblings or []]
        self._details = cache(self._ask_details)

    def announce(self, files: list[str]) -> None:
        size = sum(self._details(file).size or 0 for file in files)
        if size > (free := shutil.disk_usage(self.folder).free):
            raise ChatwinError(
                f"{self.id} takes {byte_size(size)}, and {self.folder} has {byte_size(free)} free. "
                "Make room, or point CHATWIN_MODELS at another disk."
            )
        print(f"Fetching {self.id} ({byte_size(size)})", file=sys.stderr)

    def download(self, file: str, folder: Path) -> Path:
        """Carry on from a partial file, which hf_hub_download throws away."""
        target = folder / Path(file).name
        if target.exists():
            return target
        folder.mkdir(exist_ok=True)
        partial = target.with_name(f"{target.name}.{self._revision}.part")
        with partial.open("ab") as stream:
            http_get(
                self._url(file),
                stream,
                resume_size=stream.tell(),
                headers=build_hf_headers(),
                expected_size=self._details(file).size,
                displayed_filename=printable(target.name),
            )
        etag = self._details(file).etag or ""
        if len(etag) == 64 and etag != _sha256(partial):  # a large file's etag is its SHA-256
            partial.unlink()
            raise ChatwinError(f"{file} arrived damaged. Run the command again.")
        return partial.replace(target)

    def _url(self, file: str) -> str:
        return hf_hub_url(self.id, file, revision=self._revision)

    def _ask_details(self, file: str) -> HfFileMetadata:
        return get_hf_file_metadata(self._url(file), timeout=_TIMEOUT)


def _fetch_gguf(remote: _Remote, quant: str | None) -> Path:
    if not (chosen := names.choose(remote.files, quant)):
        offered = sorted({names.quant_of(f) for f in remote.files if names.opens_a_model(f)})
        raise ChatwinError(f"{remote.id} has no {quant}. Choose from {', '.join(offered)}.")
    parts = names.parts_of(chosen)
    if missing := set(parts) - set(remote.files):
        raise ChatwinError(f"{remote.id} lacks {min(missing)}. Choose another quantisation.")
    remote.announce(parts)
    first, *_ = [remote.download(part, remote.folder) for part in parts]
    return first


def _fetch_and_convert(remote: _Remote, quant: str) -> Path:
    from chatwin.models import convert

    target = (
        remote.folder / names.CONVERTED_FOLDER / names.converted_file(remote.folder.name, quant)
    )
    if target.exists():  # another process made it while this one waited
        return target
    weights = [file for file in remote.files if file.endswith(".safetensors") and "/" not in file]
    if not weights or "config.json" not in remote.files:
        raise convert.refusal(remote.id)
    convert.check_quant(quant)
    sources = remote.folder / ".sources"
    remote.download("config.json", sources)
    convert.read_config(sources, remote.id)  # refuse before fetching gigabytes
    wanted = [*weights, *(file for file in _DESCRIPTIONS if file in remote.files)]
    remote.announce(wanted)
    for file in wanted:
        remote.download(file, sources)
    convert.convert(sources, target, quant)
    shutil.rmtree(sources)
    return target


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        yield
    except errors.GatedRepoError as error:
        raise ChatwinError(
            f"{repository} is gated. Accept its terms at https://huggingface.co/{repository}, "
            "set HF_TOKEN to your access token, and try again."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise ChatwinError(
            f"There is no file or Hugging Face repository {repository}. Check the spelling, or "
            "set HF_TOKEN if it is private. `chatwin models` lists what there is."
        ) from error
    except errors.HfHubHTTPError as error:
        raise ChatwinError(
            f"Hugging Face answered {error.response.status_code} for {repository}. "
            "Check the name, or try again later."
        ) from error
    except (errors.HTTPError, ConnectionError) as error:  # type: ignore[attr-defined]
        raise ChatwinError(
            f"Cannot reach Hugging Face to fetch {repository} ({error}). Check the network and "
            "try again, or open a local GGUF with -m."
        ) from error
    except OSError as error:
        raise ChatwinError(f"Cannot fetch {repository}: {error}.") from error
