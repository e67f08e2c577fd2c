from tests.soak import soak


def test_a_short_soak(smol):
    assert len(soak(smol, turns=40, lives=2)) >= 40
