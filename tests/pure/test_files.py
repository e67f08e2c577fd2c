"""Files and names as people save, drag and paste them."""

import gzip
import io
import os
import shlex
import stat
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatwin import files, paths
from chatwin.config import read_config
from chatwin.errors import Cancelled, ChatwinError

WESTERN = [
    "Café – locker 4172",
    "café",
    "£5",
    "Größe: 5 µm",
    "¿Qué año?",
    "“Hi” — it’s €5…",
    "naïve señor à Århus",
    "Ação não é fácil",
    "Smørrebrød på Ærø",
    "Où est l’hôtel ? À côté de l’église, près du café « Noël ».\n" * 40,
]


@pytest.mark.parametrize("text", WESTERN, ids=lambda text: ascii(text[:9]))
@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1252", "Windows-1252"), ("utf-16", "UTF-16"), ("utf-32", "UTF-32")]
)
def test_other_encodings_are_read_and_named(text, encoding, name):
    decoded = files.decode(text.replace("\n", "\r\n").encode(encoding), "a.txt")
    assert decoded == files.Decoded(text, f"a.txt is not UTF-8, and was read as {name}.")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_needs_no_byte_order_mark(encoding):
    assert files.decode("Café – locker 4172".encode(encoding), "a").text == "Café – locker 4172"


def test_utf8_has_no_notice_and_can_be_required():
    assert files.decode("\ufeffé\r\n".encode(), "a") == files.Decoded("é\n")
    with pytest.raises(ChatwinError, match="Save it as UTF-8"):
        files.decode("café".encode("cp1252"), "a", utf8_only=True)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_is_split_into_lines_by_character(encoding):
    stream = io.BufferedReader(io.BytesIO("\ufeff上海\r\n\r\n/exit".encode(encoding)))
    lines = [files.decode(line, "a").text for line in files.read_lines(stream)]
    assert lines == ["上海\n", "\n", "/exit"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_the_config_and_a_system_file_are_read_alike(home, encoding):
    home.mkdir()
    (home / "config.toml").write_text('system-file = "rôle.txt"', encoding)
    (home / "rôle.txt").write_text("Sé breve.", encoding)
    assert read_config() == {"system": "Sé breve."}


def zipped(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(name, "text")
    return data.getvalue()


REFUSED = [
    (b"%PDF-1.4\n1 0 obj\n<< >>\nendobj\n", "is a PDF"),
    (b"%PDF-1.7\n" + b"a" * files.MAX_TEXT_BYTES, "is a PDF"),
    (zipped("word/document.xml"), "is a Word document"),
    (zipped("notes.txt"), "is a zip archive"),
    (gzip.compress(b"text"), "is a gzip archive"),
    (b"\x89PNG\r\n\x1a\n\0\0", "is an image"),
    (b"\xff\xd8\xff\xe0\0\x10JFIF", "is an image"),
    (b"\x7fELF\0\0", "binary"),
    (b"a.txt\0b.txt\0", "binary"),
    ("Привет, как дела? Это обычный русский текст.".encode("cp1251"), "another encoding"),
    ("这是一个中文句子，用来测试编码。".encode("gbk"), "another encoding"),
    ("héllo wörld é".encode()[:-1], "another encoding"),
    (b"a" * (files.MAX_TEXT_BYTES + 1), "too large"),
]


@pytest.mark.parametrize(("data", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_what_is_not_text_is_refused_with_its_cause(data, cause):
    Path("f").write_bytes(data)
    with pytest.raises(ChatwinError, match=cause):
        files.read(Path("f"))


@pytest.mark.parametrize(
    ("name", "cause"), [(".", "is a folder"), ("absent", "No such file"), ("a\0", "can be named")]
)
def test_what_is_not_a_file_is_refused_with_its_cause(name, cause):
    with pytest.raises(ChatwinError, match=cause):
        files.read(Path(name))


@pytest.mark.parametrize("has_writer", [False, True])
def test_waiting_on_a_fifo_can_be_cancelled(has_writer, request):
    os.mkfifo("fifo")
    if has_writer:
        writer = os.open("fifo", os.O_RDWR)
        request.addfinalizer(lambda: os.close(writer))
    with pytest.raises(Cancelled):
        files.read(Path("fifo"), cancelled=iter([False, False, True]).__next__)


def test_process_substitution_is_read_to_its_end():
    with os.popen("echo one; sleep 0.2; echo two") as pipe:
        assert files.read_text(Path(f"/dev/fd/{pipe.fileno()}")) == "one\ntwo\n"


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("", []),
        ("a.md", ["a.md"]),
        ("~/x.md", ["/people/me/x.md"]),
        ('~/"x y.md"', ["/people/me/x y.md"]),
        (r"'Bob'\''s notes.txt' ", ["Bob's notes.txt"]),
        (r"Bob\'s\ notes.txt ", ["Bob's notes.txt"]),
        ('"Bob\'s notes.txt"', ["Bob's notes.txt"]),
        ("Bob's notes.txt", ["Bob's notes.txt"]),
        ("Al's and Jo's.md", ["Al's and Jo's.md"]),
        ("a.md copy", ["a.md copy"]),
        ("file:///x/caf%C3%A9%20%231.md\n", ["/x/café #1.md"]),
        ("file://localhost/x.md", ["/x.md"]),
        ("file:///x/why?#1.md", ["/x/why?#1.md"]),
        ("file:////[share/x.md", ["//[share/x.md"]),
        (r"C:\Users\me\.notes\(1).md", [r"C:\Users\me\.notes\(1).md"]),
        (r'"\\host\My Files\a.md"', [r"\\host\My Files\a.md"]),
        (r"a.md 'x y.md' Bob\'s\ notes.txt", ["a.md", "x y.md", "Bob's notes.txt"]),
        ("a.md\nabsent.md", ["a.md", "absent.md"]),
        ("*.py docs/*.md", ["*.py", "docs/*.md"]),
        ("my docs/*.md", ["my docs/*.md"]),
        ("view-source:'x y.html' b.css", ["view-source:x y.html", "b.css"]),
    ],
)
def test_typed_dragged_and_pasted_paths(monkeypatch, typed, names):
    monkeypatch.setenv("HOME", "/people/me")
    for name in ("a.md", "a.md copy", "Bob's notes.txt"):
        Path(name).touch()
    assert paths.from_typed(typed) == list(map(Path, names))


@given(st.text("a é'\"\\$(#%", min_size=1))
def test_any_name_survives_being_quoted_escaped_or_made_a_url(name):
    path = Path("/x", name)
    escaped = "".join(c if c.isalnum() else f"\\{c}" for c in name)
    for typed in (shlex.quote(str(path)), f"/x/{escaped}", path.as_uri()):
        assert paths.from_typed(f"{typed} ") == [path]


def mode(name):
    return stat.S_IMODE(Path(name).stat().st_mode)


def test_a_users_file_keeps_its_mode_and_its_symlink():
    Path("ordinary").touch()
    files.write_text(Path("new"), "one")
    assert mode("new") == mode("ordinary")

    Path("new").chmod(0o640)
    Path("link").symlink_to("new")
    files.write_text(Path("link"), "two")
    assert Path("link").is_symlink() and (Path("new").read_text(), mode("new")) == ("two", 0o640)
    with pytest.raises(ChatwinError, match="Cannot write absent/new: No such"):
        files.write_text(Path("absent/new"), "three")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    Path("keep.md").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ChatwinError, match="No space"):
        files.write_text(Path("keep.md"), "new")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"keep.md": "old"}
