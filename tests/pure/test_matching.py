from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from chatwin.engine.matching import align, evicted_span


def spell(token):
    return token


@st.composite
def splits(draw, text):
    cuts = draw(st.sets(st.integers(0, len(text)))) | {0, len(text)}
    return [text[start:stop] for start, stop in pairwise(sorted(cuts))]


texts = st.text("ab", max_size=12).map(str.encode)


@given(st.data(), texts, texts, texts)
def test_align_finds_the_longest_prefixes_that_spell_alike(data, shared, ours, theirs):
    held, target = data.draw(splits(shared + ours)), data.draw(splits(shared + theirs))
    assert align(held, target, spell) == max(
        (i, j)
        for i in range(len(held) + 1)
        for j in range(len(target) + 1)
        if b"".join(held[:i]) == b"".join(target[:j])
    )


@given(st.data(), texts, texts.filter(bool), texts)
def test_cutting_the_evicted_span_leaves_the_new_text(data, role, gone, kept):
    head = data.draw(splits(role))
    held = head + data.draw(splits(gone)) + data.draw(splits(kept))
    span = evicted_span(held, [role + gone + kept], [role + kept], spell)
    assert b"".join(held[: span.start] + held[span.stop :]) == role + kept
    assert span.start >= len(head)


def test_a_rewritten_history_is_not_cut():
    before = [b"role ", b"one ", b"two"]
    assert evicted_span(before, before, [b"role ", b"TWO"], spell) is None
