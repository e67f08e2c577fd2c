from dev.harness import calling, vision
from tests.soak.lives import soak


def test_a_short_soak(tmp_path):
    model, projector = calling.tiny(tmp_path / "tiny.gguf"), tmp_path / "projector.gguf"
    options = {"model": model, "mmproj": vision.tiny_projector(projector)}
    turns = soak(options, turns=80, lives=2)
    assert {kind for turn in turns for kind in turn["seen"]} >= {"ToolResult", "Dropped"}
