"""Asking before a server's tool runs, on an emulated screen. A script stands in for sampling."""

import json
import os
import sys

from dev.harness.terminal import Terminal
from tests.conftest import template_folder

CALL = {"name": "get_current_time", "arguments": {"timezone": "Asia/Tokyo"}}
SCRIPTED = f"""
import itertools, sys
from chatwin.cli import main
from chatwin.llama.sampler import Sampler

def script(model):
    for text in itertools.cycle([{f"<tool_call>{json.dumps(CALL)}</tool_call>"!r}, "Done."]):
        yield from [*model.tokenize(text), model.eos]

tokens = []
def sample(sampler, *_):
    tokens[:] = tokens or [script(sampler._context.model)]
    return next(tokens[0])

Sampler.sample = sample
sys.exit(main())
"""


def test_a_call_waits_for_no_or_always_and_keys_typed_ahead_do_not_answer(wordy, tmp_path):
    server = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"time": server}}))
    template = template_folder() / "Qwen-Qwen2.5-7B-Instruct.jinja"
    arguments = ["-m", wordy, "--template", template, "--mcp", "mcp.json", "--no-speculate"]
    with Terminal("-c", SCRIPTED, *arguments, env=os.environ, program=sys.executable) as terminal:

        def until(text, times):
            terminal.wait(lambda: terminal.text.count(text) == times)

        terminal.expect("thread")
        for number, keys in enumerate(["When?\ry\r", "Please?\r"], 1):
            terminal.press(keys)
            until("Run it?", number)
            assert "Asia/Tokyo" in terminal.text and "+09:00" not in terminal.text
            terminal.press("na"[number - 1] + "\r")
            until("Done.", number)
        terminal.press("Again?\r")
        until("Done.", 3)
        assert terminal.text.count("+09:00") == terminal.text.count("Run it?") == 2
