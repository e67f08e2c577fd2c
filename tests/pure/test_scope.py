import pytest

from chatwin.search.scope import asks_about_all, asks_about_chat


@pytest.mark.parametrize(
    "text",
    [
        *["", "Summarise this", "review this diff", "List every date.", "What is this about?"],
        *["Can you translate it?", "How many times is Paris named?", "What went wrong?"],
        *["¿De qué trata?", "Worum geht es?", "Résume ce document", "这篇文章讲了什么？"],
        *["Riassumi il documento", "Is this a good paper?", "Who are the characters?"],
    ],
)
def test_a_request_about_all_of_a_document(text):
    assert asks_about_all(text)


@pytest.mark.parametrize(
    "text",
    [
        *["Who won the cup?", "what is the warranty period", "Can you tell me when Tesla died?"],
        *["Explain compactness", "¿Cuándo murió Tesla?", "Was ist eine Mannigfaltigkeit?"],
        *["Qui a gagné la coupe ?", "特斯拉是哪一年去世的？", "Quando è morto Tesla?"],
    ],
)
def test_a_question_that_passages_can_answer(text):
    assert not asks_about_all(text)


@pytest.mark.parametrize(
    ("text", "is_whole"),
    [
        *[(text, True) for text in ["now summarise the whole thing", "list every date"]],
        *[(text, True) for text in ["Translate the document", "现在总结全文"]],
        *[(text, False) for text in ["thanks", "write a poem", "make that shorter", "why?"]],
        *[(text, False) for text in ["summarise that", "Write to the doctor", ""]],
        ("What does the file say about Tesla?", False),
        ("Summarise this text: The council met on Monday, and closed the old bridge.", False),
    ],
)
def test_a_later_message_must_point_at_the_document(text, is_whole):
    assert asks_about_all(text, in_doubt=False) is is_whole


@pytest.mark.parametrize(
    ("text", "is_whole"),
    [
        *[(text, True) for text in ["summarise our chat so far", "List everything we decided"]],
        *[(text, True) for text in ["What have we discussed?", "总结一下我们的对话"]],
        *[(text, False) for text in ["What was our budget?", "What did we decide about Rome?"]],
        *[(text, False) for text in ["", "summarise Hamlet", "I like this conversation"]],
        ("Summarise the conversation between Hamlet and Ophelia", False),
        ("summarise this article: We decided on Monday that the old bridge is to close.", False),
    ],
)
def test_a_request_about_all_of_the_chat_must_say_so(text, is_whole):
    assert asks_about_chat(text) is is_whole
