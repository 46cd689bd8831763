"""Learning from a gallery which differences between descriptors tell people apart, in closed form."""

from dataclasses import dataclass

import numpy as np

from crbtrack.reid.embedding import unit

DIMENSIONS = 128
SHRINKAGE = 0.1  # of the within-person covariance, towards its diagonal
NOISE_LEVEL = 1.0  # a direction counts once people vary along it by this many within-person variances
VARIANCE_FLOOR = 0.1  # of the typical variance, so that a bin which happens to be steady is not blown up
MAX_SAMPLES = 4000  # more change nothing but the time taken
MIN_PEOPLE = 6  # with fewer, what is learnt does not carry over to strangers
FOREIGN_REACH = 1.5  # times the gallery's own furthest descriptors


@dataclass(frozen=True, eq=False)
class Whitening:
    """Scales down what varies within one person, and keeps the directions in which people differ."""

    centre: np.ndarray
    matrix: np.ndarray
    reach: float

    @classmethod
    def fit(
        cls,
        vectors: np.ndarray,
        people: np.ndarray,
        shrinkage: float = SHRINKAGE,
        noise_level: float = NOISE_LEVEL,
    ) -> "Whitening":
        rows = np.argsort(people, kind="stable")[:MAX_SAMPLES]
        samples = vectors[rows].astype(float)
        centre = samples.mean(axis=0)
        used = np.ptp(samples, axis=0) > 0
        used[0] |= not used.any()
        samples = (samples - centre)[:, used]
        _, starts, counts = np.unique(people[rows], return_index=True, return_counts=True)
        means = np.add.reduceat(samples, starts) / counts[:, None]
        residuals = samples - np.repeat(means, counts, axis=0)
        within = residuals.T @ residuals / max(len(samples) - len(counts), 1)
        variance = np.diag(within) + VARIANCE_FLOOR * np.median(np.diag(within)) + 1e-12
        root = np.linalg.cholesky((1 - shrinkage) * within + shrinkage * np.diag(variance))
        white = np.linalg.inv(root).T
        spread, directions = np.linalg.eigh(white.T @ (samples.T @ samples / len(samples)) @ white)
        spread, directions = np.maximum(spread[::-1][:DIMENSIONS], 0), directions[:, ::-1][:, :DIMENSIONS]
        matrix = np.zeros((len(centre), DIMENSIONS))
        matrix[used, : len(spread)] = white @ directions * np.sqrt(spread / (spread + noise_level))
        reach = np.quantile(np.linalg.norm(samples @ matrix[used], axis=1), 0.99)
        return cls(centre.astype(np.float32), matrix.astype(np.float32), float(reach))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Unit vectors (..., `DIMENSIONS`), to compare by their dot product."""
        return unit((vectors - self.centre) @ self.matrix)

    def is_foreign(self, vector: np.ndarray) -> bool:
        """Whether a descriptor is unlike the whole gallery, as one from another room is."""
        return bool(np.linalg.norm((vector - self.centre) @ self.matrix) > FOREIGN_REACH * self.reach)


def enough_people(people: np.ndarray, occasions: np.ndarray | None = None) -> bool:
    """Whether enough people have two descriptors or more, on different occasions if those are given."""
    if occasions is not None:
        people = np.unique(np.column_stack([people, occasions]), axis=0)[:, 0]
    return int((np.unique(people, return_counts=True)[1] > 1).sum()) >= MIN_PEOPLE
