"""SmolVLM's real weights. Its encoder takes seconds for each tile, so there are few pictures."""

import pytest

from chatwin.llama.projector import Projector
from dev.harness import vision
from tests.talk import Talk


def test_it_tells_pictures_apart_before_and_after_slides_and_a_resume(tmp_path, monkeypatch):
    def colour(talk, *files):
        return talk.send("What colour is the shape in the picture?", files=files).text.lower()

    for name, shape in [("red", "ellipse"), ("blue", "rectangle")]:
        (tmp_path / f"{shape}.png").write_bytes(vision.picture(name, shape))
    options = {"ctx": 384, "temp": 0, "threads": None, "save": True, "slide_by": 1}
    talk = Talk(str(vision.smolvlm()), **options)
    assert "red" in colour(talk, "ellipse.png")
    talk.add("Say a few words. " * 8, "Here they are.")
    assert "blue" in colour(talk, "rectangle.png")
    talk.undo()
    talk.send("Is this a picture?", files=["rectangle.png"], max_tokens=3)

    monkeypatch.setattr(Projector, "encode", lambda *_: pytest.fail("encoded again"))
    while talk.chat.start < 2:
        talk.add("Say a word.", "Word.")
        talk.prefill()
    assert talk.held.count("[image]") == 2  # one tile, and the overview
    assert "blue" in colour(talk)
    talk.undo()
    talk.close()
    assert "blue" in colour(Talk(str(vision.smolvlm()), resume=True, **options))
