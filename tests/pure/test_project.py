import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

from chatwin import __version__
from dev.harness import ROOT
from dev.scripts import reference

SOURCE = ROOT / "src" / "chatwin"
UTILITIES = [
    *["documents", "config", "options", "kinds", "memo"],
    *["files", "paths", "waiting", "errors", "advice", "text", "sequences"],
]
# Each part may import only those after it.
LAYERS = [
    *["__main__", "cli", "frontends", "__init__", "session", "generation", "window", "store"],
    *["engine", "prompt", "tools", "search", "models", "llama", "events", "chat", *UTILITIES],
]


def imported_parts(source, package="chatwin"):
    """The parts of chatwin that `source` imports, in any way and anywhere in it."""
    names = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.ImportFrom():
                module = resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{module}.{alias.name}" for alias in node.names]
            case ast.Constant(str(text)) if re.fullmatch(r"chatwin(\.\w+)+", text):
                names.append(text)  # for import_module, or python -m
            case ast.Attribute(ast.Name("chatwin"), name):
                names.append(f"chatwin.{name}")
    parts = {(*name.split("."), "")[1] for name in names if name.partition(".")[0] == "chatwin"}
    return {part if part in LAYERS else "__init__" for part in parts}


def modules(folder=SOURCE):
    for path in folder.rglob("*.py"):
        package = ".".join(path.parent.relative_to(SOURCE.parent).parts)
        yield path.relative_to(SOURCE), imported_parts(path.read_text(), package)


@pytest.mark.parametrize(
    "source",
    [
        "import chatwin.store.chats",
        "from chatwin import store",
        "def f():\n from chatwin.store.chats import Chats",
        "from ..store import chats",
        "import_module('chatwin.store')",
        "chatwin.store.chats",
    ],
)
def test_every_kind_of_import_is_seen(source):
    assert imported_parts(source, "chatwin.frontends") == {"store"}


def test_imports_point_one_way():
    for path, imported in modules():
        assert imported <= {*LAYERS[LAYERS.index(path.with_suffix("").parts[0]) :]}, path


def test_front_ends_see_only_the_public_api():
    for path, imported in modules(SOURCE / "frontends"):
        assert imported <= {"frontends", "__init__", "events", *UTILITIES}, path
        assert not re.search(r"\bsession\._", (SOURCE / path).read_text()), path


def test_only_the_window_manager_changes_the_cache():
    changes = r"cache\.(sync|evict|append|rewind|drop_shifted|adopt|export|restart_tally)\("
    writers = [path for path, _ in modules() if re.search(changes, (SOURCE / path).read_text())]
    writers = [path for path in writers if path.parts[0] != "engine"]
    assert writers == [Path("window/manager.py")]


def test_nothing_that_windows_lacks_is_imported_unguarded():
    posix_only = {"fcntl", "grp", "pty", "pwd", "readline", "resource", "termios", "tty"}
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = {getattr(node, "module", None), *(alias.name for alias in node.names)}
                assert not modules & posix_only, path


def test_the_docs_link_to_pages_and_headings_that_exist():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            headings = re.findall("(?m)^#+ (.*)", (page.parent / (name or page.name)).read_text())
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in ["", *anchors], (page, name, anchor)


def test_the_changelog_starts_with_this_version():
    assert re.search("## (.*)", (ROOT / "CHANGELOG.md").read_text())[1] == __version__


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run `make docs`"
