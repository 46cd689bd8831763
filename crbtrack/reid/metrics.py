"""Retrieval metrics as the ReID literature defines them: CMC, mAP, mINP and the ROC curve."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crbtrack.errors import InputError


@dataclass(frozen=True, eq=False)
class Roc:
    """Calling every pair at or above each similarity "the same person"."""

    false_positive_rate: np.ndarray
    true_positive_rate: np.ndarray
    threshold: np.ndarray

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.true_positive_rate, self.false_positive_rate))

    def true_positive_rate_at(self, false_positive_rate: float) -> float:
        return float(self.true_positive_rate[self.false_positive_rate <= false_positive_rate].max())


@dataclass(frozen=True, eq=False)
class Retrieval:
    cmc: np.ndarray
    """The share of queries with a right match among the first 1, 2, ... results."""
    map: float
    minp: float
    roc: Roc | None
    """None if no pair is of different people."""
    queries: int
    skipped: int
    """Queries that are not scored, as the gallery has their person from no other sensor."""

    def rank(self, k: int) -> float:
        return float(self.cmc[min(k, len(self.cmc)) - 1])

    def summary(self) -> dict[str, float | None]:
        return {
            **{f"rank{k}": self.rank(k) for k in (1, 5, 10)},
            "map": self.map,
            "minp": self.minp,
            "roc_auc": self.roc.auc if self.roc else None,
            "tpr_at_1pct_fpr": self.roc.true_positive_rate_at(0.01) if self.roc else None,
            "queries": self.queries,
            "skipped": self.skipped,
        }


def identity_f1(true_people: np.ndarray, given_people: np.ndarray) -> float:
    """IDF1 of ids given to the labelled boxes: the share that the best one-to-one naming gets right."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = (np.unique(people, return_inverse=True)[1] for people in (true_people, given_people))
    counts = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(counts, (rows, columns), 1)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(rows))


def roc_curve(similarity: np.ndarray, same: np.ndarray) -> Roc:
    order = np.argsort(-similarity, kind="stable")
    similarity, same = similarity[order], same[order]
    last_of_tie = np.append(similarity[1:] != similarity[:-1], True)
    false, true = (np.append(0, np.cumsum(flags)[last_of_tie]) for flags in (~same, same))
    return Roc(false / false[-1], true / true[-1], np.append(np.inf, similarity[last_of_tie]))


def score_retrieval(
    similarity: np.ndarray,
    query_people: Sequence[object] | np.ndarray,
    gallery_people: Sequence[object] | np.ndarray,
    query_sensors: Sequence[object] | np.ndarray | None = None,
    gallery_sensors: Sequence[object] | np.ndarray | None = None,
) -> Retrieval:
    """Score similarities (queries, gallery). Given sensors, items with the query's person and sensor are
    left out, since matching those is too easy. In a tie the wrong person ranks first.
    """
    same = np.asarray(query_people)[:, None] == np.asarray(gallery_people)
    similarity = np.asarray(similarity)
    if similarity.shape != same.shape or np.isnan(similarity).any():
        raise InputError(f"The similarities must be {same.shape[0]} x {same.shape[1]} numbers, with no NaN.")
    counted = np.ones_like(same)
    if query_sensors is not None and gallery_sensors is not None:
        counted = ~(same & (np.asarray(query_sensors)[:, None] == np.asarray(gallery_sensors)))
    hit_ranks = [
        1 + np.flatnonzero(right[kept][np.lexsort((right[kept], -scores[kept]))])
        for scores, right, kept in zip(similarity, same, counted, strict=True)
        if right[kept].any()
    ]
    if not hit_ranks:
        raise InputError("No query can be scored: none has its person in the gallery from another sensor.")
    first_hits = np.bincount([ranks[0] - 1 for ranks in hit_ranks], minlength=same.shape[1])
    return Retrieval(
        cmc=np.cumsum(first_hits) / len(hit_ranks),
        map=float(np.mean([np.mean(np.arange(1, len(ranks) + 1) / ranks) for ranks in hit_ranks])),
        minp=float(np.mean([len(ranks) / ranks[-1] for ranks in hit_ranks])),
        roc=None if same.all() else roc_curve(similarity[counted], same[counted]),
        queries=len(hit_ranks),
        skipped=len(same) - len(hit_ranks),
    )
