import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from chatwin.prompt.sandbox import Sandbox


def echo(sandbox, text):
    return sandbox.render("{{ text }}", datetime.now(), {"text": text})


def test_threads_get_their_own_answers():
    sandbox, texts = Sandbox(), [str(n) * 5000 for n in range(100)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda text: echo(sandbox, text), texts)) == texts


def test_an_interrupted_rendering_does_not_answer_the_next(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    sandbox = Sandbox()
    monkeypatch.setattr(sandbox._process.stdout, "readline", interrupt)
    with pytest.raises(KeyboardInterrupt):
        echo(sandbox, "first")
    assert echo(sandbox, "second") == "second"


def test_the_process_ends_with_its_sandbox():
    closed, dropped = Sandbox(), Sandbox()
    processes = closed._process, dropped._process
    closed.close()
    del dropped
    assert all(process.returncode is not None for process in processes)


def test_on_windows_the_process_has_a_group_of_its_own(monkeypatch):
    flags, popen = [], subprocess.Popen

    def windows_popen(*arguments, creationflags=0, **more):
        flags.append(creationflags)
        return popen(*arguments, **more)

    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
    monkeypatch.setattr(subprocess, "Popen", windows_popen)
    Sandbox()
    assert flags == [0x200]
