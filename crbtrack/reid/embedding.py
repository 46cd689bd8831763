"""The one interface behind which the built-in descriptors, the network and a user's own model all stand."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from crbtrack.io.clips import Clip

VIDEO, CSI, FUSED = "video", "csi", "fused"

Embedding = dict[str, np.ndarray]
"""A clip's vectors by modality: `VIDEO` and `CSI` if it has them, and perhaps `FUSED` if it has both."""


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Kept in a gallery, which refuses the vectors of any other. Change it when the weights change."""

    @property
    def spaces(self) -> Mapping[str, str]:
        """The space of each modality that it embeds. Vectors are compared, by cosine, only within a space.

        `{VIDEO: "shared", CSI: "shared"}` says that a video can be looked up by CSI.
        """

    def embed(self, clips: Sequence[Clip]) -> list[Embedding]:
        """One embedding for each clip, which must not depend on the other clips."""


def unit(vectors: np.ndarray) -> np.ndarray:
    """Float32 vectors (..., n) scaled to length 1. A zero vector stays zero."""
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12))
