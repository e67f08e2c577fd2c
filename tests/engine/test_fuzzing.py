"""Whatever arrives at one of our own parsers is taken or refused, and never crashes it."""

import io
import json
from contextlib import suppress

import pytest
import xxhash
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chatwin import files, paths
from chatwin.errors import ChatwinError
from chatwin.frontends import commands
from chatwin.models import catalog
from chatwin.options import SPECS
from chatwin.store import snapshots
from tests.talk import Talk

sharing_a_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])

NAMES = [name for command in commands.COMMANDS for name in command.names]
SETTINGS = [*SPECS, "system-file"]
# With no slash in it, a value reaches neither the network nor another folder.
odd = (
    st.sampled_from(
        [
            "",
            "0",
            "-1",
            "1",
            "64",
            "99",
            "300",
            "1e999",
            "nan",
            "5%",
            "auto",
            "off",
            "reset",
            "²",
            '""',
        ]
    )
    | st.text(st.characters(codec="utf-8", exclude_characters="/~\\"), max_size=12)
    | st.just("9" * 5000)
)
lines = st.one_of(
    st.builds("{} {}".format, st.sampled_from(NAMES), odd),
    st.builds("/set {} {}".format, st.sampled_from(SETTINGS), odd),
    st.sampled_from([*NAMES, "Hello there.", "word " * 12]),
)


@settings(sharing_a_folder, max_examples=30)
@given(st.lists(lines, min_size=25, max_size=25))
def test_a_command_works_or_changes_nothing(tiny, typed):
    catalog.remember(str(tiny))  # what `auto` stands for
    talk = Talk(tiny, max_tokens=3, save=True)
    for line in typed:
        before = talk.chat
        try:
            talk.do(line)
        except ChatwinError:
            assert talk.chat == before
        else:
            talk.check()
        if talk.chat.options.max_tokens > 3:
            talk.do("/set max-tokens 3")


json_values = st.recursive(st.none() | st.integers(0, 2) | st.text(max_size=3), st.lists)


@sharing_a_folder
@given(json_values.map(lambda value: json.dumps(value).encode()) | st.binary(), st.booleans())
def test_a_snapshot_with_a_strange_header_is_a_miss(header, is_checksummed):
    path = paths.cache() / "snapshots" / "strange"
    path.parent.mkdir(parents=True, exist_ok=True)
    body = header + b"\nstate"
    path.write_bytes(xxhash.xxh3_128_digest(body) + body if is_checksummed else header)
    assert snapshots.load("strange", "the maker") is None


class Trickle(io.RawIOBase):
    """A pipe whose writer paused at each of the chunks' ends."""

    def __init__(self, chunks):
        self._chunks = iter(chunks)

    def readable(self):
        return True

    def readinto(self, buffer):
        chunk = next(self._chunks, b"")
        buffer[: len(chunk)] = chunk
        return len(chunk)


@given(st.text("aé茶\r\n{}", max_size=40), st.integers(1, 5))
def test_lines_are_the_same_however_they_arrive(text, size):
    data = text.encode()
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert list(files.read_lines(io.BufferedReader(Trickle(chunks)))) == list(io.BytesIO(data))


@pytest.mark.parametrize("value", ["auto", '""', "0", "on"])
def test_every_setting_takes_or_refuses_the_usual_values(tiny, value):
    catalog.remember(str(tiny))
    talk = Talk(tiny, max_tokens=1)
    for name in SETTINGS:
        with suppress(ChatwinError):
            talk.do(f"/set {name} {value}")
    assert talk.send("Hello.").text
