"""What the cosine of two embeddings says, learnt as the run goes, since every model has its own scale."""

import numpy as np

FEWEST_PAIRS, MOST_PAIRS = 5, 500  # of each kind: before anything is said, and remembered
MOST_LOG_RATIO = 4.0  # looks can always deceive
LEAST_SIGMA, LEAST_SHARE = 0.02, 0.04  # of the cosines: plain, or as a share of two people's cosine distance
LOOK_S = 1.0  # over which a target's embeddings are averaged


class Similarities:
    """A Gaussian for the cosines of two people's looks, and one for one person's.

    With `any_scale`, it says the same of a model whose cosines are all near 1 as of one that spreads them.
    """

    def __init__(self, any_scale: bool = False) -> None:
        self._any_scale = any_scale
        self._counts, self._means, self._variances = [0, 0], [0.0, 0.0], [0.0, 0.0]

    @property
    def is_learnt(self) -> bool:
        return min(self._counts) >= FEWEST_PAIRS

    def learn(self, cosine: float, is_same: bool) -> None:
        kind, cosine = int(is_same), float(cosine)
        self._counts[kind] = count = min(self._counts[kind] + 1, MOST_PAIRS)
        gap = cosine - self._means[kind]
        self._means[kind] += gap / count
        self._variances[kind] += (gap * (cosine - self._means[kind]) - self._variances[kind]) / count

    def log_ratio(self, cosines: np.ndarray | float) -> np.ndarray:
        """That each is of one person, against two."""
        least = max(LEAST_SHARE * (1 - self._means[0]), 1e-7) if self._any_scale else LEAST_SIGMA
        slope = (
            self.is_learnt * max(self._means[1] - self._means[0], 0) / (sum(self._variances) / 2 + least**2)
        )
        ratios = slope * (np.asarray(cosines, float) - sum(self._means) / 2)
        return np.minimum(np.maximum(ratios, -MOST_LOG_RATIO), MOST_LOG_RATIO)


class TargetAppearance:
    """How each target has lately looked in one camera, to tell which box is theirs."""

    def __init__(self) -> None:
        self._looks, self._similarities = dict[int, np.ndarray](), Similarities()

    def log_ratios(self, targets: list[int], embeddings: np.ndarray | None) -> np.ndarray | float:
        """That each target is the person of each embedding."""
        if embeddings is None:
            return 0.0
        return np.nan_to_num(self._similarities.log_ratio(self._cosines(targets, embeddings)))

    def learn(
        self, targets: list[int], embeddings: np.ndarray | None, matched: dict[int, int], gap_s: float
    ) -> None:
        """`matched` has, for some of the embeddings, the index of their target."""
        self._looks = {target: self._looks[target] for target in targets if target in self._looks}
        if embeddings is None:
            return
        cosines = self._cosines(targets, embeddings)
        for column, row in matched.items():
            if np.isfinite(cosines[row, column]):
                self._similarities.learn(cosines[row, column], True)
                if len(embeddings) > 1:
                    self._similarities.learn(cosines[row, column - 1], False)
            share = min(gap_s / LOOK_S, 1)
            self._looks[targets[row]] = blend(self._looks.get(targets[row]), embeddings[column], share)

    def _cosines(self, targets: list[int], embeddings: np.ndarray) -> np.ndarray:
        cosines = np.full((len(targets), len(embeddings)), np.nan)
        for row, target in enumerate(targets):
            if (look := self._looks.get(target)) is not None and look.shape == embeddings.shape[1:]:
                cosines[row] = embeddings @ look
        return cosines


def blend(old: np.ndarray | None, new: np.ndarray, share: float) -> np.ndarray:
    mixed = new if old is None or old.shape != new.shape else old + (new - old) * share
    return mixed / max(np.linalg.norm(mixed), 1e-12)
