"""Word wrap, the picker's list and tables, without a terminal."""

import io

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len, chop_cells

from chatwin import SavedChat
from chatwin.frontends.drawing.screen import Screen
from chatwin.frontends.terminal.picker import Choices
from chatwin.frontends.terminal.wrapping import padding


@given(st.lists(st.text("ab中", max_size=14), max_size=20), st.integers(4, 24))
def test_padding_splits_only_words_that_are_wider_than_a_row(words, room):
    line = " ".join(words)
    pads = dict(padding(line, room))
    padded = "".join("_" * pads.get(n, 0) + character for n, character in enumerate(line))
    rows = chop_cells(padded, room)
    assert all(cell_len(row) == room for row in rows[:-1])
    whole = [word for row in rows for word in row.replace("_", " ").split()]
    assert all(word in whole for word in words if 0 < cell_len(word) < room)
    assert not any("_" in row.rstrip("_") for row in rows)


def drawn(choices, width=40):
    return "".join(fragment[1] for fragment in choices.fragments(width, 3)).split("\n")


def test_the_picker_narrows_by_every_word_and_scrolls():
    choices = Choices([SavedChat(f"id{n}", 0, 1, f"Straße {n}") for n in range(10_000)])
    choices.narrow("999 STRASSE")
    choices.move(4)
    assert choices.selected.id == "id4999" and drawn(choices)[2].startswith("▸ Straße 4999 ")
    assert drawn(choices)[3].startswith("5 of 19")
    choices.narrow("[")
    choices.move(1)
    assert choices.selected is None and drawn(choices)[0].startswith("No title matches")


def test_a_title_is_one_harmless_row_of_the_picker():
    choices = Choices([SavedChat("a", 0, 1, "<b>\x1b]0;x\x07\n\u202e" + "中" * 99)])
    for width in (40, 80):
        row, _ = drawn(choices, width)
        assert row.isprintable() and row.startswith("▸ <b>]0;x 中") and cell_len(row) < width


def test_a_table_wraps_within_its_last_column_or_below_it(monkeypatch):
    def table(width):
        monkeypatch.setenv("COLUMNS", str(width))
        Screen(stream := io.StringIO()).table([("/name", "some words that go on for a while")])
        return stream.getvalue().splitlines()

    assert table(34) == ["/name  some words that go on for a", "       while"]
    assert table(26) == ["/name", "    some words that go on", "    for a while"]
