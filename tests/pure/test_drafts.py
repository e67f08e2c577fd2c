"""How long the drafts are. That a draft changes no reply is tested on the engine."""

import math
import random
from operator import mul

from chatwin.generation.speculation import ODDS, Drafter
from dev.scripts.fit_draft_odds import Stream, fit, replay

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
    assert drafted([*NEW, 0, 1]) == []
    assert drafted(range(12))[:3] == [12, 13, 14]
    assert 0 < len(drafted(range(5))) < len(drafted(range(40)))
    assert drafted(range(40), costs={size: size for size in COSTS}) == []
    assert drafted(range(40), end=47) == list(range(40, 47))


def test_a_reply_is_trusted_less_to_repeat_itself_than_its_message():
    assert len(drafted([*NEW, *NEW[:12]])) < len(drafted([*NEW, *PROMPT[:12]]))


def test_drafts_shrink_after_rejected_ones():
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


def test_drafts_of_phrases_cost_little_even_if_all_are_rejected():
    assert 500 < quote_phrases(drafter_after([], range(9000)), 500) <= 500 * 1.02 + COSTS[4]


def test_a_copy_is_drafted_however_many_drafts_were_rejected_before():
    drafter = drafter_after([], range(9000))
    quote_phrases(drafter, 30)
    drafts = [drafter.add(token) or drafter.draft(31) for token in range(8000, 8016)]
    assert not any(drafts[:-1]) and drafts[-1][0] == 8016


def test_drafts_stop_once_batches_prove_costly():
    drafter = drafter_after(range(40), repeatable=False)
    drafter.timed(1, 0.01)
    assert drafter.draft(31)
    for _ in range(20):
        drafter.timed(8, 0.2)
    assert not drafter.draft(31)


def copy_with_changes(seed, one_in):
    chance = random.Random(seed)
    reply = [1000 + token if chance.random() < 1 / one_in else token for token in PROMPT[:-1]]
    return Stream("copying", PROMPT, reply)


def test_a_copy_with_scattered_changes_gains_even_where_batches_are_costly():
    costs = {size: 2.1 + 0.27 * size for size in range(4, 65, 4)}  # as with K-quants on two cores
    copies = [copy_with_changes(seed, one_in=40) for seed in range(10)]
    assert sum(len(c.reply) for c in copies) > 1.6 * sum(replay(c, costs, ODDS) for c in copies)


def test_the_fit_finds_the_rate_at_which_copies_break():
    streams = [copy_with_changes(seed, one_in=10) for seed in range(20)]
    streams.append(Stream("free", PROMPT, random.Random(0).choices(NEW[:5], k=50)))
    odds = fit(streams)
    log_odds = sum(map(mul, odds, (1, math.log(8), 0, 0.7)))
    assert 0.85 < 1 / (1 + math.exp(-log_odds)) < 0.95
