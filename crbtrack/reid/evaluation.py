"""Scoring an embedder on labelled clips, within each modality and across them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product, tee

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.clips import ClipRow
from crbtrack.reid.embedding import CSI, FUSED, VIDEO, Embedder, Embedding, unit
from crbtrack.reid.metrics import Retrieval, score_retrieval
from crbtrack.reid.models import BuiltIn, embed_clips
from crbtrack.reid.whitening import Whitening, enough_people

MAX_PAIRS = 100_000_000  # every pair is held and sorted, in about 3 GB


@dataclass(frozen=True)
class _Side:
    people: np.ndarray
    sensors: np.ndarray
    embeddings: list[Embedding]

    @classmethod
    def of(cls, rows: Iterable[ClipRow], embedder: Embedder) -> "_Side":
        labelled, loaded = tee(rows)
        embeddings = list(embed_clips(embedder, (row.load() for row in loaded)))
        people, sensors = np.array([(row.person, row.sensor) for row in labelled]).reshape(-1, 2).T
        return cls(people, sensors, embeddings)

    def having(self, modality: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The vectors, people and sensors of the clips that have this modality."""
        rows = [row for row, embedding in enumerate(self.embeddings) if modality in embedding]
        return (
            np.array([self.embeddings[row][modality] for row in rows]),
            self.people[rows],
            self.sensors[rows],
        )


def check_size(gallery_clips: int, query_clips: int) -> None:
    if gallery_clips * query_clips > MAX_PAIRS:
        raise InputError(f"{gallery_clips} x {query_clips} clips are over the limit of {MAX_PAIRS:,} pairs.")


def evaluate(
    gallery: Iterable[ClipRow], queries: Iterable[ClipRow], embedder: Embedder | None = None
) -> dict[str, Retrieval]:
    """Scores by "query->gallery" modality, such as "csi->video", for each pair that shares a space.

    The first is the headline: the one that scores the most queries, and of those the one that uses the most.
    The built-in descriptors learn from the gallery alone. Any other model's are compared as they are.
    """
    embedder = embedder or BuiltIn()
    known, asked = _Side.of(gallery, embedder), _Side.of(queries, embedder)
    check_size(len(known.people), len(asked.people))
    spaces = dict(embedder.spaces)
    if isinstance(embedder, BuiltIn):
        _learn_and_fuse(known, asked)
        spaces[FUSED] = FUSED
    results = {}
    problem = InputError(
        f"The model {embedder.name!r} cannot compare the queries' modality with the gallery's."
    )
    pairs = sorted(product((FUSED, VIDEO, CSI), repeat=2), key=lambda pair: pair[0] != pair[1])
    for source, target in pairs:
        query, query_people, query_sensors = asked.having(source)
        entries, people, sensors = known.having(target)
        if len(query) and len(entries) and spaces[source] == spaces[target]:
            try:
                scores = score_retrieval(query @ entries.T, query_people, people, query_sensors, sensors)
                results[f"{source}->{target}"] = scores
            except InputError as error:
                problem = error
    if not results:
        raise problem
    return dict(sorted(results.items(), key=lambda item: -item[1].queries))


def _learn_and_fuse(known: _Side, asked: _Side) -> None:
    embeddings = known.embeddings + asked.embeddings
    for modality in (VIDEO, CSI):
        vectors, people, sensors = known.having(modality)
        # What one camera's clips teach does not carry over to another camera.
        if enough_people(people, sensors if modality == VIDEO else None):
            whitening = Whitening.fit(vectors, people)
            for embedding in embeddings:
                if modality in embedding:
                    embedding[modality] = whitening(embedding[modality])
    for embedding in embeddings:
        if VIDEO in embedding and CSI in embedding:
            embedding[FUSED] = unit(np.concatenate([embedding[VIDEO], embedding[CSI]]))
