"""Greets a worker before llama.cpp does, since llama.cpp aborts or hangs on a bad answer."""

import socket
import struct

from chatwin.errors import ChatwinError

Peer = tuple[str, int]  # an IPv4 address and a port

PATIENCE = 3.0  # seconds
_MAJOR, _MINOR = 10, 0  # the protocol's version, from ggml-rpc.h
_HELLO = struct.pack("<BQ24x", 14, 24)  # the command, its length, and no wish for RDMA
_ANSWER = struct.Struct("<QBB26x")  # its length, and the version
_LENGTH = _ANSWER.size - 8


def resolve(address: str) -> Peer:
    host, _, port = address.partition(":")
    try:
        return socket.gethostbyname(host), int(port)  # llama.cpp has no IPv6
    except (OSError, UnicodeError) as error:
        raise ChatwinError(f"Cannot find the host of the worker {address}.") from error


def check(address: str, peer: Peer) -> None:
    try:
        with socket.create_connection(peer, PATIENCE) as wire, wire.makefile("rb") as stream:
            wire.sendall(_HELLO)
            answer = stream.read(_ANSWER.size)
    except TimeoutError as error:
        raise ChatwinError(
            f"{address} did not answer in {PATIENCE:g} seconds. It is not a worker, or it is "
            "serving another program: a worker serves one at a time."
        ) from error
    except OSError as error:
        raise _absent(address, error.strerror) from error
    if not answer:
        raise _absent(address, "the connection was closed")
    length, major, minor = _ANSWER.unpack(answer.ljust(_ANSWER.size))
    if length != _LENGTH:
        raise ChatwinError(f"{address} is not a worker. `chatwin rpc-server` starts one.")
    if major != _MAJOR or minor > _MINOR:
        raise ChatwinError(
            f"The worker at {address} speaks version {major}.{minor} of llama.cpp's protocol, "
            f"not {_MAJOR}.{_MINOR}. Install the same chatwin on both machines."
        )


def _absent(address: str, reason: str | None) -> ChatwinError:
    return ChatwinError(
        f"There is no worker at {address}: {(reason or 'no answer').lower()}. "
        "Start `chatwin rpc-server` there, and check any SSH tunnel to it."
    )
