"""Folders, globs, PDF, docx, HTML and logs, through the function that every attachment takes."""

import os
import random
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from chatwin import Cancelled, ChatwinError, File, documents
from chatwin.documents import parser_process, selection, walk
from chatwin.errors import never
from chatwin.session import attachments
from dev.harness.samples import docx, locked_pdf, paragraph, pdf, table

NOISE = random.Random(0).randbytes(3000)


def write(tree):
    for name, content in tree.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def attach(*named, cancelled=never):
    events = []
    window = SimpleNamespace(control=SimpleNamespace(cancelled=cancelled), notify=events.append)
    found = attachments.read(window, named)
    assert len(events) <= 1
    return found, events[0].text if events else ""


def names(*named):
    return [file.name for file in attach(*named)[0]]


def text_of(content, name="f"):
    write({name: content})
    (file,), _ = attach(name)
    return file.text


@pytest.fixture
def parsers(monkeypatch):
    """The parser processes that have been started. None may outlive the test."""
    started, start = [], parser_process._start
    monkeypatch.setattr(parser_process, "_start", lambda: started.append(start()) or started[-1])
    yield started
    assert not any(psutil.pid_exists(process.pid) for process in started)


def test_a_folder_leaves_out_what_is_hidden_ignored_binary_or_elsewhere():
    write({"secret": "s", "p/b.py": "b", "p/a/c.md": "c", "p/x.o": NOISE, "p/.gitignore": "out/"})
    write({"p/out/d.txt": "d"})
    Path("p/link").symlink_to("../secret")
    Path("p/loop").symlink_to(".")
    os.mkfifo("p/pipe")
    assert attach("p") == (
        (File("p/b.py", "b"), File("p/a/c.md", "c")),
        "Left out: p/.gitignore (hidden); p/link, p/loop (linked elsewhere); "
        "p/out (in .gitignore); p/pipe (unreadable); p/x.o (not text).",
    )


def test_gitignore_is_read_as_git_reads_it():
    subprocess.run(["git", "init", "-q", "r"], check=True)
    rules = "*.log\n!\n/top.txt\nbuild/\n!build/a.txt\nsrc/**/gen\nsrc/a.txt\n"
    write({".gitignore": "*", "r/.gitignore": rules, "r/.git/info/exclude": "mine"})
    write({"r/src/.gitignore": "!keep.log\r\n/b.txt\r\n"})
    leaves = ["a.txt", "b.txt", "top.txt", "keep.log", "x.log", "mine", "gen"]
    write({f"r/{d}/{n}": "x" for d in [".", "src", "src/sub", "build"] for n in leaves})
    for folder in ["r", "r/src", "r/src/sub"]:
        listing = ["git", "-C", folder, "ls-files", "--others", "--exclude-standard"]
        kept = subprocess.check_output(listing, text=True).split()
        assert set(names(folder)) == {f"{folder}/{n}" for n in kept if ".gitignore" not in n}
    assert "r/build/a.txt" in names("r/build")


@pytest.mark.parametrize(
    ("named", "found"),
    [
        (["*.py"], ["a.py"]),
        (["**/*.py"], ["a.py", "[id]/e.py", "d/b.py", "d/e/c.py"]),
        (["d/**"], ["d/b.py", "d/x.md", "d/e/c.py"]),
        (["*/e"], ["d/e/c.py"]),
        (["d/?.[m]d", "[id]/*.py"], ["d/x.md", "[id]/e.py"]),
        (["[a].txt"], ["[a].txt"]),
        (["**/.*.py"], [".h.py"]),
        (["d/x.md", "d", "d/../d/b.py"], ["d/x.md", "d/b.py", "d/e/c.py"]),
        (["a.py", File("given", ""), "*.txt"], ["a.py", "given", "[a].txt", "a.txt"]),
    ],
)
def test_globs_and_duplicates(named, found):
    tree = ["a.py", ".h.py", "d/b.py", "d/x.md", "d/e/c.py", "[id]/e.py", "[a].txt", "a.txt"]
    write(dict.fromkeys(tree, "x"))
    assert names(*named) == found


def test_a_file_named_outright_is_attached_or_refused():
    write({"p/.env": "x", "p/a": "a", "p/x.o": NOISE})
    assert attach("p", "p/.env") == (
        (File("p/a", "a"), File("p/.env", "x")),
        "Left out: p/x.o (not text).",
    )
    with pytest.raises(ChatwinError, match=r"p/x\.o is binary"):
        attach("p", "p/x.o")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("*.rs", r"\*.rs matches no file"),
        ("p", r"p holds no file.*p/.env \(hidden\)"),
        ("absent", "No such file"),
        ("", "name is empty"),
        ("a\0", "can be named"),
    ],
)
def test_naming_nothing_is_an_error(name, cause):
    write({"p/.env": "x", "a": "x"})
    with pytest.raises(ChatwinError, match=cause):
        attach("a", name)


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [
        (selection, "MAX_FILES", "over 2 files"),
        (selection, "MAX_TEXT_BYTES", "these files is too large"),
        (walk, "MAX_ENTRIES", "over 2 entries"),
    ],
)
def test_the_limits_of_a_message(monkeypatch, module, limit, cause):
    monkeypatch.setattr(module, limit, 2)
    write({"p/a": "x", "p/b": "x"})
    assert len(names("p")) == 2
    write({"p/c": "x"})
    with pytest.raises(ChatwinError, match=cause):
        attach("p")


@pytest.mark.parametrize(
    ("head", "limit"), [(b"text\n" * 20_000, 64), (pdf("Hi"), 256)], ids=["text", "pdf"]
)
def test_a_huge_file_is_refused_unread(head, limit):
    write({"f": head})
    os.truncate("f", 2**36)
    with pytest.raises(ChatwinError, match=f"the limit is {limit} MB"):
        attach("f")


def test_a_form_feed_ends_each_page_and_nothing_else():
    write({"misnamed.txt": pdf("One\nand a half", "", "Three")})
    (file,), notice = attach("misnamed.txt")
    assert file.text == "One\nand a half\f\fThree\f" and "no text on 1 of its 3 pages" in notice
    assert text_of("a\n\f\nb") == "a\n \nb"


def test_a_docx_keeps_its_headings_and_tables():
    blocks = [paragraph("Plan", "Heading1"), paragraph("2 * a_b &lt;i&gt;"), table("AB", "12")]
    assert text_of(docx(*blocks)) == "# Plan\n\n2 * a_b <i>\n\n| A | B |\n| --- | --- |\n| 1 | 2 |"


def test_a_web_page_is_read_as_text_unless_its_source_is_asked_for():
    page = "<!DOCTYPE html><title>T</title><style>p{}</style><h2>Café</h2><script>f()</script>"
    page += "<ul><li><a href=/x>a</a> &amp; b<li>c</ul><!-- no -->"
    old = "<meta charset=koi8-r><p>Привет".encode("koi8-r")
    write({"a.html": page, "saved": page, "old.htm": old})
    found, notice = attach("a.html", "saved", "old.htm")
    assert [file.text for file in found] == ["T\n\n## Café\n\n- a & b\n- c"] * 2 + ["Привет"]
    assert "view-source:a.html" in notice
    assert attach("view-source:*.html") == ((File("a.html", page),), "")
    assert documents.read_bytes(page.encode(), "Input").text == text_of(page, "a.vue") == page
    for source in ["{% extends 'a' %}<p>Hi</p>", "<div id=app></div><script>f()</script>"]:
        assert text_of(source, "b.html") == source


def test_piped_documents_are_recognised():
    assert documents.read_bytes(pdf("Hi"), "Input").text == "Hi\f"
    with pytest.raises(ChatwinError, match="Input is damaged"):
        documents.read_bytes(b"\x89PNG\r\n", "Input")


UNREADABLE = [
    ("f.pdf", lambda: pdf(""), "no text.*OCR"),
    ("f.pdf", locked_pdf, "password"),
    ("f.pdf", lambda: pdf("Hi")[:60], "damaged"),
    ("f.pdf", lambda: NOISE, "damaged"),
    ("f.docx", lambda: docx(paragraph("Hi"))[:-30], "damaged"),
    ("f.docx", lambda: b"\xd0\xcf\x11\xe0\xa1\xb1", "password"),
    ("f.docx", lambda: docx(" " * 2**26), "unpacks to over 64 MB"),
]


@pytest.mark.parametrize(("name", "make", "cause"), UNREADABLE)
def test_an_unreadable_document_is_refused_with_its_cause(name, make, cause):
    with pytest.raises(ChatwinError, match=f"{name} .*{cause}"):
        text_of(make(), name)


def test_one_process_reads_a_folder_and_a_damaged_file_is_named(parsers):
    write({"p/a.pdf": pdf("A"), "p/b.pdf": b"%PDF-1.4", "p/c.pdf": pdf("C")})
    found, notice = attach("p")
    assert [file.text for file in found] == ["A\f", "C\f"] and "p/b.pdf is damaged" in notice
    assert len(parsers) == 1


def test_a_crash_costs_one_file(parsers, monkeypatch):
    def start_and_crash(start=parser_process._start):
        process = start()
        if len(parsers) == 1:
            process.kill()
        return process

    monkeypatch.setattr(parser_process, "_start", start_and_crash)
    write({"p/a.pdf": pdf("A"), "p/b.pdf": pdf("B")})
    found, notice = attach("p")
    assert found == (File("p/b.pdf", "B\f"),) and "p/a.pdf is damaged or too complex" in notice


def test_a_slow_parser_is_timed_out(parsers, monkeypatch):
    monkeypatch.setattr(parser_process, "PARSER_SECONDS", 0.01)
    with pytest.raises(ChatwinError, match=r"takes over 0\.01 s"):
        text_of(docx(paragraph("Hi") * 10_000))


def test_a_hung_parser_is_cancelled(parsers, monkeypatch):
    def start_and_hang(start=parser_process._start):
        (process := start()).send_signal(signal.SIGSTOP)
        return process

    monkeypatch.setattr(parser_process, "_start", start_and_hang)
    write({"p/a.pdf": pdf("A") + b" " * 2**20})  # more than a pipe holds
    with pytest.raises(Cancelled):
        attach("p", cancelled=lambda: bool(parsers))


LINE = "12:00 ERROR café → disk is full\n"


@pytest.mark.parametrize(
    ("noise", "read"),
    [
        (b"\xff", "\ufffd"),
        (b"\0", "\ufffd"),
        (b"\0" * 100_000, "\ufffd"),
        (b"\x1b[1;31mred\x1b[0m\x1b[K", "red"),
    ],
    ids=["invalid", "NUL", "hole", "colour"],
)
@pytest.mark.parametrize("before", ["", LINE * 3], ids=["first", "later"])
def test_logs_are_read_as_they_are(before, noise, read):
    data = before.encode() + noise + LINE.encode() * 3
    assert text_of(data) + "\n" == documents.read_bytes(data, "a").text == before + read + LINE * 3


def test_other_encodings_are_not_taken_for_binary_or_damage():
    for encoding in ["utf-16", "utf-16-be", "utf-32", "cp1252"]:
        assert text_of("Café – locker 4172".encode(encoding)) == "Café – locker 4172"
    with pytest.raises(ChatwinError, match="another encoding"):
        text_of("Привет, как дела? Это обычный русский текст.".encode("cp1251"))


@pytest.mark.skipif("CHATWIN_DATA" not in os.environ, reason="CHATWIN_DATA names real samples")
def test_real_pdfs():
    found, notice = attach(Path(os.environ["CHATWIN_DATA"], "pdf"))
    texts = {Path(file.name).stem: file.text for file in found}
    assert texts["GeoTopo-komprimiert"].count("\f") == 117
    assert "First Name: Alice" in texts["libreoffice-form"] and "locked with a password" in notice
