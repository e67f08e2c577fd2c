import shutil
import subprocess

import pytest

from dev.harness import ROOT


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_llama_cpp_is_installed_anew_only_when_its_build_changes(tmp_path):
    (tmp_path / ".venv").mkdir()
    (uv := tmp_path / "uv").write_text('#!/bin/sh\necho "$@"\n')
    uv.chmod(0o755)

    def uninstalls(defines, *more):
        command = ["make", "-sf", ROOT / "Makefile", "setup", f"UV={uv}", *more]
        printed = subprocess.check_output([*command, f"CMAKE_DEFINES={defines}"], text=True)
        return "pip uninstall" in printed

    for name in ("pyproject.toml", "requirements.lock"):
        (tmp_path / name).touch()
    assert [uninstalls(defines) for defines in ("", "", "A=1", "")] == [True, False, True, True]
    assert not uninstalls("", "--assume-new=pyproject.toml")
