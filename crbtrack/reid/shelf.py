"""A gallery's vectors of one kind, and the quick search through them."""

from functools import cache

import numpy as np

from crbtrack.errors import InputError
from crbtrack.reid.embedding import unit
from crbtrack.reid.whitening import DIMENSIONS, Whitening

ENTRY = np.dtype(
    [
        ("person", "<i4"),  # index into the gallery's people
        ("sensor", "<i4"),  # and into its sensors
        ("time_s", "<f8"),  # on the sightings' clock, or NaN
        ("stored_s", "<f8"),  # Unix time
        ("trusted", "?"),  # named by a user, a tag or the other modality, so fit to learn from
    ]
)
SHORTLIST = 512
CHUNK = 4096  # rows widened to float32 at a time


@cache
def _sketch_matrix(size: int) -> np.ndarray:
    """A random projection, which keeps distances to about 6%."""
    if size <= DIMENSIONS:
        return np.eye(size, DIMENSIONS, dtype=np.float32)
    return np.linalg.qr(np.random.default_rng(0).normal(size=(size, DIMENSIONS)))[0].astype(np.float32)


class Shelf:
    """Rows move when others are removed. Vectors are kept as float16, beside short keys to search by."""

    def __init__(self, vectors: np.ndarray, entries: np.ndarray, sources: list[str]) -> None:
        self._vectors, self._entries, self.sources = vectors.astype(np.float16, copy=False), entries, sources
        self._keys: np.ndarray | None = None
        self.whitening: Whitening | None = None
        self.trusted_added = 0
        """Counts up, so that what is learnt from the shelf can tell when it is out of date."""

    @classmethod
    def empty(cls, size: int) -> "Shelf":
        return cls(np.zeros((0, size), np.float16), np.zeros(0, ENTRY), [])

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
            self._keys = None if self._keys is None else _grown(self._keys)
        self._vectors[row], self._entries[row] = vector, entry
        if self._keys is not None:
            self._keys[row] = self._key(vector)
        self.sources.append(source)
        self.trusted_added += entry[-1]

    def remove(self, rows: np.ndarray) -> None:
        for row in np.sort(rows)[::-1]:
            last = len(self) - 1
            for array in (self._vectors, self._entries, self._keys):
                if array is not None:
                    array[row], array[last] = array[last], 0
            self.sources[row] = self.sources[last]
            self.sources.pop()

    def use(self, whitening: Whitening | None) -> None:
        if whitening is not self.whitening:
            self.whitening, self._keys = whitening, None

    def similarities(self, vector: np.ndarray) -> np.ndarray:
        """The cosine with every row: exact for about the best `SHORTLIST`, and estimated for the rest."""
        self.check(vector)
        if self._keys is None:
            self._keys = np.zeros((len(self._vectors), DIMENSIONS), np.float32)
            for start in range(0, len(self), CHUNK):
                self._keys[start : start + CHUNK] = self._key(self._vectors[start : start + CHUNK])
        similarity = self._keys[: len(self)] @ self._key(vector)
        if self.whitening is None and len(vector) > DIMENSIONS:
            best = np.argpartition(-similarity, min(SHORTLIST, len(self) - 1))[:SHORTLIST]
            exact = unit(self._vectors[best]) @ vector
            if len(self) > SHORTLIST:  # no estimate may pass for one of the best
                np.minimum(similarity, np.median(exact), out=similarity)
            similarity[best] = exact
        return similarity

    def _key(self, vectors: np.ndarray) -> np.ndarray:
        vectors = vectors.astype(np.float32)
        return (
            self.whitening(vectors) if self.whitening else unit(vectors @ _sketch_matrix(vectors.shape[-1]))
        )


def _grown(array: np.ndarray) -> np.ndarray:
    grown = np.zeros((len(array) * 5 // 4 + 16, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
