"""Choosing a place for each anchor: move one at a time to its best place, and shake when none can move."""

from collections.abc import Sequence

import numpy as np

from crbtrack.planning.information import mean_square_m2
from crbtrack.planning.links import Goal

MOST_PASSES = 3  # over the anchors, to settle: later ones gain little
SHAKEN = 3  # anchors thrown to random places, to leave a local minimum
SOFT_WORST_POWER = 12  # of the squared error: the maximum alone gives no credit for mending the runner-up
SHORTLIST = 40  # places, the best by their worst point, that get that dearer score
BLOCK_PLACES = 64  # scored at once: small enough for the processor's cache


class Search:
    """`offered[v]` holds the terms (terms, places, points) of variety v; anchor i is of `varieties[i]`.

    `storeys` has each place's. An anchor stays on its storey: the bound is blind to which one a tag is on.
    """

    def __init__(
        self,
        kept: np.ndarray,
        offered: Sequence[np.ndarray],
        varieties: Sequence[int],
        goal: Goal,
        span_m: float,
        storeys: np.ndarray,
    ) -> None:
        self._kept, self._goal, self._span_m, self._storeys = kept, goal, span_m, storeys
        self._offered = [offered[variety] for variety in varieties]
        self._places = offered[0].shape[1]
        self._moves_left = 0

    def run(self, start: np.ndarray, moves: int, rng: np.random.Generator) -> np.ndarray:
        """Each anchor's place, after settling and about this many more moves. Never worse than `start`."""
        best = current = min(start, self._settle(start, rng), key=self.cost)
        self._moves_left = moves
        while self._moves_left > 0:
            shaken = current.copy()
            free = np.setdiff1d(np.arange(self._places), shaken)
            count = min(int(rng.integers(1, SHAKEN + 1)), len(shaken), len(free))
            shaken[rng.choice(len(shaken), count, replace=False)] = rng.choice(free, count, replace=False)
            settled = self._settle(
                np.where(self._storeys[shaken] == self._storeys[current], shaken, current), rng
            )
            best = min(best, settled, key=self.cost)
            current = min(current, settled, key=lambda chosen: self.cost(chosen) * rng.uniform(1, 1.1))
        return best

    def cost(self, chosen: np.ndarray) -> float:
        squared = mean_square_m2(self._total(chosen), self._span_m)
        return float(squared.mean() if self._goal == "mean" else squared.max())

    def _total(self, chosen: np.ndarray) -> np.ndarray:
        return sum((terms[:, at] for terms, at in zip(self._offered, chosen, strict=True)), self._kept)

    def _settle(self, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chosen, total, still = start.copy(), self._total(start), 0
        for anchor in np.tile(rng.permutation(len(chosen)), MOST_PASSES):
            self._moves_left -= 1
            terms, was = self._offered[anchor], chosen[anchor]
            others = total - terms[:, was]
            chosen[anchor] = self._best_place(terms, others, was, np.delete(chosen, anchor))
            total = others + terms[:, chosen[anchor]]
            still = still + 1 if chosen[anchor] == was else 1
            if still == len(chosen):
                break
        return chosen

    def _best_place(self, terms: np.ndarray, others: np.ndarray, was: int, taken: np.ndarray) -> int:
        others = others.astype(np.float32)[:, None]
        blocks = (terms[:, at : at + BLOCK_PLACES] for at in range(0, self._places, BLOCK_PLACES))
        squared = np.concatenate([mean_square_m2(block + others, self._span_m) for block in blocks])
        costs = squared.mean(axis=1) if self._goal == "mean" else squared.max(axis=1)
        costs[taken] = costs[self._storeys != self._storeys[was]] = np.inf
        # The present place comes first, so that it wins a tie.
        listed = np.append(was, np.lexsort((squared.mean(axis=1), costs))[:SHORTLIST])
        listed = listed[np.isfinite(costs[listed])]
        if self._goal == "worst":
            relative = np.clip(squared[listed] / costs.min(), 0.1, 100)
            return listed[(relative**SOFT_WORST_POWER).sum(axis=1, dtype=float).argmin()]
        return listed[costs[listed].argmin()]
