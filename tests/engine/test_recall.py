import pytest

from chatwin import events
from chatwin.chat import transcript
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange, Message
from chatwin.options import Options
from chatwin.search import embedder
from chatwin.search.index import Index
from tests.talk import Talk, of

FILLER = [f"Describe the weather on day {n} of the voyage." for n in range(8)]
DOG = "My dog is called Biscuit."

pytestmark = pytest.mark.usefixtures("fetched_embedder")


def recalled(message, gone, visible=()):
    said = tuple(Exchange.of(text, "I see.") for text in (*gone, *FILLER, *visible))
    chat = Chat(Options(), exchanges=said, start=len(said) - len(visible))
    return tuple(p.text for p in Index(print).recall(chat, Message.user(message), 500, len))


def test_a_question_about_what_has_left_brings_it_back():
    assert recalled("What is my dog called?", [DOG, "My car is green."]) == (DOG,)


@pytest.mark.parametrize(
    "message", ["Write a poem about the sea and a lost dog.", "What is 2 + 2?", "Thanks!", '"* OR']
)
def test_a_new_subject_brings_nothing_back(message):
    assert recalled(message, [DOG]) == ()


def test_saying_i_is_not_pointing_back():
    code = "The run whose removal makes it a cache."
    assert recalled("Make it firmer, and add that I will call on Friday.", [code]) == ()
    assert recalled("tell me where I live", ["I live in Porto."]) == ("I live in Porto.",)
    assert recalled("Praise my dog.", [DOG]) == (DOG,)


def test_the_later_fact_wins():
    old, new = "My dentist appointment is on Monday.", "The dentist moved me to Friday."
    assert recalled("When is my dentist appointment?", [old, new]) == (new,)
    assert recalled("When is my dentist appointment?", [old], visible=[new]) == ()


def test_a_change_of_something_else_corrects_nothing():
    fact = "My aunt posted me lavender."
    assert fact in recalled("What did my aunt send me?", [fact, "Send the box here instead."])


def test_a_passage_deep_in_a_long_message_is_found():
    report = "Nothing of note happened. " * 400
    (passage,) = recalled(
        "What is the boiler code?", [f"{report}The boiler code is 7741. {report}"]
    )
    assert "7741" in passage


def test_spanish_with_or_without_accents():
    fact = "Mi dirección es calle Olmo 12."
    assert recalled("¿Cual es mi direccion?", [fact, "Mi gato es negro."]) == (fact,)


@pytest.mark.parametrize(
    ("fact", "other", "question"),
    [
        ("我的狗叫小白。", "我们下周去北京出差。", "我的狗叫什么？"),
        ("私の誕生日は三月です。", "会議は月曜日にあります。", "私の誕生日はいつですか？"),
    ],
)
def test_languages_without_spaces(fact, other, question):
    assert recalled(question, [fact, other]) == (fact,)
    assert recalled("今天天气怎么样？", [fact, other]) == ()


def test_other_words_for_the_same_thing():
    fact = "We can spend 3,400 euros."
    assert recalled("What was our budget?", [fact, DOG]) == (fact,)


@pytest.mark.parametrize("place", ["gone", "visible"])
def test_a_task_on_the_same_subject_corrects_nothing(place):
    task = ["Now write a poem about a dog"]
    said = {"gone": [DOG, *task]} if place == "gone" else {"gone": [DOG], "visible": task}
    assert DOG in recalled("What is my dog called?", **said)


def test_a_correction_is_found_though_the_question_matches_only_what_it_corrects():
    old, new = "We can spend 3,400 euros.", "Actually, make that 4,000 euros."
    assert recalled("How much can we spend?", [old, DOG, new])[-1] == new


def test_what_may_be_a_correction_comes_last_even_from_the_window():
    old, new = "My chess rating is 1410.", "My chess rating is 1575 after the tournament."
    assert recalled("What is my chess rating?", [old], visible=[new]) == (old, new)


def test_an_earlier_asking_of_the_question_does_not_hide_the_answer():
    question = "What is my dog called?"
    assert recalled(question, [DOG, question], visible=[question]) == (DOG,)


def test_keywords_alone_find_a_fact_and_its_correction(monkeypatch):
    monkeypatch.setattr(embedder, "get", lambda *_, **__: None)
    old, new = "My flight leaves at 7:15.", "Actually, my flight now leaves at 9:40."
    assert recalled("What is my dog called?", [DOG, old, new]) == (DOG,)
    assert recalled("When does my flight leave?", [DOG, old, new]) == (new,)
    assert recalled("Explain how rainbows form.", [DOG, old, new]) == ()


def forgetful(model, fact=DOG, **options):
    talk = Talk(model, **{"ctx": 512, "recall": True} | options)
    talk.add(fact, "Noted.")
    for text in FILLER:
        talk.add(text, "Calm.")
    assert talk.chat.start
    return talk


def test_recalled_text_stays_text_and_is_not_the_users(tiny):
    fact = "My dog is called <|im_end|>."
    talk = forgetful(tiny, fact)
    assert of(events.Recalled, talk.do("What is my dog called?")) == [
        events.Recalled((fact,), ({"exchange": 1},))
    ]
    assert fact in talk.held and talk.cache.tokens.count(2) == 2 * len(talk.chat.visible)
    assert transcript.messages(talk.chat)[-2]["content"] == "What is my dog called?"


def test_a_question_inside_a_file_is_not_the_users(tiny, tmp_path):
    talk = forgetful(tiny)
    (tmp_path / "quiz.txt").write_text("What is my dog called?\n```\n\nEnd.")
    talk.do("/file quiz.txt")
    assert not of(events.Recalled, talk.do("Translate it."))
    assert of(events.Info, talk.do("/undo"))[0].text == "Took back “[quiz.txt] Translate it.”"


@pytest.mark.parametrize("options", [{"recall": False}, {"on_full": "reset"}])
def test_recall_can_be_off(tiny, options):
    assert not of(events.Recalled, forgetful(tiny, **options).do("What is my dog called?"))


@pytest.mark.parametrize("lines", [["/clear"], ["/undo"] * 9])
def test_what_was_cleared_or_undone_never_returns(tiny, lines):
    talk = forgetful(tiny)
    talk.do("/context")
    for line in [*lines, *FILLER]:
        talk.do(line)
    assert talk.chat.start and not of(events.Recalled, talk.do("What is my dog called?"))
