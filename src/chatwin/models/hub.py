"""Fetching a repository from Hugging Face: its GGUF, or safetensors to convert."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import httpx2
from filelock import FileLock, Timeout
from huggingface_hub import HfApi, errors, get_hf_file_metadata, get_session, hf_hub_url
from socksio import SOCKSError

from chatwin import paths
from chatwin.errors import ChatwinError
from chatwin.models import conversion_process, names
from chatwin.models.download import TIMEOUT, Download
from chatwin.models.names import Repository
from chatwin.models.progress import THREAD_NAME, Progress
from chatwin.text import byte_size
from chatwin.waiting import POLL_SECONDS

_DESCRIPTIONS = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
)

# huggingface_hub prints its warnings. Mute those about our calls, and leave a host program's alone.
for _handler in logging.getLogger("huggingface_hub").handlers:
    _handler.addFilter(lambda record: record.threadName != THREAD_NAME)


def fetch(repository: Repository, progress: Progress) -> Path:
    with _explained(repository.id):
        _check_proxy()
        remote = _Remote(repository, progress)
        with remote.locked():
            if repository.file or not _needs_converting(remote.files):
                return _fetch_gguf(remote, repository.file or _choose(remote, repository.quant))
            return _fetch_and_convert(remote, repository.quant or names.CONVERTED_QUANT)


def fetch_files(repository: Repository, files: list[str], progress: Progress) -> list[Path]:
    with _explained(repository.id):
        _check_proxy()
        remote = _Remote(repository, progress)
        with remote.locked():
            return remote.download(files, remote.folder)


def list_files(repository: Repository, progress: Progress) -> list[str]:
    with _explained(repository.id):
        _check_proxy()
        return _Remote(repository, progress).files


class _Remote:
    def __init__(self, repository: Repository, progress: Progress) -> None:
        revision = None if repository.revision == "main" else unquote(repository.revision)
        info = progress.wait_for(
            lambda: HfApi().model_info(repository.id, revision=revision, timeout=TIMEOUT)
        )
        self.id, self.progress, self._commit = repository.id, progress, info.sha or "main"
        self.folder = paths.models() / repository.folder
        listed = (file.rfilename for file in info.siblings or [])
        self.files = [file for file in listed if _stays_inside(file)]
        self.locate = cache(self._locate)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / ".lock")
        if not _acquired(lock):
            self.progress.report(f"Waiting for another chatwin that is fetching {self.id}")
            while not _acquired(lock):
                self.progress.check()
        try:
            yield
        finally:
            lock.release()

    def download(self, files: list[str], folder: Path) -> list[Path]:
        downloads = [self.locate(file, folder) for file in files]
        missing = sum(download.missing_bytes for download in downloads)
        if missing > (free := shutil.disk_usage(self.folder).free):
            raise ChatwinError(
                f"{self.id} needs {byte_size(missing)}, and {self.folder} has {byte_size(free)} "
                "free. Make room, or point CHATWIN_MODELS at another disk."
            )
        if missing:
            self.progress.report(f"Fetching {self.id} ({byte_size(missing)})")
        return [download.run(self.progress) for download in downloads]

    def _locate(self, file: str, folder: Path) -> Download:
        url = hf_hub_url(self.id, file, revision=self._commit)
        details = self.progress.wait_for(lambda: get_hf_file_metadata(url, timeout=TIMEOUT))
        return Download(url, self._commit, folder / file, details.size or 0, details.etag or "")


def _acquired(lock: FileLock) -> bool:
    with suppress(Timeout):
        lock.acquire(timeout=POLL_SECONDS)
    return lock.is_locked


def _stays_inside(file: str) -> bool:
    """The server names the files, and none may be written outside the repository's folder."""
    return not Path(file).anchor and ".." not in Path(file).parts


def _check_proxy() -> None:
    try:
        get_session()
    except (ValueError, httpx2.InvalidURL) as error:  # its text may hold the proxy's password
        raise ChatwinError(
            "Cannot use the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY. Write it as "
            "socks5://HOST:PORT (not socks://), socks5h://HOST:PORT or http://HOST:PORT."
        ) from error


def _needs_converting(files: list[str]) -> bool:
    suffixes = {Path(file).suffix for file in files}
    has_model = any(map(names.opens_a_model, files))
    return not has_model and (".safetensors" in suffixes or ".gguf" not in suffixes)


def _choose(remote: _Remote, quant: str | None) -> str:
    if chosen := names.choose(remote.files, quant):
        return chosen
    if offered := sorted({names.quant_of(f) for f in remote.files if names.opens_a_model(f)}):
        raise ChatwinError(f"{remote.id} has no {quant}. Choose from {', '.join(offered)}.")
    raise ChatwinError(
        f"{remote.id} has only helper files (mmproj, draft or imatrix), and no model to chat with. "
        "To fetch one of them anyway, give its URL."
    )


def _fetch_gguf(remote: _Remote, file: str) -> Path:
    parts = names.parts_of(file)
    if missing := set(parts) - set(remote.files):
        raise ChatwinError(f"{remote.id} lacks {min(missing)}. Choose another file.")
    return remote.download(parts, remote.folder)[0]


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
    remote.locate("config.json", sources).run(remote.progress)
    convert.read_config(sources, remote.id)  # refuse before fetching gigabytes
    wanted = [*weights, *(file for file in _DESCRIPTIONS if file in remote.files)]
    remote.download(wanted, sources)
    conversion_process.convert(sources, target, quant, remote.progress)
    shutil.rmtree(sources)
    return target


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
    except errors.RevisionNotFoundError as error:
        raise ChatwinError(f"{repository} has no such branch or commit. Check the URL.") from error
    except errors.HfHubHTTPError as error:
        raise ChatwinError(
            f"Hugging Face answered {error.response.status_code} for {repository}. "
            "Check the name, or try again later."
        ) from error
    except (httpx2.HTTPError, ConnectionError, SOCKSError) as error:
        raise ChatwinError(
            f"Cannot reach Hugging Face to fetch {repository} ({error}). Check the network and "
            "any proxy, and try again, or open a local GGUF with -m."
        ) from error
    except (OSError, ValueError, httpx2.InvalidURL) as error:
        raise ChatwinError(f"Cannot fetch {repository}: {error}.") from error
