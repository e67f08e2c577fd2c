import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatwin.prompt.dialects import COMMON, THINK, Dialect
from chatwin.prompt.reasoning import Part, Splitter

ANALYSIS = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
HARMONY = ANALYSIS + "<|channel|>final<|message|>Hi"
WRAPPED = Dialect("<t>", "</t>", "<b>", "<h>", "</h>")
TAGS = {part for dialect in (*COMMON, WRAPPED) for part in (*dialect, *dialect.tags)}


def split(pieces, prompt="", dialect=THINK):
    splitter = Splitter(dialect, prompt)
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
        ("", ANALYSIS + "<|channel|>final <|constrain|>json<|message|>{}", ("Hm.", "{}")),
        ("", "<|channel|>commentary to=assistant" + HARMONY, ("Hm.", "Hi")),
        ("", ANALYSIS + "<|channel|>commentary<|channel|>final<|message|>Hi", ("Hm.", "Hi")),
        ("", "<|channel|>" + "no header " * 20, ("", "<|channel|>" + "no header " * 20)),
        ("<think>\n</think>", "\n\nYes.", ("", "Yes.")),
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
    st.lists(st.sampled_from([*sorted(TAGS), "<", "</", "think>", " ", "\n", "a"])),
    st.sampled_from([THINK, WRAPPED]),
    st.booleans(),
)
def test_any_split_gives_the_same_as_the_whole(pieces, dialect, opened):
    text, start = "".join(pieces), (dialect.opener * opened, dialect)
    assert split(pieces, *start) == split(text, *start) == split([text], *start)


def test_a_footer_is_markup_only_at_the_very_end():
    assert split("<t>Hm.</t><b><h>a</h>b</h>\n", dialect=WRAPPED) == ("Hm.", "a</h>b")
