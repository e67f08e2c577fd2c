from itertools import count

from chatwin.llama.sampler import Sampler
from tests.schemas import PERSON, SCHEMAS, validate
from tests.talk import Talk, reply_in


def test_200_sampled_answers_fit_their_schemas(smol):
    talk, finished = Talk(smol, ctx=1024, max_tokens=200, threads=2, temp=1), 0
    for question, schema in SCHEMAS.items():
        talk.clear()
        talk.configure(schema=schema)
        for attempt in range(10):
            reply = reply_in(talk.do("/retry" if attempt else question))
            if reply.stop == "end":
                validate(reply.text, schema)
                finished += 1
    print(f"{finished} of {10 * len(SCHEMAS)} answers finished, and all of those are valid")
    assert finished > 150


def test_smollm3_opens_its_own_reasoning_and_then_fits_the_schema(smollm3, monkeypatch):
    talk = Talk(smollm3, ctx=1024, max_tokens=80, threads=2, schema=PERSON, speculate=False)
    (closer,) = talk.prompter.tokenizer.encode("</think>", after=-1)
    steps, sample = count(), Sampler.sample  # left alone, it reasons for minutes
    monkeypatch.setattr(Sampler, "sample", lambda *a: closer if next(steps) == 20 else sample(*a))
    reply = talk.send("Ada is 36, and a member.")
    validate(reply.text, PERSON)
    assert talk.last.reply.reasoning and "36" in reply.text
