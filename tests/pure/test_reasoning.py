import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatwin.prompt.reasoning import TAGS, Part, Splitter, opened_by

HARMONY = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Hi"


def split(pieces, prompt=""):
    splitter = Splitter(opened_by(prompt))
    found = [part for piece in pieces for part in splitter.feed(piece)] + splitter.finish()
    return tuple("".join(t for p, t in found if p is part) for part in (Part.THINKING, Part.ANSWER))


@pytest.mark.parametrize(
    ("prompt", "text", "expected"),
    [
        ("", "<think>\nA < b.\n</think>\n\nYes.", ("A < b.", "Yes.")),
        ("assistant\n<think>\n", "Well.</think>Yes.", ("Well.", "Yes.")),
        ("<think>\n\n</think>\n\n", "Yes.", ("", "Yes.")),
        ("", HARMONY, ("Hm.", "Hi")),
        ("", "<|channel|>final<|message|>Hi", ("", "Hi")),
        ("", "Use <think> and </think>.", ("", "Use <think> and </think>.")),
        ("", "<thin ice>", ("", "<thin ice>")),
        ("", "    indented", ("", "    indented")),
        ("", "<think>cut short </th", ("cut short </th", "")),
    ],
)
def test_reasoning_is_told_from_the_answer_at_every_boundary(prompt, text, expected):
    for cut in range(len(text) + 1):
        assert split([text[:cut], text[cut:]], prompt) == expected


@given(
    st.lists(st.sampled_from([*sorted(TAGS), "<", "</", "think>", " ", "\n", "a"])), st.booleans()
)
def test_any_split_gives_the_same_as_the_whole(pieces, opened):
    text, prompt = "".join(pieces), "<think>" * opened
    assert split(pieces, prompt) == split(text, prompt) == split([text], prompt)
