"""A gallery's vectors of one kind, searched exactly by one matrix product."""

import numpy as np

from crbtrack.errors import InputError
from crbtrack.reid.whitening import Whitening

ENTRY = np.dtype(
    [
        ("person", "<i4"),  # index into the gallery's people
        ("sensor", "<i4"),  # and into its sensors
        ("time_s", "<f8"),  # on the sightings' clock, or NaN
        ("stored_s", "<f8"),  # Unix time
        ("trusted", "?"),  # named by a user, a tag or the other modality, so fit to learn from
    ]
)
STORED = np.float16  # the precision of a gallery's file


class EmbeddingIndex:
    """Unit vectors, each with an `ENTRY` and its clip's path. Rows move when others are removed."""

    def __init__(self, vectors: np.ndarray, entries: np.ndarray, sources: list[str]) -> None:
        self._vectors, self._entries, self.sources = vectors.astype(np.float32, copy=False), entries, sources
        self._whitened: np.ndarray | None = None
        self.whitening: Whitening | None = None
        self.trusted_added = 0
        """Counts up, so that what is learnt from the index can tell when it is out of date."""

    @classmethod
    def empty(cls, size: int) -> "EmbeddingIndex":
        return cls(np.zeros((0, size)), np.zeros(0, ENTRY), [])

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def vectors(self) -> np.ndarray:
        return self._vectors[: len(self)]

    @property
    def entries(self) -> np.ndarray:
        return self._entries[: len(self)]

    def check(self, vector: np.ndarray) -> None:
        if vector.shape != self._vectors.shape[1:]:
            raise InputError(
                f"A vector has {vector.size} numbers, but the gallery's have {self._vectors.shape[1]}."
            )

    def add(self, vector: np.ndarray, entry: tuple[int, int, float, float, bool], source: str) -> None:
        row = len(self)
        if row == len(self._vectors):
            self._vectors, self._entries = _grown(self._vectors), _grown(self._entries)
            self._whitened = None if self._whitened is None else _grown(self._whitened)
        self._vectors[row], self._entries[row] = vector.astype(STORED), entry
        if self.whitening and self._whitened is not None:
            self._whitened[row] = self.whitening(self._vectors[row])
        self.sources.append(source)
        self.trusted_added += entry[-1]

    def remove(self, rows: np.ndarray) -> None:
        for row in np.sort(rows)[::-1]:
            last = len(self) - 1
            for array in (self._vectors, self._entries, self._whitened):
                if array is not None:
                    array[row], array[last] = array[last], 0
            self.sources[row] = self.sources[last]
            self.sources.pop()

    def use(self, whitening: Whitening | None) -> None:
        self.whitening, self._whitened = whitening, whitening(self._vectors) if whitening else None

    def similarities(self, vector: np.ndarray) -> np.ndarray:
        """The cosine with every row."""
        self.check(vector)
        if self.whitening and self._whitened is not None:
            return self._whitened[: len(self)] @ self.whitening(vector)
        return self.vectors @ vector


def _grown(array: np.ndarray) -> np.ndarray:
    grown = np.zeros((len(array) * 5 // 4 + 16, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
