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
from typing import Any, NamedTuple

from dev.bench.contest import SERVER, Rules, Timing
from dev.harness import ROOT

_PLACES = {
    SERVER: (
        ROOT / ".cache/llama-server/bin",
        "`make llama-server` builds it, with CMake, from the same llama.cpp as chatwin's",
    ),
    "ollama": (
        ROOT / ".cache/ollama/bin",
        "install it, or run `micromamba create -p .cache/ollama -c conda-forge 'ollama=*=cpu*'`",
    ),
}
CACHE_REUSE = "--cache-reuse 32"
_LEAST_DROPPED = 256  # tokens, as chatwin's --slide-by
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


def servers(rules: Rules, *settings: str, base: str = "") -> dict[str, Callable[[], Any]]:
    """llama-server with only the flags in `base`, and then with each setting that might win."""
    every = (f"{base} {setting}".split() for setting in ("", *settings))
    return {" ".join([SERVER, *flags]): partial(LlamaServer, rules, *flags) for flags in every}


class _Piece(NamedTuple):
    """Only the last piece of a reply has its counts."""

    text: str
    generated: int
    prefilled: int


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
            except urllib.error.URLError, ConnectionError:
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
        said = [("system", prompt)] if (prompt := self.rules.system_prompt) else []
        for user, reply in self.history:
            said += [("user", user), ("assistant", reply)]
        return [{"role": role, "content": text} for role, text in [*said, ("user", message)]]

    def stream(self, message: str) -> Iterator[_Piece]:
        raise NotImplementedError

    def ask(self, message: str) -> Timing:
        sent, first, text = time.perf_counter(), 0.0, ""
        for piece in self.stream(message):
            first = first or (time.perf_counter() if piece.text else 0)
            text += piece.text
        done = time.perf_counter()
        first = first or done
        self.give(message, text)
        return Timing(
            text, piece.generated, first - sent, done - first, done - sent, piece.prefilled
        )

    def give(self, message: str, reply: str) -> None:
        self.history.append((message, reply))

    def clear(self) -> None:
        self.history.clear()

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()


class LlamaServer(_Server):
    """Behind a client that drops the oldest exchanges, since the server will not."""

    def __init__(self, rules: Rules, *flags: str) -> None:
        super().__init__(rules)
        command = [program(SERVER), "-m", rules.model, "-c", rules.ctx, "-t", rules.threads]
        command += ["--host", "127.0.0.1", "--port", self.port, "--no-ui", "--reasoning", "off"]
        # There is one chat, so further slots and a store of old prompts could only cost it time.
        command += ["-np", 1, "--cache-ram", 0, *flags]
        self.launch(list(map(str, command)), "/health")

    def ask(self, message: str) -> Timing:
        size = self.size(message)
        if size + self.rules.max_tokens > self.rules.ctx:
            goal = min(size - _LEAST_DROPPED, self.rules.ctx - self.rules.max_tokens)
            while self.history and self.size(message) > goal:
                del self.history[0]
        return super().ask(message)

    def stream(self, message: str) -> Iterator[_Piece]:
        rules = self.rules
        body = {"messages": self.messages(message), "stream": True, "seed": rules.seed}
        body |= {"temperature": rules.temp, "max_tokens": rules.max_tokens}
        for chunk in self.post("/v1/chat/completions", body):
            choice = chunk["choices"][0]
            counts = chunk.get("timings", {})
            # It counts the token that ends the turn, which chatwin does not.
            generated = counts.get("predicted_n", 0) - (choice["finish_reason"] == "stop")
            yield _Piece(choice["delta"].get("content") or "", generated, counts.get("prompt_n", 0))

    def size(self, message: str) -> int:
        """The tokens of the whole prompt, if `message` came next."""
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

    def stream(self, message: str) -> Iterator[_Piece]:
        rules = self.rules
        options = {"num_ctx": rules.ctx, "num_thread": rules.threads, "seed": rules.seed}
        options |= {"num_predict": rules.max_tokens, "temperature": rules.temp, "repeat_penalty": 1}
        body = {"model": "bench", "messages": self.messages(message), "options": options}
        for chunk in self.post("/api/chat", body):
            count = chunk.get("eval_count", 0) - (chunk.get("done_reason") == "stop")
            yield _Piece(chunk["message"]["content"], count, chunk.get("prompt_eval_count", 0))
