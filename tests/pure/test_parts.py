import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatwin.chat.messages import File
from chatwin.errors import Cancelled, never
from chatwin.generation import logs, parts, quotes


def count(text):
    return -(-len(text.encode()) // 3)


def cut(text, limit=48, name="a.txt", lines=()):
    return list(parts.cut(File(name, text), limit, count, lines))


def access_log(length=3000):
    line = "10:{:02}:{:02} INFO GET /item/{} status=200 took={}ms"
    return [line.format(n // 60 % 60, n % 60, 1000 + n, 10 + n % 83) for n in range(length)]


@given(st.lists(st.sampled_from(["\n", "\n\n", "\f", " ", "word. ", "字", "x" * 200]), max_size=60))
def test_parts_fit_and_hold_all_of_the_text_in_order(pieces):
    found = cut(text := "".join(pieces), name="deep/" * 60 + "a.txt")
    assert all(count(part.text) == part.tokens <= 48 for part in found)
    bodies = "".join(part.text.removeprefix(f"{part.label}:") for part in found)
    assert "".join(bodies.split()) == "".join(text.split())
    assert all(count(part.text) <= 100 for part in parts.packed(found, 100))


@pytest.mark.parametrize(("end", "unit"), [("\n", "lines"), ("\f", "pages")])
def test_parts_end_at_a_boundary_and_say_where_they_are(end, unit):
    for part in cut("".join(f"item {n}{end}" for n in range(1, 101))):
        label, *items = part.text.split("\n")
        first, last = items[0].split()[1], items[-1].split()[1]
        assert label == f"a.txt, {unit} {first}-{last}:"


def test_a_folded_log_keeps_its_own_line_numbers():
    assert cut("a\nb\nc", lines=[1, 70, 900])[0].label == "a.txt, lines 1-900"


def test_a_log_is_folded_to_what_is_unusual_in_it():
    log = access_log()
    log[700] = log[700].replace("status=200", "status=500")
    log[1500] = log[1500].replace("ms", "000ms")
    log[2000:2010] = [f"10:33:20 ERROR disk {n} is full" for n in range(10)]
    kept = logs.folded("\n".join(log), never)
    assert list(kept) == [1, 701, 1501, *range(2001, 2011), 3000]
    assert kept[1].endswith("[2,990 lines like this]")


def test_common_lines_are_kept_for_their_new_words_and_not_for_each_combination():
    log = [f"{who} ran job 7 {how}" for who in "abcde" for how in ("well", "badly")] * 30
    kept = logs.folded("\n".join(log), never)
    assert list(kept) == [1, 2, 3, 5, 7, 9, 300]


def test_a_text_that_seldom_repeats_is_not_folded():
    prose = [f"{'word ' * n}ends the line." for n in range(60)]
    assert logs.folded("\n".join(prose + access_log(100)), never) is None


def test_folding_can_be_cancelled():
    with pytest.raises(Cancelled):
        logs.folded("\n".join(access_log()), lambda: True)


@pytest.mark.parametrize(
    ("asked", "limit", "quoted"),
    [
        ("List all the deadlines", 50, ["The Deadline is in May.", "No deadline for Bo."]),
        ("List all the deadlines", 15, []),
        ("What went wrong?", 50, ["FATAL disk full"]),
        ("List every planet", 50, []),
    ],
)
def test_lines_that_plainly_bear_on_a_request_are_quoted_all_or_none(asked, limit, quoted):
    text = "Hello.\nThe Deadline is in May.\nFATAL disk full\n" + "Filler. " * 50
    found = quotes.bearing_on(asked, cut(text + "No deadline for Bo.", 500), limit, count)
    assert [line for part in found for line in part.text.split("\n")[1:]] == quoted
