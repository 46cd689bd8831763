"""The target's past looks, as a small mixture: alike samples merge, so that rare looks survive."""

import numpy as np

CAPACITY = 30
LEARNING_RATE = 0.015  # a new sample's weight; above the published 0.009, as samples come less often
STALE_AFTER = 60  # samples; a component that has gained nothing for this long is replaced


class SampleMemory:
    def __init__(self, first: np.ndarray, counts: np.ndarray) -> None:
        """`counts` is how often each of a sample's coefficients occurs in its whole spectrum."""
        self._counts = counts
        # The slot past the capacity holds a newcomer until there is room.
        self._samples = np.zeros((CAPACITY + 1, *first.shape), np.complex64)
        self._vectors = self._samples.view(np.float32).reshape(CAPACITY + 1, -1)
        self._weights = np.zeros(CAPACITY + 1, np.float32)
        self._gram = np.zeros((CAPACITY + 1, CAPACITY + 1))
        self._size = 0
        self.add(first, 1.0)

    @property
    def samples(self) -> np.ndarray:
        return self._samples[: self._size]

    @property
    def weights(self) -> np.ndarray:
        return self._weights[: self._size]

    def add(self, sample: np.ndarray, weight: float) -> None:
        new = self._size
        self._weights *= 1 - weight
        self._samples[new], self._weights[new] = sample, weight
        products = self._vectors[: new + 1] @ (sample * self._counts).view(np.float32).ravel()
        self._gram[new, : new + 1] = self._gram[: new + 1, new] = products
        if new < CAPACITY:
            self._size += 1
            return
        freed = int(self.weights.argmin())
        if self._weights[freed] >= LEARNING_RATE * (1 - LEARNING_RATE) ** STALE_AFTER:
            freed = self._merge_closest()
        self._samples[freed], self._weights[freed] = self._samples[new], self._weights[new]
        self._gram[freed] = self._gram[new]
        self._gram[:, freed] = self._gram[:, new]
        self._weights /= self.weights.sum()

    def _merge_closest(self) -> int:
        """Replace the closest pair by its weighted mean, and return the slot that this frees."""
        norms = self._gram.diagonal()
        distances = norms[:, None] + norms - 2 * self._gram
        np.fill_diagonal(distances, np.inf)
        kept, freed = sorted(divmod(int(distances.argmin()), CAPACITY + 1))
        self._weights[kept] += self._weights[freed]
        share = self._weights[freed] / self._weights[kept]
        for rows in (self._vectors, self._gram, self._gram.T):
            rows[kept] += share * (rows[freed] - rows[kept])
        return freed
