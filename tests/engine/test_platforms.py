"""What macOS, Windows and GPUs need of us, as far as any machine can check it."""

import ctypes
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from chatwin.engine.tuning.settings import Settings
from chatwin.errors import ChatwinError
from chatwin.llama import library
from chatwin.llama.library import api
from chatwin.llama.model import Model
from dev.harness import ROOT

EXIT_WHILE_GENERATING = """
import os, sys, threading
from pathlib import Path
from chatwin.llama import library
from chatwin.llama.context import Context
from chatwin.llama.model import Model
from chatwin.llama.sampler import Sampler, Sampling

for name in ("llama_sampler_free", "llama_free", "llama_model_free"):
    def logged(handle, name=name, free=getattr(library.unguarded, name)):
        os.write(1, f"{name} ".encode())
        free(handle)
    setattr(library.unguarded, name, logged)

context = Context(Model(Path(sys.argv[1])), size=256, threads=1, batch=8, flash=False)
sampler, running = Sampler(context, Sampling(), 1, []), threading.Event()

def generate():
    while True:
        context.clear()
        context.decode([5, 6, 7])
        sampler.sample()
        running.set()

threading.Thread(target=generate, daemon=True).start()
running.wait()
"""


def test_everything_is_freed_before_exit_while_a_thread_still_generates(tiny):
    command = [sys.executable, "-c", EXIT_WHILE_GENERATING, tiny]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.split() == ["llama_sampler_free", "llama_free", "llama_model_free"]


@pytest.mark.skipif(sys.platform == "win32", reason="importing chatwin is the test there")
def test_each_symbol_is_sought_in_the_library_that_defines_it():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    symbols = re.findall(r'declare\(\s*"(\w+)"', source)
    assert len(symbols) > 10
    for symbol in symbols:
        found = (ctypes.c_char_p * 4)()  # a Dl_info, which opens with the library's path
        function = getattr(library.unguarded.llama_cpp._lib, symbol)
        assert ctypes.CDLL(None).dladdr(function, found)
        assert Path(found[0].decode()).name.split(".")[0] == f"lib{library.library_of(symbol)}"


def test_a_gpu_has_flash_attention_only_where_it_is_supported(tiny, monkeypatch):
    asked, create = [], api.llama_init_from_model

    def recorded(model, params):
        asked.append(params.flash_attn_type)
        return create(model, params)

    monkeypatch.setattr(api, "llama_init_from_model", recorded)
    by_rule = Settings(threads=1, batch=8, blas=False, flash=True, gpu_layers=-1)
    for chosen in (by_rule, replace(by_rule, fixed=("flash",))):
        chosen.context(Model(tiny), 256)
    assert asked == [api.LLAMA_FLASH_ATTN_TYPE_AUTO, api.LLAMA_FLASH_ATTN_TYPE_ENABLED]


def test_a_model_larger_than_the_gpu_is_not_taken_for_a_damaged_one(tiny, monkeypatch):
    def fail(*_):
        error = b"llama_model_load: error loading model: unable to allocate CUDA0 buffer\n"
        library._log(library._LOG_ERROR, error, None)

    monkeypatch.setattr(api, "llama_model_load_from_file", fail)
    with pytest.raises(ChatwinError, match=r"CUDA0 buffer.*gpu_layers=16"):
        Model(tiny, gpu_layers=-1)
