"""The search index by itself, with the real embedder."""

import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Document, Exchange, File, Message, ToolCall, ToolResult
from chatwin.errors import Cancelled
from chatwin.options import Options
from chatwin.search import chunks, embedder
from chatwin.search.index import Index

EMPTY = Chat(Options())
TIDES = [f"Tide table {n}: high water comes {n} minutes later than at the pier." for n in range(60)]
KING = "Ottokar the Bold was crowned in Brno."
FATHER = "Ottokar was the son of Wenzel, a salt merchant."
BOOK = Document("book.txt", "\n".join([*TIDES[:20], KING, *TIDES[20:40], FATHER, *TIDES[40:]]))

pytestmark = pytest.mark.usefixtures("fetched_embedder")


@pytest.fixture
def embedded(monkeypatch):
    """Every text that is embedded."""
    texts, embed = [], embedder.Embedder.embed
    monkeypatch.setattr(embedder.Embedder, "embed", lambda e, t: texts.extend(t) or embed(e, t))
    return texts


def asked(text, *parts):
    return Exchange((Message.user(text, *parts), Message.assistant("Done.")))


def consulted(chat, text, *files, budget=800, index=None):
    return (index or Index(print)).consult(chat, Message.user(text, *files), budget, len)


def text_of(passages):
    return "\n".join(passage.text for passage in passages)


@given(st.text("ab .\n\f\t。狗🙂", max_size=300), st.integers(8, 60))
def test_chunks_lose_no_text_and_stay_within_a_page(text, size):
    pieces = [text[start:end] for start, end in chunks.spans(text, size)]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(piece.strip() and "\f" not in piece and len(piece) < size + 42 for piece in pieces)


def test_code_is_cut_between_definitions_and_a_log_between_lines():
    function = "def area(side):\n    # Squares only. No circles.\n    return side * side\n"
    for unit in (function, "12:00:01 INFO Started. Listening on port 80\n"):
        text = unit * 20
        assert all(text[a : b + 1].replace(unit, "") == "" for a, b in chunks.spans(text, 200))


@pytest.mark.parametrize("budget", [60, 400, 1500])
def test_passages_fit_and_have_their_lines_in_reading_order(budget):
    found = consulted(EMPTY, "Where was Ottokar crowned?", BOOK, budget=budget)
    assert KING in text_of(found) and len(text_of(found)) <= budget
    assert sorted(found, key=lambda passage: passage.first_line) == list(found)
    for passage in found:
        assert passage.text in "\n".join(
            BOOK.text.split("\n")[passage.first_line - 1 : passage.last_line]
        )


def test_a_page_or_a_line_can_be_asked_for_by_number():
    paged = Document("book.pdf", "Figure 3.\f\fLilies.\fSee page 3.\f")
    (page,) = consulted(EMPTY, "What is on page 3?", paged, budget=9)
    assert (page.text, page.page) == ("Lilies.", 3)
    assert KING in text_of(consulted(EMPTY, "Explain line 21", BOOK, budget=400))


def test_a_file_can_be_asked_for_by_name():
    files = [Document(name, f"{n} = 1") for n, name in zip("ab", ["oven.py", "x.py"], strict=True)]
    assert consulted(EMPTY, "What does oven.py do?", *files, budget=8)[0].file == "oven.py"


def test_a_clear_match_comes_without_the_weak_ones():
    found = text_of(consulted(EMPTY, "Where was Ottokar crowned?", BOOK, budget=100_000))
    assert KING in found and len(found) < len(BOOK.text) / 4


@pytest.mark.parametrize(
    ("text", "is_whole"),
    [
        ("Does the reasoning hold together from beginning to end?", True),
        ("Wer ist die Zielgruppe?", True),
        ("Where was Ottokar crowned?", False),
        ("What is on line 3?", False),
    ],
)
def test_a_question_that_no_passage_answers_needs_the_whole_document(text, is_whole):
    assert Index(print).needs_whole_files(EMPTY, Message.user(text, BOOK)) is is_whole


def test_a_request_about_the_whole_chat_is_known_by_its_meaning():
    means_whole_chat = Index(print).means_whole_chat
    assert means_whole_chat("Catch me up on where things stand after all this")
    assert not means_whole_chat("Which hotel did we pick?") and not means_whole_chat("Thanks!")


def test_a_follow_up_keeps_the_subject_and_a_new_subject_gets_nothing():
    chat = EMPTY.adding(asked("Where was Ottokar crowned?", BOOK))
    assert FATHER in text_of(consulted(chat, "and who was his father?", budget=1200))
    assert KING in text_of(consulted(chat, "Why?"))
    assert consulted(chat, "Show me that file")
    assert not consulted(chat, "And is it snowing in Lisbon?")
    assert not consulted(chat, "Thanks!") + consulted(chat, "Give me a recipe for pancakes.")


def test_a_file_is_searched_only_once_it_has_left_the_window():
    chat = EMPTY.adding(asked("Read this.", File("note.txt", KING)))
    question, left = "Where was Ottokar crowned?", chat.starting_at(1)
    assert text_of(consulted(left, question)) == KING
    for unsearched in (chat, left.pinning(0, True), left.changing({"recall": False})):
        assert not consulted(unsearched, question)
    assert text_of(Index(print).find(chat, "coronation", 40, len)) == KING


def test_a_tool_step_is_recalled_once_it_has_left_the_window():
    call, result = ToolCall("1", "search", "{}"), ToolResult("1", "search", KING)
    steps = Message("assistant", (call,)), Message("tool", (result,))
    exchange = Exchange((Message.user("Look it up."), *steps, Message.assistant("Done.")))
    for dropped, expected in (0, ""), (2, KING):
        chat = EMPTY.adding(replace(exchange, dropped=dropped))
        found = Index(print).recall(chat, Message.user("Where was Ottokar crowned?"), 40, len)
        assert text_of(found) == expected


def test_nothing_is_embedded_twice_nor_while_all_is_in_the_window(embedded):
    index, chat = Index(print), EMPTY.adding(asked(KING))
    assert index.follow(chat) and not embedded
    while not index.follow(chat.starting_at(1), (BOOK,)):
        pass
    chat = chat.starting_at(1).adding(asked("Who was he?", BOOK)).adding(asked("And then?"))
    index.catch_up(chat)
    embedded.clear()
    for revised in (chat.forked(), chat.without_last(), chat.without_last().without_last()):
        index.catch_up(revised, (BOOK,) * (len(revised.exchanges) == 1))
    assert not embedded


def test_of_a_large_document_only_a_shortlist_is_embedded(embedded):
    large = Document("large.txt", "\n".join([*TIDES * 60, KING, *TIDES * 60]))
    assert KING in text_of(consulted(EMPTY, "Was Ottokar crowned at high water?", large))
    assert len(embedded) < 50
    with pytest.raises(Cancelled):
        consulted(EMPTY, "Who?", large, index=Index(print, lambda: True))


def test_after_any_revisions_it_answers_as_a_new_index_would():
    chance, index, chat = random.Random(1), Index(print), EMPTY
    for turn in range(30):
        if chat.exchanges and chance.random() < 0.3:
            chat = chat.up_to(chance.randrange(len(chat.exchanges)))
        else:
            files = [Document(f"{turn}.txt", chance.choice(TIDES))] * chance.randrange(2)
            chat = chat.adding(asked(chance.choice(TIDES), *files)).starting_at(len(chat.exchanges))
        index.follow(chat, (File("pending.txt", KING),) * chance.randrange(2))
        words = f"Ottokar table {chance.randrange(60)}"
        assert index.find(chat, words, 300, len) == Index(print).find(chat, words, 300, len)
