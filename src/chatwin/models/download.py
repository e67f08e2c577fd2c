"""Downloading one file over HTTP, so that it can be resumed and is never seen half-written.

hf_hub_download throws a partial file away, prints its own progress and cannot be cancelled.
"""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import httpx2
from huggingface_hub import get_session, hf_raise_for_status
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from chatwin.errors import ChatwinError
from chatwin.models.progress import Progress

TIMEOUT = 30
_RANGE_BYTES = 2**30  # Hugging Face serves a file over 50 GB only in ranges
_CHUNK_BYTES = 2**18
_RETRY_DELAYS = (0.1, 1, 2, 4, 8)


@dataclass(frozen=True)
class Download:
    url: str
    revision: str
    target: Path
    size: int  # 0 if the server does not say
    etag: str

    @property
    def missing_bytes(self) -> int:
        if self.target.exists():
            return 0
        return self.size - (self._partial.stat().st_size if self._partial.exists() else 0)

    def run(self, progress: Progress) -> Path:
        if self.target.exists():
            return self.target
        self.target.parent.mkdir(parents=True, exist_ok=True)
        with self._partial.open("ab") as file:
            self._fill(file, progress)
        # A large file's etag is its SHA-256.
        if len(self.etag) == 64 and self.etag != self._sha256(progress):
            self._partial.unlink()
            raise ChatwinError(f"{self.target.name} arrived damaged. Run the command again.")
        return self._partial.replace(self.target)

    @property
    def _partial(self) -> Path:
        return self.target.with_name(f"{self.target.name}.{self.revision}.part")

    def _fill(self, file: BinaryIO, progress: Progress) -> None:
        """Retries a dropped connection, and gives up once several in a row bring nothing new."""
        delays, furthest = iter(_RETRY_DELAYS), file.tell()
        while not self.size or file.tell() < self.size:
            try:
                self._append_range(file, progress)
                if not self.size:
                    return
                if file.tell() <= furthest:
                    raise httpx2.ReadError("the server sent too little")
            except httpx2.TransportError:
                if (delay := next(delays, None)) is None:
                    raise
                progress.wait_for(partial(time.sleep, delay))
            if file.tell() > furthest:
                delays, furthest = iter(_RETRY_DELAYS), file.tell()

    def _append_range(self, file: BinaryIO, progress: Progress) -> None:
        chunks = self._chunks(file.tell() if self.size else 0)
        while found := progress.wait_for(lambda: next(chunks, None)):
            offset, data = found
            if offset != file.tell():  # the server ignored the range and started again
                file.truncate(file.seek(offset))
            file.write(data)
            if self.size:
                progress.report(self.target.name, file.tell(), self.size)

    def _chunks(self, start: int) -> Iterator[tuple[int, bytes]]:
        """The range that begins at `start`, each chunk with its offset in the file."""
        headers = {**build_hf_headers(), "Accept-Encoding": "identity"}
        if start or self.size > _RANGE_BYTES:
            headers["Range"] = f"bytes={start}-{min(start + _RANGE_BYTES, self.size) - 1}"
        with get_session().stream("GET", self.url, headers=headers, timeout=TIMEOUT) as response:
            hf_raise_for_status(response)
            offset = start if response.status_code == httpx2.codes.PARTIAL_CONTENT else 0
            for data in response.iter_bytes(_CHUNK_BYTES):
                yield offset, data
                offset += len(data)

    def _sha256(self, progress: Progress) -> str:
        digest = hashlib.sha256()
        with self._partial.open("rb") as file:
            while data := file.read(_CHUNK_BYTES):
                progress.check()
                digest.update(data)
                if self.size:
                    progress.report(f"Checking {self.target.name}", file.tell(), self.size)
        return digest.hexdigest()
