import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as peer

from crbtrack.errors import InputError
from crbtrack.reid.metrics import identity_f1, score_retrieval


def test_a_case_worked_by_hand():
    # The first query's hits are at ranks 1 and 4, and the second's at 2 and 3.
    result = score_retrieval([[0.9, 0.2, 0.5, 0.4], [0.9, 0.1, 0.8, 0.7]], list("ab"), list("aabb"))
    assert result.map == pytest.approx(((1 + 2 / 4) / 2 + (1 / 2 + 2 / 3) / 2) / 2)
    assert result.minp == pytest.approx((2 / 4 + 2 / 3) / 2)
    assert [result.rank(k) for k in (1, 2, 10)] == [0.5, 1, 1]


def test_the_same_person_from_the_same_sensor_does_not_count():
    result = score_retrieval([[1, 0.2, 0.5], [0, 0, 1]], list("ab"), list("aab"), [1, 1], [1, 2, 1])
    assert (result.map, result.rank(1), result.queries, result.skipped) == (0.5, 0, 1, 1)
    with pytest.raises(InputError, match="another sensor"):
        score_retrieval([[1]], ["a"], ["a"], [1], [1])


def test_a_model_that_says_nothing_gains_nothing_from_the_order():
    assert score_retrieval(np.ones((1, 4)), ["a"], list("abcd")).map == 0.25


@given(st.integers(0, 2**32))
def test_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    gallery, queries = rng.permutation(np.arange(24) % 6), rng.integers(6, size=9)
    same = queries[:, None] == gallery
    similarity = rng.normal(size=same.shape) + same
    result = score_retrieval(similarity, queries, gallery)
    assert result.map == pytest.approx(peer.label_ranking_average_precision_score(same, similarity))
    last_hits = [peer.coverage_error(same[[row]], similarity[[row]]) for row in range(9)]
    assert result.minp == pytest.approx(np.mean(4 / np.array(last_hits)))
    tied = similarity.round(1)
    roc = score_retrieval(tied, queries, gallery).roc
    expected = peer.roc_curve(same.ravel(), tied.ravel(), drop_intermediate=False)
    np.testing.assert_allclose([roc.false_positive_rate, roc.true_positive_rate, roc.threshold], expected)
    assert roc.auc == pytest.approx(peer.roc_auc_score(same.ravel(), tied.ravel()))
    one_each = score_retrieval(similarity[:, :6], queries, np.arange(6))
    assert one_each.rank(2) == pytest.approx(
        peer.top_k_accuracy_score(queries, similarity[:, :6], labels=range(6))
    )


def test_identity_f1_names_each_person_once():
    assert identity_f1(np.array(list("aaaabb")), np.array([1, 1, 1, 2, 1, 1])) == 3 / 6
    assert identity_f1(np.array(list("aabb")), np.array([7, 7, 3, 3])) == 1
