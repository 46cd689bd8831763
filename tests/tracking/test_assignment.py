import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.fusion.assignment import choose, exclusive


def by_enumeration(odds):
    chances, total = np.zeros_like(odds), 0.0
    for matching in itertools.product(range(-1, odds.shape[1]), repeat=len(odds)):
        pairs = [(tag, person) for tag, person in enumerate(matching) if person >= 0]
        if len({person for _, person in pairs}) == len(pairs):
            total += (weight := np.prod([odds[pair] for pair in pairs]))
            for pair in pairs:
                chances[pair] += weight
    return chances / total


@given(st.integers(0, 10_000), st.integers(1, 3), st.integers(1, 4))
def test_chances_are_the_exact_ones_and_nobody_wears_two(seed, tags, people):
    odds = np.exp(np.random.default_rng(seed).normal(0, 3, (tags, people)))
    chances = exclusive(odds)
    assert np.abs(chances - by_enumeration(odds)).max() < 1e-3
    chosen = [person for person in choose(chances) if person is not None]
    assert len(chosen) == len(set(chosen))


def test_two_tags_that_radio_cannot_tell_apart_stay_in_doubt():
    chances = exclusive(np.array([[2e6, 1e6], [1e6, 1e6]]))
    assert np.allclose(chances, [[2 / 3, 1 / 3], [1 / 3, 2 / 3]], atol=1e-3)
