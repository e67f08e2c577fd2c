from hypothesis import given
from hypothesis import strategies as st

from chatwin.generation.stops import Stops

PIECES = st.lists(st.text("abc", max_size=4), max_size=8)
STOPS = st.lists(st.text("abc", min_size=1, max_size=4), max_size=3)


def before_a_stop(text, stops):
    for end in range(len(text) + 1):
        if lengths := [len(stop) for stop in stops if text[:end].endswith(stop)]:
            return text[: end - max(lengths)]
    return text


@given(PIECES, STOPS)
def test_the_answer_ends_before_the_first_stop_text_at_any_split(pieces, texts):
    stops, whole = Stops(texts), "".join(pieces)
    shown = "".join(map(stops.feed, pieces)) + stops.finish()
    assert shown == before_a_stop(whole, texts) == whole[: stops.found_at]


def test_a_stop_text_may_have_begun_before_the_reply_was_continued():
    stops = Stops(["END"], "The E")
    assert (stops.feed("N"), stops.feed("D."), stops.found_at) == ("", "", 4)
    stops = Stops(["END"], "The E")
    assert (stops.feed("N"), stops.feed("Z E"), stops.finish()) == ("", "NZ ", "E")
