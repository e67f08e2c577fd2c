"""How much the drafter guesses. That a guess changes no reply is tested on the engine."""

from chatwin.generation.speculation import Drafter

COSTS = {4: 2, 8: 3, 16: 5, 32: 8}
PROMPT, NEW = [*range(300)], [*range(600, 700)]


def drafter_after(reply, prompt=PROMPT, costs=COSTS, end=-1, repeatable=True):
    drafter = Drafter(costs, lambda token: token == end, repeatable=repeatable)
    drafter.restart(prompt)
    for token in reply:
        drafter.add(token)
    return drafter


def drafted(*arguments, **more):
    return drafter_after(*arguments, **more).draft(31)


def test_drafts_grow_with_the_match_and_shrink_with_their_cost():
    assert drafted(range(2)) == []
    assert drafted(range(12))[:3] == [12, 13, 14]
    assert 0 < len(drafted(range(5))) < len(drafted(range(40)))
    assert drafted(range(40), costs={size: size for size in COSTS}) == []
    assert drafted(range(40), end=47) == list(range(40, 47))


def test_a_reply_is_trusted_less_to_repeat_itself_than_its_message():
    assert len(drafted([*NEW, *NEW[:12]])) < len(drafted([*NEW, *PROMPT[:12]]))


def test_drafts_shrink_after_guesses_that_failed():
    assert len(drafted([*NEW, *range(6)])) < len(drafted([*PROMPT[200:], *range(6)]))


def quote_phrases(drafter, tokens):
    """Each ends just when a draft is made, or after 12 tokens. Gives the time taken."""
    token, spent = 0, 0
    for _ in range(tokens):
        drafter.add(token)
        draft = drafter.draft(31)
        spent += COSTS.get(1 + len(draft), 1)
        token = token + 1 if not draft and token % 20 < 11 else token // 20 * 20 + 20
    return spent


def test_guesses_at_phrases_cost_little_even_if_all_fail():
    assert 500 < quote_phrases(drafter_after([], range(9000)), 500) <= 500 * 1.02 + 2 * COSTS[4]


def test_a_copy_is_drafted_however_many_guesses_failed_before():
    drafter = drafter_after([], range(9000))
    quote_phrases(drafter, 30)
    drafts = [drafter.add(token) or drafter.draft(31) for token in range(8000, 8016)]
    assert not any(drafts[:-1]) and drafts[-1][0] == 8016


def test_drafts_stop_once_batches_prove_dear():
    drafter = drafter_after(range(40), repeatable=False)
    drafter.timed(1, 0.01)
    assert drafter.draft(31)
    for _ in range(20):
        drafter.timed(8, 0.2)
    assert not drafter.draft(31)
