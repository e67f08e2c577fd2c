"""A real `chatwin rpc-server`, on a free port."""

import re
import subprocess

import psutil

from dev.harness import CHATWIN


class RpcWorker:
    def __init__(self, port: int = 0, threads: int = 1) -> None:
        command = [CHATWIN, "rpc-server", "--port", str(port), "--threads", str(threads)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        found = (re.search(r"listening on (\S+:(\d+))", line) for line in self.process.stdout)
        listening = next(filter(None, found))
        self.address, self.port = listening[1], int(listening[2])

    def __enter__(self) -> RpcWorker:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        with self.process:
            self.process.kill()

    @property
    def resident_bytes(self) -> int:
        return psutil.Process(self.process.pid).memory_info().rss
