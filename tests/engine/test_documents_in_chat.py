"""A file that is too large for the window, from attaching it to erasing it."""

import pytest

from chatwin import ChatwinError, Document, events
from chatwin.chat.messages import Passage
from tests.faults import on_disk
from tests.talk import Talk, of, reply_in, run, saved_chat

FACT = "The boiler code is xylo7741."
QUESTION = "What is the boiler code?"


@pytest.fixture
def report(tmp_path):
    lines = [f"On day {n} the weather at the harbour was calm." for n in range(120)]
    lines[70] = FACT
    (tmp_path / "report.txt").write_text(text := "\n".join(lines))
    return text


def reader(model, **options):
    return Talk(model, **{"ctx": 2048, "max_tokens": 4, "recall": True} | options)


def test_a_question_gets_passages_with_their_place_also_after_a_resume(tiny, report):
    talk = reader(tiny, save=True)
    assert "the parts it needs" in of(events.Info, talk.do("/file report.txt"))[-1].text
    (recalled,) = of(events.Recalled, talk.do(QUESTION))
    (source,) = (
        s for s, text in zip(recalled.sources, recalled.texts, strict=True) if FACT in text
    )
    assert source["file"] == "report.txt" and source["lines"][0] <= 71 <= source["lines"][1]
    assert FACT in talk.held and talk.context().documents == {"report.txt": len(report)}
    talk.close()
    assert saved_chat().exchanges[0].files == (Document("report.txt", report),)
    again = reader(None, resume=True, save=True)
    while not again.chat.start:
        again.do("Go on, please. " * 9)
    assert FACT in "".join(of(events.Recalled, again.do(QUESTION))[0].texts)


def test_an_undone_document_is_in_no_file_and_never_comes_back(tiny, report):
    talk = reader(tiny, save=True)
    for line in ("/file report.txt", QUESTION, "/recall boiler", "/undo"):
        talk.do(line)
    assert not of(events.Recalled, talk.do(QUESTION)) and FACT not in talk.held
    assert not on_disk("xylo7741")


@pytest.mark.parametrize(
    "line", ["Summarise this.", "Who is the intended audience?", f"/whole {QUESTION}"]
)
def test_a_request_about_all_of_it_goes_through_every_part(tiny, report, line):
    talk = reader(tiny)
    talk.do("/file report.txt")
    found = talk.do(line)
    assert of(events.Whole, found) and not of(events.Recalled, found) and reply_in(found).text
    assert talk.distance_from_fresh_read() < 1e-3


def test_ctrl_c_while_going_through_it_keeps_the_file_attached(tiny, report):
    talk = reader(tiny)
    talk.do("/file report.txt")
    talk.stop_when = lambda: bool(of(events.Whole, talk.events))
    with pytest.raises(ChatwinError, match="Interrupted"):
        talk.do("/whole Summarise this.")
    assert talk.attached and not talk.exchanges


def test_a_summary_of_the_chat_covers_what_has_left(tiny):
    talk = reader(tiny, ctx=1024)
    for n in range(30):
        talk.add(f"Topic {n} is about the number {n * n}.", "Noted.")
    assert talk.chat.start and of(events.Whole, talk.do("Summarise our chat so far."))


def test_a_summary_is_of_the_document_unless_it_names_the_chat(tiny, report):
    talk = reader(tiny, ctx=1024)
    talk.send(QUESTION, files=["report.txt"])
    while not talk.chat.start:
        talk.add("Describe the weather, at length if you can.", "Calm.")
    for line, source in (
        ("Now summarise the whole thing.", "report.txt"),
        ("Recap our chat", "chat"),
    ):
        talk.do(line)
        (notes,) = talk.last.question.all(Passage)
        assert notes.file.endswith(source)


def test_recall_shows_passages_and_sends_them_with_the_next_message(tiny):
    talk = reader(tiny, ctx=1024)
    talk.add(FACT, "Noted.")
    while not talk.chat.start:
        talk.add("Describe the weather, at length if you can.", "Calm.")
    assert FACT in of(events.Info, talk.do("/recall boiler"))[-1].text and FACT not in talk.held
    talk.do("Say it backwards.")
    assert FACT in talk.held and talk.messages[-2]["content"] == "Say it backwards."


@pytest.mark.parametrize("policy", ["reset", "exit"])
def test_under_other_policies_it_is_refused(tiny, report, policy):
    with pytest.raises(ChatwinError, match=r"file report\.txt is .* tokens"):
        reader(tiny, on_full=policy).do("/file report.txt")


def test_piped_input_that_does_not_fit_is_a_document(tiny, report):
    done = run("-m", tiny, "--ctx", 2048, "--max-tokens", 4, "-p", QUESTION, stdin=report)
    assert done.returncode == 0 and "of standard input" in done.stderr


def test_the_names_of_many_small_files_leave_room_for_the_reply(tiny):
    files = [Document(f"{'boiler-room/' * 5}{n}.txt", f"Boiler code {n}.") for n in range(40)]
    reply = reader(tiny, ctx=1024).send(QUESTION, files=files)
    assert reply.stop == "max_tokens"
