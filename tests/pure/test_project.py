import ast

from harness import ROOT
from scripts import reference

# Each part may import only those after it.
LAYERS = [
    *["__main__", "cli", "frontends", "conversation", "tuning", "store", "cache", "prompt"],
    *["models", "llama", "chat", "options", "files", "paths", "errors", "text", "sequences"],
]


def test_imports_point_one_way():
    source = ROOT / "src" / "chatwin"
    for path in set(source.rglob("*.py")) - {source / "__init__.py"}:
        own = path.relative_to(source).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("chatwin"):
                parts = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert set(parts) <= {*LAYERS[LAYERS.index(own) :], "__version__"}, path


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run `make docs`"
