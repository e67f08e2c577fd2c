"""Conversion runs in a child process, because llama.cpp's quantiser cannot be interrupted."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from chatwin.errors import ChatwinError
from chatwin.models.progress import Progress
from chatwin.waiting import POLL_SECONDS


def convert(folder: Path, target: Path, quant: str, progress: Progress) -> None:
    progress.report(f"Converting to {target.name}")
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, folder, target, quant],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            reason = _output(process, progress)
        finally:
            process.kill()
            process.wait()
            for scratch in target.parent.glob("*.part"):
                if scratch.name.startswith(target.name):
                    scratch.unlink(missing_ok=True)
    if process.returncode:
        progress.check()  # Ctrl-C reaches the child too
        raise ChatwinError(reason or f"Converting {folder} ended with status {process.returncode}.")


def _output(process: subprocess.Popen[bytes], progress: Progress) -> str:
    while True:
        progress.check()
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=POLL_SECONDS)[0].decode()


def _main(folder: str, target: str, quant: str) -> None:
    from chatwin.models import convert

    try:
        convert.convert(Path(folder), Path(target), quant)
    except Exception as error:
        reason = error if isinstance(error, ChatwinError) else f"Cannot convert {folder}: {error}."
        sys.stdout.buffer.write(str(reason).encode(errors="replace"))
        sys.exit(1)


if __name__ == "__main__":
    _main(*sys.argv[1:])
