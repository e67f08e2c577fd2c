"""The one thread that talks to workers, and the way to outlive one that dies.

llama.cpp's RPC client keeps one connection to each worker for the whole process, with state that
no lock protects. So every call that can reach a worker runs here, in turn.

When a connection breaks, llama.cpp calls ggml's abort callback and then aborts the process. Our
callback never returns. That strands this thread and all that it has loaded, but whoever waits for
it gets an error instead, and the next `Client` starts afresh.
"""

import ctypes
import itertools
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import Any
from weakref import WeakValueDictionary

import psutil

from chatwin.errors import ChatwinError
from chatwin.llama import library, lifetime
from chatwin.llama.rpc import handshake
from chatwin.llama.rpc.connection import Connection

_AbortCallback = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_set_abort_callback = library.declare("ggml_set_abort_callback", ctypes.c_void_p, _AbortCallback)
_serials = itertools.count()
_lock = threading.Lock()
_current: Client | None = None


class Client:
    def __init__(self) -> None:
        self._serial = next(_serials)
        self._connections: WeakValueDictionary[handshake.Peer, Connection] = WeakValueDictionary()
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._loss: Future[str] = Future()
        self._last_user: object = None
        self._connecting = ""  # an address
        self._thread = threading.Thread(target=self._serve, name="chatwin-rpc", daemon=True)
        self._thread.start()

    @staticmethod
    def current() -> Client:
        global _current
        with _lock:
            # Code that was stranded while connecting holds a lock that any other would need.
            if not _current or (_current.is_lost and not _current._connecting):
                _set_abort_callback(_abort_callback)
                _current = Client()
            return _current

    @property
    def is_lost(self) -> bool:
        return self._loss.done()

    def connect(self, address: str) -> Connection:
        peer = handshake.resolve(address)
        return self._wait(self.submit(lambda: self._connect(address, peer)))

    def call[Result](self, user: object, work: Callable[[], Result]) -> Result:
        return self._wait(self.submit(work, user))

    def submit[Result](self, work: Callable[[], Result], user: object = None) -> Future[Result]:
        """`user` is the context at work, if any. This never blocks, so a finalizer may call it."""

        def job() -> Result:
            if user and user != self._last_user:
                _forget_graph(user)
            self._last_user = user
            return work()

        self._jobs.put((job, done := Future[Result]()))
        return done

    def _wait[Result](self, done: Future[Result]) -> Result:
        either: list[Future[Any]] = [done, self._loss]
        try:
            wait(either, return_when=FIRST_COMPLETED)
        except KeyboardInterrupt:  # the caller must not touch a context that is still decoding
            wait(either, return_when=FIRST_COMPLETED)
            raise
        if not done.done():
            raise ChatwinError(self._loss.result())
        return done.result()

    def _serve(self) -> None:
        while True:
            self._run(*self._jobs.get())

    def _run[Result](self, job: Callable[[], Result], done: Future[Result]) -> None:
        try:
            if not self.is_lost:
                done.set_result(job())
        except BaseException as error:
            done.set_exception(error)

    def _connect(self, address: str, peer: handshake.Peer) -> Connection:
        if not (connection := self._connections.get(peer)):
            handshake.check(address, peer)
            self._connecting = address
            # llama.cpp finds a connection by this text, and ignores what follows the port.
            endpoint = f"{peer[0]}:{peer[1]}#{self._serial}"
            try:
                connection = self._connections[peer] = Connection(address, endpoint, self.submit)
            finally:
                self._connecting = ""
        return connection

    def _lose(self) -> None:
        """Hang up on the other workers, which then free their layers and can be used again."""
        gone = {peer: connection.address for peer, connection in self._connections.items()}
        for ours in psutil.Process().net_connections("tcp4"):
            if ours.status == psutil.CONN_ESTABLISHED and ours.raddr and ours.raddr in gone:
                del gone[ours.raddr]
                with suppress(OSError), socket.socket(fileno=socket.dup(ours.fd)) as wire:
                    wire.shutdown(socket.SHUT_RDWR)
        lifetime.abandon(self._thread)
        library.forget_errors()
        which = self._connecting or " and ".join(gone.values())
        advice = "and then chatwin" if self._connecting else "or its tunnel, and go on"
        lost = f"the worker at {which}" if which else "a worker"
        self._loss.set_result(f"Lost {lost}. The chat is kept. Restart the worker {advice}.")


def _forget_graph(context: object) -> None:
    """Make the context's next decode build a new graph, and so send it.

    A worker drops its graphs when any buffer is freed, even another context's. llama.cpp would
    still ask it to run one of them again, and the worker would hang up.
    """
    library.api.llama_set_embeddings(context, True)
    library.api.llama_set_embeddings(context, False)


def _on_abort(message: bytes) -> None:
    if b"ggml-rpc.cpp" not in message:
        print(message.decode(errors="replace"), file=sys.stderr, flush=True)
        return
    with _lock:
        if _current and not _current.is_lost:
            _current._lose()
    threading.Event().wait()


_abort_callback = _AbortCallback(_on_abort)
