"""`catalog.obtain` as a library calls it, against a loopback hub."""

import json
import os
import random
from types import SimpleNamespace

import psutil
import pytest
from filelock import FileLock
from huggingface_hub import close_session, constants

from chatwin.cli import fetching
from chatwin.errors import Cancelled, ChatwinError
from chatwin.models import catalog, download
from tests.program.hub import Hub, Zeros

DATA = random.Random(0).randbytes(3_000_000)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CHATWIN_MODELS", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    with Hub() as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        server.repositories["org/m"] = {"m-Q8_0.gguf": DATA}
        yield server
        server.shutdown()
    close_session()


def cancel(name, when):
    """Fetches until a report satisfies `when`, and gives the reports."""
    reports = []
    with pytest.raises(Cancelled):
        catalog.obtain(
            name,
            cancelled=lambda: bool(reports) and when(*reports[-1]),
            report=lambda text, done=0, total=0: reports.append((text, done, total)),
        )
    return reports


def with_free_bytes(monkeypatch, free):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_is_shown_the_percentage(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    catalog.obtain("org/m", report=fetching.report)
    shown = capsys.readouterr().err
    assert shown.startswith("Fetching org/m (3 MB)\n") and shown.count("\n") == 1
    assert (" 52% of 3 MB  m-Q8_0.gguf\r" in shown) == is_terminal


def test_a_stalled_hub_is_cancelled(hub):
    hub.stalls_at = 5
    with pytest.raises(Cancelled):
        catalog.obtain("org/m", cancelled=hub.stalled.is_set)


def test_waiting_for_another_fetch_is_cancelled(folder):
    (folder / "org/m").mkdir(parents=True)
    with FileLock(folder / "org/m/.lock"):
        cancel("org/m", lambda text, *_: text.startswith("Waiting"))


def test_hashing_is_cancelled_and_nothing_is_fetched_twice(hub):
    *_, (_, done, total) = cancel("org/m", lambda text, *_: text.startswith("Checking"))
    assert done < total == len(DATA)
    assert catalog.obtain("org/m").path.read_bytes() == DATA
    assert sum(method == "GET" and "resolve" in path for method, path, _ in hub.requests) == 1


@pytest.mark.parametrize("ignores_ranges", [False, True])
def test_a_stalled_download_is_cancelled_and_resumes_on_a_tight_disk(
    hub, monkeypatch, ignores_ranges
):
    hub.stalls_at = 2**21 + 1
    cancel("org/m", lambda _, done, total: done == 2**21)
    hub.stalls_at, hub.ignores_ranges = None, ignores_ranges
    with_free_bytes(monkeypatch, len(DATA) - 2**21 - 1)
    with pytest.raises(ChatwinError, match="needs 1 MB"):
        catalog.obtain("org/m")
    with_free_bytes(monkeypatch, len(DATA) - 2**21)
    assert catalog.obtain("org/m").path.read_bytes() == DATA
    assert hub.requests[-1][2] == f"bytes={2**21}-{len(DATA) - 1}"


def test_a_conversion_is_cancelled_and_its_process_ended(tmp_path, folder):
    (tmp_path / "model.safetensors").touch()
    (tmp_path / "config.json").write_text(json.dumps({}))
    before = set(psutil.Process().children())
    cancel(str(tmp_path), lambda text, *_: text.startswith("Converting"))
    assert set(psutil.Process().children()) <= before and not list(folder.rglob("*.gguf*"))


def test_a_file_over_50_gb_starts_to_arrive(hub, monkeypatch):
    hub.repositories["org/m"] = {"m-MXFP4.gguf": Zeros(63 * 10**9)}
    with_free_bytes(monkeypatch, 10**12)
    assert cancel("org/m", lambda _, done, total: done > 0)[-1][2] == 63 * 10**9


def test_ranges_and_dropped_connections_add_up_to_the_file(hub, monkeypatch):
    monkeypatch.setattr(download, "_RANGE_BYTES", 1_000_000)
    hub.drops_at = 900_000
    assert catalog.obtain("org/m").path.read_bytes() == DATA


def test_a_server_that_keeps_dropping_is_given_up(hub, monkeypatch):
    monkeypatch.setattr(download, "_RETRY_DELAYS", (0, 0))
    hub.drops_at, hub.ignores_ranges = 900_000, True
    with pytest.raises(ChatwinError, match="Cannot reach"):
        catalog.obtain("org/m")


def test_a_url_gives_that_very_file_and_goes_online_once(hub):
    hub.repositories["org/m"] = {"a/x y.gguf": b"a", "b/x y.gguf": b"b"}
    hub.repositories["org/m@old"] = {"a/x y.gguf": b"old"}
    wanted = {"blob/main/a": b"a", "resolve/main/b": b"b", "blob/old/a": b"old"}
    for _ in range(2):
        hub.requests.clear()
        for place, data in wanted.items():
            url = f"https://huggingface.co/org/m/{place}/x%20y.gguf?download=true"
            assert catalog.obtain(url).path.read_bytes() == data
    assert not hub.requests


def test_no_file_is_written_outside_the_repository_folder(hub, folder):
    hub.repositories["org/m"] = {"../x-Q8_0.gguf": b"x", "y-Q4_0.gguf": b"y"}
    with pytest.raises(ChatwinError, match="has no Q8_0"):
        catalog.obtain("org/m:Q8_0")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("", "empty"),
        (" ", "empty"),
        ("auto", "no model or file"),
        ("a\0b", "no model or file"),
        ("~a\0b", "no model or file"),
        ("\udcff", "no model or file"),
        pytest.param("x" * 5000, "no model or file", id="long"),
        pytest.param("org/" + "x" * 5000, "no file or Hugging Face repository", id="long-repo"),
        ("org/a..b", "no file or Hugging Face repository"),
        ("org/m:", "no model or file"),
        ("manifests/a/b/c/\0", "no model or file"),
        ("\0/manifests/a/b/c/d", "no model or file"),
        ("https://huggingface.co/org/m/blob/main/README.md", "not the URL"),
        ("https://huggingface.co/org/m/blob/main/gone.gguf", "lacks gone.gguf"),
    ],
)
def test_an_odd_name_gets_a_clear_error(name, said):
    with pytest.raises(ChatwinError, match=said):
        catalog.obtain(name)
