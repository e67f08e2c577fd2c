from chatwin import events
from chatwin.chat.messages import Passage
from chatwin.frontends import notices


def told(*passages):
    return notices.wording(events.Recalled.of(passages))


def test_a_quotation_that_ends_a_sentence_has_one_stop():
    assert told(Passage("I keep bees.", exchange=1)) == "Reminded the model of “I keep bees.”"
    assert told(Passage("bees", exchange=1)) == "Reminded the model of “bees”."


def test_the_places_in_a_file_are_listed_together():
    pages = [Passage("x", file="a.pdf", page=page) for page in (5, 7, 7, 9)]
    lines = [Passage("x", file=f"{last}.txt", first_line=3, last_line=last) for last in (3, 8)]
    assert "only pages 5, 7 and 9 of a.pdf; line 3 of 3.txt; lines 3-8 of 8.txt." in told(
        *pages, *lines
    )
