"""Reasoning on SmolLM3's real weights, with slides, Ctrl-C and /continue at each point."""

import pytest

from chatwin import NoAnswer, Session, events
from tests.talk import of

QUESTION = "What is 2+2? Think very briefly."


def test_a_thought_that_slides_still_ends_in_an_answer(smollm3):
    with Session(model=smollm3, ctx=384, seed=2, max_tokens=900) as session:
        found = list(session.stream("Is 91 prime? Briefly."))
        reply = session.exchange().reply
    first_text = found.index(of(events.Text, found)[0])
    assert of(events.Dropped, found[:first_text]) and reply.reasoning
    assert "13" in reply.text and "think>" not in reply.text + reply.reasoning


def test_a_reply_can_be_stopped_and_continued_at_every_token(smollm3):
    options = {"ctx": 1024, "temp": 0, "speculate": False}
    with Session(model=smollm3, max_tokens=40, **options) as session:
        with pytest.raises(NoAnswer, match="max_tokens="):
            session.send("What is 17*23?")
        session.undo()
        session.configure(max_tokens=400)
        stream, shown = session.stream(QUESTION), []
        for stops in range(400):
            # One event at a time around the tags, and strides in the middle of the thought.
            answer = of(events.Text, shown)
            stride = 1 if stops < 4 or 0 < len(answer) < 4 else 20
            pieces = (e for e in stream if isinstance(e, events.Text | events.Thinking))
            shown += [piece for _, piece in zip(range(stride), pieces, strict=False)]
            stream.close()
            if session.exchange().stop == "end":
                break
            stream = session.continue_reply()
        reply = session.exchange().reply
    assert "4" in reply.text and "think>" not in reply.text + reply.reasoning
    assert "".join(piece.text for piece in of(events.Text, shown)) == reply.text
    assert "".join(piece.text for piece in of(events.Thinking, shown)) == reply.reasoning
