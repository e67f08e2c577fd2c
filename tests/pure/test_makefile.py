import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dev.harness import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")
SHOW_COMPILE = ROOT / "dev" / "scripts" / "show_compile.py"


@pytest.fixture
def setup(tmp_path, monkeypatch):
    """Runs `make setup` in a folder with a space in its name, and gives uv's arguments."""
    (clone := tmp_path / "my clone" / ".venv").mkdir(parents=True)
    monkeypatch.chdir(clone.parent)
    (uv := tmp_path / "uv").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    uv.chmod(0o755)
    for name in ("pyproject.toml", "requirements.lock"):
        Path(name).touch()
    command = [shutil.which("make"), "-sf", ROOT / "Makefile", "setup", f"UV={uv}", "SHOW_COMPILE="]
    return lambda *more: subprocess.check_output([*command, *more], text=True).splitlines()


def test_llama_cpp_is_installed_anew_only_when_its_build_changes(setup):
    builds = ["CMAKE_DEFINES=", "CMAKE_DEFINES=", "CMAKE_DEFINES=A=1", "PREBUILT=cpu", "PREBUILT="]
    assert ["uninstall" in setup(build) for build in builds] == [True, False, True, True, True]
    assert "uninstall" not in setup("--assume-new=pyproject.toml")


def test_a_compiler_is_used_if_there_is_one(setup):
    arguments = setup()
    assert any(argument.endswith(f"={Path.cwd()}/llama.cmake") for argument in arguments)
    assert "--index" not in arguments


def test_without_a_compiler_the_wheel_is_prebuilt(setup, tmp_path, monkeypatch):
    (tools := tmp_path / "bin").mkdir()
    for name in ("cksum", "uname", "rm", "touch"):
        (tools / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tools))
    arguments = setup()
    assert arguments[arguments.index("--index") + 1].endswith(("/whl/cpu", "/whl/metal"))
    assert "--only-binary" in arguments


def test_the_compile_shows_its_steps_and_keeps_its_errors():
    log = "DEBUG -- Configuring\nDEBUG [21/140] c++ -O3 a.cpp\nerror: no space left"
    failing = [sys.executable, "-c", f"raise SystemExit({log!r})"]
    shown = subprocess.run([sys.executable, SHOW_COMPILE, *failing], capture_output=True, text=True)
    progress, error = shown.stderr.splitlines()
    assert "step 21 of 140" in progress and error == "error: no space left"
    assert shown.returncode == 1
