"""The JPDA marginals, against a sum over every matching."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.fusion.jpda import marginals


def by_enumeration(odds, sharing):
    tags, targets = odds.shape
    matchings = np.array(list(itertools.product(range(targets + 1), repeat=tags)))  # the last is nobody
    weights = np.column_stack([odds, np.ones(tags)])[np.arange(tags), matchings].prod(axis=1)
    for one, other in itertools.combinations(range(tags), 2):
        shared = (matchings[:, one] == matchings[:, other]) & (matchings[:, one] < targets)
        weights[shared] *= sharing[one, other]
    return np.tensordot(weights, matchings[..., None] == np.arange(targets), 1) / weights.sum()


def drawn(seed, tags, targets, shares):
    rng = np.random.default_rng(seed)
    odds, sharing = np.exp(rng.normal(0, 3, (tags, targets))), np.triu(10 ** rng.uniform(-3, 0, (tags, tags)))
    return odds, np.maximum(sharing, sharing.T) * shares


@pytest.mark.parametrize("shares", [False, True])
@given(seed=st.integers(0, 10_000), size=st.sampled_from([*itertools.product((1, 2, 3, 4), (1, 2, 3))]))
def test_small_cases_are_exact(shares, seed, size):
    case = drawn(seed, *size, shares)
    assert np.abs(marginals(*case) - by_enumeration(*case)).max() < 1e-3


@pytest.mark.parametrize("shares", [False, True])
@pytest.mark.parametrize("size", [(3, 4), (4, 6), (5, 5), (6, 4)], ids=str)
def test_larger_cases_are_near(shares, size):
    cases = [drawn(seed, *size, shares) for seed in range(20)]
    errors = [np.abs(marginals(*case) - by_enumeration(*case)).max() for case in cases]
    assert np.median(errors) < 0.05 and max(errors) < 0.2


def test_two_tags_that_radio_cannot_tell_apart_stay_in_doubt():
    chances = marginals(np.array([[2e6, 1e6], [1e6, 1e6]]), np.zeros((2, 2)))
    assert np.allclose(chances, [[2 / 3, 1 / 3], [1 / 3, 2 / 3]], atol=1e-3)


def test_companions_leave_each_others_chances_alone():
    odds = np.array([[50.0, 2.0], [30.0, 1.0]])
    assert np.allclose(marginals(odds, np.ones((2, 2))), odds / (1 + odds.sum(axis=1, keepdims=True)))


@pytest.mark.parametrize("size", [(0, 0), (2, 0), (0, 2)])
def test_no_tags_or_no_targets(size):
    assert marginals(np.ones(size), np.zeros((size[0],) * 2)).shape == size
