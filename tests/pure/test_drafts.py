"""How much the drafter guesses. That a guess changes no reply is tested on the engine."""

from chatwin.conversation.speculation import Drafter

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


def test_guesses_that_always_fail_cost_little():
    """The reply copies its message, and leaves off just when a draft is made."""
    drafter, token, costs = drafter_after([], range(5000)), 0, []
    for _ in range(500):
        drafter.add(token)
        draft = drafter.draft(31)
        costs.append(COSTS.get(1 + len(draft), 1))
        token += 2 if draft else 1
    assert 500 < sum(costs) <= 500 * 1.02 + 2 * COSTS[4]


def test_drafts_stop_once_batches_prove_dear():
    drafter = drafter_after(range(40), repeatable=False)
    drafter.timed(1, 0.01)
    assert drafter.draft(31)
    for _ in range(20):
        drafter.timed(8, 0.2)
    assert not drafter.draft(31)
