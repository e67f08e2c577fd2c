import io
import re

import pyte
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatwin.frontends.drawing import pen
from chatwin.frontends.drawing.reply import DrawnReply
from chatwin.frontends.drawing.screen import Screen
from chatwin.frontends.events import Entry

SAMPLE = """# Plan

Some **bold words** and `a  b`, then a [link](http://example.org/a_b) and more words to wrap.

1. First item, which is long enough to need a second row at this width.
   - nested *one*
> quoted

| Name | Qty |
|---|--:|
| 茶 | 12 |

```python
def f(x):
    return x
```
中文没有空格所以需要在任何地方换行才能放得下这一整句话。 🙂 done"""


def raw(pieces, thinking="", earlier="", **options):
    stream = io.StringIO()
    reply = DrawnReply(stream, **options)
    for character in thinking:
        reply.think(character)
    if earlier:
        reply.resume(earlier)
    for piece in pieces:
        reply.write(piece)
    reply.finish()
    return stream.getvalue()


@pytest.fixture(autouse=True, scope="module")
def forty_columns():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pen, "terminal_width", lambda stream: 40)
        yield


def shown(pieces, **options):
    screen = pyte.Screen(40, 100)
    pyte.Stream(screen).feed(raw(pieces, **options).replace("\n", "\r\n"))
    return "\n".join(map(str.rstrip, screen.display)).rstrip()


def test_a_reply_taken_up_anywhere_ends_as_the_whole_one_does():
    whole = shown(SAMPLE)
    for cut in range(1, len(SAMPLE)):
        assert (rest := shown([SAMPLE[cut:]], earlier=SAMPLE[:cut])) and whole.endswith(rest)
    assert shown(["*a* b\n```\n*Done*"], earlier="Here:\n```\nx\n# ") == "# *a* b\n───\nDone"


def test_a_reply_with_everything():
    assert shown(SAMPLE).splitlines() == [
        "Plan",
        "",
        "Some bold words and a  b, then a link",
        "(http://example.org/a_b) and more words",
        "to wrap.",
        "",
        "1. First item, which is long enough to",
        "   need a second row at this width.",
        "   • nested one",
        "│ quoted",
        "",
        "Name   Qty",
        "──────────",
        "茶      12",
        "",
        "─── python",
        "def f(x):",
        "    return x",
        "───",
        "中文没有空格所以需要在任何地方换行才能放",
        "得下这一整句话。 🙂 done",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "List<T> and </kbd> and <think>",
        "2*3*4 and x**2 + y**2",
        "Roses are red,\nviolets are blue.",
        "[/INST] a[i] :smile: [bold]x[/bold]",
        "__init__ and snake_case_name",
        r"C:\dir\*.txt &amp; &#x202e; \(x\)",
        "f(*args, **kwargs) in src/*/a/*/b",
        "#hashtag 3.14 -5",
        "| not | a table |",
        "a[i](x) and $a^{*} b^{*}$",
        "f(*args, **kwargs) x = a*-b*c",
        "*.txt, foo.* bar.*",
        "(*p) or (char*) and *p = a* b",
        "x=`date` and `one' or `two'",
        "**a**/**b** and **c**d or e**",
        "y = a\n+ b",
        "$$\na\n- b *c* d\n|x|\n$$",
        "\\[ a\n- b \\]",
        "| a | b |\n|---|---|\n| P(a|b) | 1 |",
    ],
)
def test_no_text_goes_missing(text):
    assert shown(text) == text


def test_code_is_written_whole_and_unpadded():
    code = 'def f():\n\treturn "' + "long " * 30 + '"'
    indented = "".join(f"   {line}\n" for line in f"```python\n{code}\n```".splitlines())
    assert f"\n{code}\n" in re.sub(r"\x1b\[[\d;]*m", "", raw([f"1. Try:\n{indented}"]))


def test_a_string_keeps_its_colour_over_several_lines():
    output = raw(['```python\nx = """a\nif b\n"""\nif c: pass\n```'])
    assert "\x1b[32mif b" in output
    assert "\x1b[35mif" in output


def test_a_table_too_wide_to_lay_out_keeps_every_cell():
    cells = [f"c{n}" for n in range(12)]
    text = shown([f"|{'|'.join(cells)}|\n{'|-' * 12}|"])
    assert all(cell in text.replace("\n", "") for cell in cells)


def test_control_codes_do_not_reach_the_terminal():
    assert raw(["a\x1b]0;b\x07c\x9b\u202ed\n"]) == "a]0;bcd\n"


def test_no_color_keeps_emphasis_and_drops_colour(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    assert set(re.findall(r"\x1b\[([\d;]*)m", raw([SAMPLE]))) <= {"0", "1", "2", "3", "4", "1;4"}


def test_reasoning_is_labelled_and_barred_or_folded():
    label, *rows, gap, answer = shown(["Yes"], thinking="a thought " * 20 + "\n\nmore").split("\n")
    assert (label, gap, answer) == ("Thinking…", "", "Yes") and len(rows) > 4
    assert all(row.startswith("┃") for row in rows)
    assert (
        shown(["Yes"], thinking="a thought", fold_reasoning=True) == "Thought for 2 words.\n\nYes"
    )


def test_output_is_only_ever_erased_within_the_current_row():
    assert set(re.findall(r"\x1b\[[\d;]*(\w)", raw(SAMPLE))) == {"m", "D", "K"}


ATOMS = ["*", "**", "`", "```", "\n", " ", "    ", "|", "-", "1. ", "#", "> ", "[", "](", ")", "中"]


@given(st.lists(st.sampled_from([*ATOMS, "word", "w" * 45]), max_size=40))
def test_any_split_draws_the_same_and_loses_no_word(pieces):
    text = "".join(pieces)
    assert shown(pieces) == shown(text) == shown([text])
    assert shown(pieces).count("w") == text.count("w")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**Note:** use *one* (*or two*).", "Note: use one (or two)."),
        ("***All*** **a *b* c** ~~no~~", "All a b c no"),
        ("**E = mc^2**, **`f(*x)`**: `a*b*`", "E = mc^2, f(*x): a*b*"),
        ("2*3 is **six**, f(*a) is *one*", "2*3 is six, f(*a) is one"),
        ("**[a](https://b.c)** [*d*](http://e.f)", "a (https://b.c) d (http://e.f)"),
        ('A "**fine**" **well**-known one', 'A "fine" well-known one'),
        ("这是**重点**内容", "这是重点内容"),
        ("$$x$$\n- *a*\n$$\n\n- b", "$$x$$\n• a\n$$\n\n• b"),
    ],
)
def test_plain_markup_is_still_drawn(text, expected):
    assert shown(text) == expected


CODE_AND_MATHS = r"""
    a[i](x) m[0][1](y,z) [f](x) $a^{*}$ b^{*} z^* $x_1*y_1$ \(a*b\) \|v\| P(a|b) |x| a*-b*c 2*3
    x**2 2**-n a*(b+c)*d (a)*(b) f(*args, **kwargs) g(**options) *args **kwargs (*p)++ (char*)
    *p=0; char** *.txt foo.* **/*.py src/** '*foo*' (.*) .*? [a-z]* /*c*/ COUNT(*) * ** a~~b ~~x
    x=`date` __init__ _a_ List<T> &amp; C:\*
""".split()  # noqa: SIM905
operands = st.lists(st.sampled_from(CODE_AND_MATHS), min_size=1, max_size=6).map(" ".join)


@pytest.mark.parametrize(
    "place", ["So {}", "## So {}", "- So {}", "1. So {}", "> So {}", "| So |\n|---|\n| So {} |"]
)
@given(operands)
def test_code_and_maths_show_every_character(place, code):
    text = re.sub(r"\x1b\[[\d;]*m|[\s│]", "", raw([place.format(code) + "\n"]))
    assert f"So{code}".replace(" ", "") in text


def test_a_long_transcript_is_whole_and_only_its_end_is_drawn():
    entries = [Entry(str(n), "Hi\x1b[2J", (), f"**r{n}.**\n") for n in range(150)]
    Screen(stream := io.StringIO()).transcript(entries, lambda: False)
    written = stream.getvalue()
    assert re.findall(r"r(\d+)\.", written) == [entry.heading for entry in entries]
    assert written.count("**r") == 50 and "\x1b[2J" not in written
