"""A client of `chatwin --json`."""

import json
import subprocess
import time
from collections.abc import Iterator, Mapping
from typing import Any

from dev.harness import CHATWIN

Event = dict[str, Any]


class JsonClient:
    def __init__(self, *arguments: object, env: Mapping[str, str] | None = None) -> None:
        self.process = subprocess.Popen(
            [CHATWIN, "--json", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
        )
        self.ready: Event = {}
        self.opening = list(self.events())

    def __enter__(self) -> JsonClient:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, **request: str) -> None:
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()

    def events(self) -> Iterator[Event]:
        """Up to and including `ready`, each with the time that it arrived `at`."""
        for line in self.process.stdout:
            event = {**json.loads(line), "at": time.perf_counter()}
            if event["event"] == "ready":
                self.ready = event
            yield event
            if event is self.ready:
                return

    def ask(self, **request: str) -> list[Event]:
        self.write(**request)
        return list(self.events())

    def close(self) -> int:
        self.process.stdin.close()
        self.process.stdout.read()
        self.process.stdout.close()
        return self.process.wait()


def only(events: list[Event], kind: str) -> Event:
    (found,) = (event for event in events if event["event"] == kind)
    return found
