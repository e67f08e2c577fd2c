"""Chats on real workers, on loopback."""

import os
import re
import signal
import socket
import struct
import termios
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import openai
import psutil
import pytest

from chatwin import ChatwinError, events
from chatwin.errors import UsageError
from chatwin.llama import library
from chatwin.llama.rpc import handshake
from chatwin.llama.rpc.workers import Workers
from chatwin.options import checked
from dev.harness import models
from dev.harness.rpc_worker import RpcWorker
from dev.harness.server import Served
from dev.harness.terminal import PASTE_MODE_ON, Terminal
from tests.talk import Talk, of, reply_in, run, said, saved_chat

# Draft tokens go by timings, and a batch of another size rounds differently.
EXACT = {"temp": 0, "speculate": False, "flash_attn": "on"}
needs_rpc = pytest.mark.skipif(not library.HAS_RPC, reason="llama.cpp was built without RPC")


@pytest.fixture(scope="module")
def workers():
    with RpcWorker() as first, RpcWorker() as second:
        yield first, second


@pytest.fixture
def both(workers):
    return ",".join(worker.address for worker in workers)


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """Enough layers for two workers. Its RoPE is scaled, so its shift must be corrected."""
    scaled = {"rope.scaling.attn_factor": 1.19}
    with patch.dict(models.KINDS, deep=("llama", scaled, models.KINDS["plain"][2] * 2)):
        return models.tiny(tmp_path_factory.mktemp("deep") / "deep.gguf", "deep", ends_turns=False)


@contextmanager
def impostor(answer):
    """A server that answers its first caller so, or if None says nothing, and then goes."""

    def serve():
        with listener, listener.accept()[0] as wire:
            wire.recv(100)
            wire.recv(100) if answer is None else wire.sendall(answer)

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, daemon=True).start()
    yield f"127.0.0.1:{listener.getsockname()[1]}"


def hello(major):
    return struct.pack("<QB27x", 28, major)


def slide(talk, turns=6):
    found = []
    for number in range(turns):
        found += talk.do(f"This is message {number}, and it is here to fill the window up.")
        talk.check()
    assert of(events.Dropped, found) and talk.status().slide == "shift"
    return [reply.text for reply in of(events.Reply, found)]


def test_the_option_takes_addresses_alone():
    assert checked({"rpc": "a:1, b.c:2"}) == checked({"rpc": ["a:1", "b.c:2"]})
    assert checked({"rpc": "off"}) == checked({"rpc": []}) == {"rpc": None}
    for bad in ("a", "a:", ":1", "a:0", "a:65536", "a:1,", "a:1#2", "[::1]:1", "http://a:1"):
        with pytest.raises(UsageError, match="HOST:PORT"):
            checked({"rpc": bad})


def test_a_build_without_rpc_says_how_to_get_it(tiny, monkeypatch):
    monkeypatch.setattr(library, "HAS_RPC", False)
    with socket.socket() as unused, pytest.raises(ChatwinError, match="make install"):
        unused.bind(("127.0.0.1", 0))
        Talk(tiny, rpc=f"127.0.0.1:{unused.getsockname()[1]}")


@needs_rpc
def test_a_chat_slides_on_two_workers_as_it_does_here(deep, workers, both, capsys):
    with Talk(deep, rpc=both, verbose=True, **EXACT) as split:
        log = capsys.readouterr().err
        for worker in workers:
            assert re.search(rf"RPC0\[{worker.address}.*KV buffer size = +0\.0*[1-9]", log)
        assert split.cache._shift.corrections and split.status().backend == "RPC"
        with Talk(deep, **EXACT) as local:
            assert local.status().backend == "CPU" and local.slot.engine is not split.slot.engine
            assert not local.slot.engine.model.placement.addresses
            assert slide(split) == slide(local)


@needs_rpc
def test_a_real_model_is_shared_out_and_slides(smol):
    with RpcWorker() as first, RpcWorker() as second:
        before = first.resident_bytes, second.resident_bytes
        with Talk(smol, rpc=[first.address, second.address], ctx=128, temp=0) as talk:
            for worker, idle in zip((first, second), before, strict=True):
                assert 0.25 < (worker.resident_bytes - idle) / smol.stat().st_size < 0.9
            slide(talk, 4)
            reply = reply_in(talk.do("What is the capital of France?"))
            assert "Paris" in reply.text and reply.read_tokens < 30


@needs_rpc
@pytest.mark.parametrize("kind", ["sliding-window", "hybrid"])
def test_other_kinds_of_memory_rewind_on_workers(tiny_of, both, kind):
    with Talk(tiny_of(kind), rpc=both) as talk:
        for line in ("one", "two", "/undo", "three"):
            talk.do(line)
        assert talk.distance_from_fresh_read() < 1e-3


@needs_rpc
def test_a_snapshot_is_restored_but_the_workers_are_not_saved(deep, both):
    with Talk(deep, rpc=both, save=True, temp=0) as talk:
        slide(talk)
    with Talk(deep, resume=True, rpc=both) as again:
        assert again.cache.tokens_reused > 100
        restored = reply_in(again.do("More."))
        assert restored.read_tokens < 40
    with Talk(deep, resume=True) as local:
        assert local.options.rpc is None and local.status().backend == "CPU"


@needs_rpc
def test_set_moves_a_chat_between_workers_and_back(tiny, workers, both):
    with Talk(tiny) as talk:
        for setting in (workers[0].address, both, "off"):
            talk.do(f"/set rpc {setting}")
            assert reply_in(talk.do("Hello")).text
            assert talk.status().backend == ("CPU" if setting == "off" else "RPC")


@needs_rpc
def test_sessions_share_workers_from_several_threads(deep, both):
    with ExitStack() as stack, ThreadPoolExecutor(3) as threads:
        alone, *together = (stack.enter_context(Talk(deep, rpc=both, **EXACT)) for _ in range(4))
        assert all(talk.slot.engine is alone.slot.engine for talk in together)
        assert list(threads.map(slide, together)) == [slide(alone)] * 3


@needs_rpc
def test_a_reply_goes_on_when_another_session_closes(deep, both):
    with Talk(deep, rpc=both, **EXACT) as other, Talk(deep, rpc=both, **EXACT) as talk:
        expected = other.send("Hello").text
        for count, _ in enumerate(talk.stream("Hello")):
            if count == 5:
                other.close()
        assert talk.last_reply.text == expected


@needs_rpc
def test_an_absent_worker_is_an_error(tiny, workers):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ChatwinError, match=f"no worker at {address}: connection refused"):
            Talk(tiny, rpc=[workers[0].address, address])


@needs_rpc
@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (b"", "no worker at .* closed"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "is not a worker"),
        (None, "did not answer"),
        (hello(3), "version 3.0"),
    ],
    ids=["a tunnel to nothing", "a web server", "a busy worker", "another version"],
)
def test_a_port_that_is_not_our_worker_is_an_error(tiny, monkeypatch, answer, reason):
    monkeypatch.setattr(handshake, "PATIENCE", 0.1 if answer is None else 60)
    with impostor(answer) as address, pytest.raises(ChatwinError, match=reason):
        Talk(tiny, rpc=address)


@needs_rpc
def test_a_worker_that_goes_right_after_its_greeting_is_an_error(tiny):
    with impostor(hello(handshake._MAJOR)) as address:
        done = run("-m", tiny, "--rpc", address, "-p", "Hello")
    assert done.returncode == 1 and f"Lost the worker at {address}" in done.stderr


@needs_rpc
def test_what_cannot_work_is_refused(tiny, workers, both, monkeypatch):
    with pytest.raises(UsageError, match="same worker twice"):
        Talk(tiny, rpc=[workers[0].address] * 2)
    with pytest.raises(UsageError, match="workers get no part"):
        Talk(tiny, rpc=both, gpu_layers=0)
    monkeypatch.setattr(Workers, "free_memory", lambda _: 1000)
    with pytest.raises(ChatwinError, match="the workers have only"):
        Talk(tiny, rpc=both)


@needs_rpc
def test_a_model_need_not_fit_this_machine(tiny, both, monkeypatch):
    monkeypatch.setattr("chatwin.engine.tuning.hardware.usable_memory", lambda: 1000)
    with Talk(tiny, rpc=both) as talk:
        assert talk.send("Hello").text


@needs_rpc
def test_a_chat_goes_on_once_a_dead_worker_is_back(deep, workers):
    with RpcWorker() as doomed:
        talk = Talk(deep, rpc=[workers[0].address, doomed.address], save=True, **EXACT)
        talk.send("First")
        with pytest.raises(ChatwinError, match=f"Lost the worker at {doomed.address}\\."):
            for count, _ in enumerate(talk.stream("Second")):
                if count == 5:
                    doomed.kill()
    assert [len(reply) > 3 for _, reply in said(saved_chat())] == [True, True]
    with pytest.raises(ChatwinError, match=f"no worker at {doomed.address}"):
        talk.send("Third")
    with RpcWorker(doomed.port), talk, Talk(deep, resume=True, save=False, **EXACT) as local:
        assert talk.send("Third").text == local.send("Third").text


@needs_rpc
def test_the_server_shares_workers_and_outlives_one(deep):
    def ask(text):
        messages = [{"role": "user", "content": text}]
        done = client.chat.completions.create(model="deep", messages=messages, temperature=0)
        return done.choices[0].message.content

    with ExitStack() as stack:
        worker = stack.enter_context(RpcWorker())
        options = "--ctx", 256, "--max-tokens", 24, "--no-speculate"
        served = Served("-m", deep, "--rpc", worker.address, *options)
        stack.callback(served.close)
        client = stack.enter_context(openai.OpenAI(base_url=served.url, api_key="x", max_retries=0))
        questions = ["one", "two", "three"]
        answers = list(stack.enter_context(ThreadPoolExecutor(3)).map(ask, questions))
        worker.kill()
        with pytest.raises(openai.APIStatusError, match=f"worker at {worker.address}"):
            ask("four")
        stack.enter_context(RpcWorker(worker.port))
        assert list(map(ask, questions)) == answers and len(set(answers)) == 3


@needs_rpc
def test_a_dead_worker_leaves_the_chat_saved_and_the_terminal_in_order(deep):
    with RpcWorker() as worker:
        arguments = "-m", deep, "--rpc", worker.address, "--max-tokens", 8, "--ctx", 512
        with Terminal(*arguments, env=os.environ) as terminal:
            terminal.expect("RPC")
            terminal.enter("First")
            terminal.enter("/set max-tokens 1000000")
            terminal.press("Second\r")
            terminal.wait(lambda: len(terminal.text) > 800)
            worker.kill()
            terminal.expect(f"Lost the worker at {worker.address}")
            terminal.wait(lambda: PASTE_MODE_ON in terminal.output.rpartition("Lost the")[2])
            terminal.press("\x15\x04")  # the message is back in the editor
            with pytest.raises(EOFError):
                terminal.wait(lambda: False)
            modes = termios.tcgetattr(terminal.child.child_fd)[3]
            assert modes & termios.ECHO and modes & termios.ICANON
            assert "\x1b[?2004l" in terminal.output.rpartition(PASTE_MODE_ON)[2]
            assert terminal.finish() == 0
    first, second = said(saved_chat())
    assert (first[0], second[0]) == ("First", "Second") and first[1] and second[1]


@needs_rpc
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_worker_listens_on_loopback_alone_until_a_signal(number):
    with RpcWorker() as worker:
        (listener,) = psutil.Process(worker.process.pid).net_connections()
        assert listener.laddr == ("127.0.0.1", worker.port)
        worker.process.send_signal(number)
        assert worker.process.wait(60) == -number


@needs_rpc
def test_a_port_in_use_is_an_error(workers):
    done = run("rpc-server", "--port", workers[0].port)
    assert done.returncode == 1 and "already in use. Choose another with --port" in done.stderr
