"""A running `chatwin serve`, on a free port of loopback."""

import re
import subprocess
import threading
from collections.abc import Mapping

from dev.harness import CHATWIN


class Served:
    def __init__(self, *arguments: object, env: Mapping[str, str] | None = None) -> None:
        self.process = subprocess.Popen(
            [CHATWIN, "serve", "--port", "0", *map(str, arguments)],
            stderr=subprocess.PIPE,
            encoding="utf-8",
            env=env,
        )
        self.log: list[str] = []
        for line in self.process.stderr:
            self.log.append(line)
            if found := re.search(r" at (http://\S+:(\d+)/v1)$", line):
                self.url, self.port = found[1], int(found[2])
                break
        else:
            raise RuntimeError("".join(self.log))
        self._reader = threading.Thread(target=self.log.extend, args=(self.process.stderr,))
        self._reader.start()

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()
        self._reader.join()
        self.process.stderr.close()
