"""What the cosine of two embeddings says, learnt as the run goes, since every model has its own scale."""

import numpy as np

FEWEST_PAIRS, MOST_PAIRS = 5, 500  # of each kind: before anything is said, and remembered
MOST_LOG_RATIO = 4.0  # looks can always deceive
LEAST_VARIANCE = 0.02**2


class Similarities:
    """A Gaussian for the cosines of two people's looks, and one for one person's."""

    def __init__(self) -> None:
        self._counts, self._means, self._variances = np.zeros((3, 2))

    @property
    def is_learnt(self) -> bool:
        return bool(self._counts.min() >= FEWEST_PAIRS)

    def learn(self, cosine: float, is_same: bool) -> None:
        kind = int(is_same)
        self._counts[kind] = count = min(self._counts[kind] + 1, MOST_PAIRS)
        gap = cosine - self._means[kind]
        self._means[kind] += gap / count
        self._variances[kind] += (gap * (cosine - self._means[kind]) - self._variances[kind]) / count

    def log_ratio(self, cosines: np.ndarray | float) -> np.ndarray:
        """That each is of one person, against two."""
        slope = (
            self.is_learnt
            * max(self._means[1] - self._means[0], 0)
            / (self._variances.mean() + LEAST_VARIANCE)
        )
        return np.clip(slope * (cosines - self._means.mean()), -MOST_LOG_RATIO, MOST_LOG_RATIO)


def blend(old: np.ndarray | None, new: np.ndarray, share: float) -> np.ndarray:
    mixed = new if old is None or old.shape != new.shape else old + (new - old) * share
    return mixed / max(np.linalg.norm(mixed), 1e-12)
