import ast
import re

from chatwin import __version__
from dev.harness import ROOT
from dev.scripts import reference

# Each part may import only those after it.
LAYERS = [
    *["__main__", "cli", "frontends", "conversation", "generation", "events", "store", "engine"],
    *["prompt", "models", "llama", "search", "chat", "memo", "options", "files", "paths"],
    *["errors", "text", "sequences"],
]


def test_imports_point_one_way():
    source = ROOT / "src" / "chatwin"
    for path in set(source.rglob("*.py")) - {source / "__init__.py"}:
        own = path.relative_to(source).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("chatwin"):
                parts = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert set(parts) <= {*LAYERS[LAYERS.index(own) :], "__version__"}, path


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
