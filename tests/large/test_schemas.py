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


def test_smollm3_reasons_and_then_fits_the_schema(smollm3):
    talk = Talk(smollm3, ctx=1024, max_tokens=500, threads=2, schema=PERSON, think="on")
    reply = talk.send("Ada is 36, and a member. Think for one sentence, then give her record.")
    print(talk.last.reply.reasoning, reply.text, sep="\n")
    validate(reply.text, PERSON)
    assert talk.last.reply.reasoning and "36" in reply.text
