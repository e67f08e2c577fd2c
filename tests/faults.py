"""Failures to inject, and a look at what is really on disk."""

import itertools
import os
import sqlite3
from contextlib import contextmanager
from unittest import mock

from chatwin import paths
from chatwin.llama import context
from chatwin.store import chats


def on_disk(secret):
    """The files that hold `secret`. The search index may store it without its first letters."""
    files = [path for path in paths.data().rglob("*") if path.is_file()]
    return [path.name for path in files if os.fsencode(secret)[2:] in path.read_bytes()]


@contextmanager
def failing_decode(chance, within=4):
    """One of the next decodes returns llama.cpp's code for a failed computation."""
    calls, decode = itertools.count(chance.randrange(within), -1), context.api.llama_decode

    def flaky(*arguments):
        return decode(*arguments) if next(calls) else -3

    with mock.patch.object(context.api, "llama_decode", flaky):
        yield


def failing_disk(_chance=None):
    """Every save fails half-way through its transaction."""
    full = sqlite3.OperationalError("database or disk is full")
    return mock.patch.object(chats.rows, "exchange_fields", side_effect=full)
