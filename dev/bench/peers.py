"""llama-server and ollama as contenders. Both listen on loopback only."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from dev.bench.contest import Rules, Timing
from dev.harness import ROOT

_PLACES = {
    "llama-server": (
        ROOT / ".cache/llama-server/bin",
        "`make llama-server` builds it, with CMake, from the same llama.cpp as chatwin's",
    ),
    "ollama": (
        ROOT / ".cache/ollama/bin",
        "install it, or run `micromamba create -p .cache/ollama -c conda-forge 'ollama=*=cpu*'`",
    ),
}
CACHE_REUSE = ("--cache-reuse", "32")
_CHATML = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    "<|im_start|>assistant\n"
)
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(name: str) -> str:
    folder, advice = _PLACES[name]
    if not (found := shutil.which(name, path=folder) or shutil.which(name)):
        raise SystemExit(f"{name} is missing: {advice}.")
    return found


def both_ways(name: str, peer: type, *arguments: object) -> dict[str, Callable[[], Any]]:
    """Flash attention, the peers' default, wins on some work and processors and loses on others."""
    return {
        name: partial(peer, *arguments, flash=False),
        f"{name}, flash": partial(peer, *arguments, flash=True),
    }


class _Server:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.history: list[tuple[str, str]] = []
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def launch(self, command: list[str], ready_path: str, env: dict | None = None) -> None:
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(command, env=env, stdout=quiet, stderr=quiet)
        self.pid = self._process.pid
        while self._process.poll() is None:
            try:
                _DIRECT.open(f"http://127.0.0.1:{self.port}{ready_path}").close()
                return
            except (urllib.error.URLError, ConnectionError):
                time.sleep(0.01)
        raise SystemExit(f"{' '.join(command)} did not start.")

    def post(self, path: str, body: object) -> Iterator[dict[str, Any]]:
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        with _DIRECT.open(request) as response:
            for line in response:
                if (data := line.removeprefix(b"data: ")).startswith(b"{"):
                    yield json.loads(data)

    def messages(self, message: str) -> list[dict[str, str]]:
        said = [("system", self.rules.role)] if self.rules.role else []
        for user, reply in self.history:
            said += [("user", user), ("assistant", reply)]
        return [{"role": role, "content": text} for role, text in [*said, ("user", message)]]

    def stream(self, message: str) -> Iterator[tuple[str, int]]:
        """Pieces of text, and with the last of them the number of tokens."""
        raise NotImplementedError

    def ask(self, message: str) -> Timing:
        sent, first, text, tokens = time.perf_counter(), 0.0, "", 0
        for piece, count in self.stream(message):
            first = first or (time.perf_counter() if piece else 0)
            text, tokens = text + piece, count or tokens
        done = time.perf_counter()
        self.give(message, text)
        return Timing(text, tokens, (first or done) - sent, done - (first or done), done - sent)

    def give(self, message: str, reply: str) -> None:
        self.history.append((message, reply))

    def clear(self) -> None:
        self.history.clear()

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()


class LlamaServer(_Server):
    """Behind a client that drops the oldest exchanges, since the server will not."""

    def __init__(self, rules: Rules, *flags: str, flash: bool) -> None:
        super().__init__(rules)
        command = [program("llama-server"), "-m", rules.model, "-c", rules.ctx, "-t", rules.threads]
        command += ["--host", "127.0.0.1", "--port", self.port, "-np", 1, "--no-ui", *flags]
        command += ["--cache-ram", 0, "-fa", "on" if flash else "off"]
        self.launch(list(map(str, command)), "/health")

    def ask(self, message: str) -> Timing:
        size = self._size(message)
        if size + self.rules.max_tokens > self.rules.ctx:
            goal = min(size - self.rules.trim, self.rules.ctx - self.rules.max_tokens)
            while self.history and self._size(message) > goal:
                del self.history[0]
        return super().ask(message)

    def stream(self, message: str) -> Iterator[tuple[str, int]]:
        rules = self.rules
        body = {"messages": self.messages(message), "stream": True, "seed": rules.seed}
        body |= {"temperature": rules.temp, "max_tokens": rules.max_tokens}
        for chunk in self.post("/v1/chat/completions", body):
            choice = chunk["choices"][0]
            # It counts the token that ends the turn, which chatwin does not.
            count = chunk.get("timings", {}).get("predicted_n", 0)
            yield choice["delta"].get("content") or "", count - (choice["finish_reason"] == "stop")

    def _size(self, message: str) -> int:
        (rendered,) = self.post("/apply-template", {"messages": self.messages(message)})
        (answer,) = self.post("/tokenize", {"content": rendered["prompt"]})
        return len(answer["tokens"])


class Ollama(_Server):
    """Sent the whole chat, as `ollama run` does; it trims by itself."""

    def __init__(self, rules: Rules, *, flash: bool) -> None:
        super().__init__(rules)
        home = rules.scratch / "ollama"
        env = os.environ | {"HOME": str(home), "OLLAMA_MODELS": str(home / "models")}
        env |= {"OLLAMA_HOST": f"127.0.0.1:{self.port}", "OLLAMA_KEEP_ALIVE": "1h"}
        env["OLLAMA_FLASH_ATTENTION"] = str(int(flash))
        is_new = not home.exists()
        home.mkdir(exist_ok=True)
        self.launch([program("ollama"), "serve"], "/", env | {"OLLAMA_NO_CLOUD": "1"})
        if is_new:
            recipe = home / "Modelfile"
            recipe.write_text(f'FROM {rules.model}\nTEMPLATE """{_CHATML}"""\n')
            create = [program("ollama"), "create", "bench", "-f", recipe]
            subprocess.run(create, env=env, check=True, capture_output=True)

    def stream(self, message: str) -> Iterator[tuple[str, int]]:
        rules = self.rules
        options = {"num_ctx": rules.ctx, "num_thread": rules.threads, "seed": rules.seed}
        options |= {"num_predict": rules.max_tokens, "temperature": rules.temp, "repeat_penalty": 1}
        body = {"model": "bench", "messages": self.messages(message), "options": options}
        for chunk in self.post("/api/chat", body):
            count = chunk.get("eval_count", 0) - (chunk.get("done_reason") == "stop")
            yield chunk["message"]["content"], count
