"""The part of an image in which a tracker is asked to look."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class SearchRegion:
    """Where the centre of the target's box may be."""

    centres_px: np.ndarray
    """The corners (n, 2) of a convex polygon, in either order."""
    likeliest_px: tuple[float, float]
    """The likeliest centre, inside the polygon."""
    size_px: tuple[float, float] | None = None
    """The width and height to expect, where geometry gives them. None leaves the size to the tracker."""

    @classmethod
    def around(
        cls, centre_px: tuple[float, float], reach_px: ArrayLike, size_px: tuple[float, float] | None = None
    ) -> "SearchRegion":
        """A rectangle that reaches this far from its centre: one distance, or one for x and one for y."""
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * np.asarray(reach_px, float)
        return cls(corners + centre_px, centre_px, size_px)

    @property
    def bounds_px(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom."""
        (left, top), (right, bottom) = self.centres_px.min(axis=0), self.centres_px.max(axis=0)
        return float(left), float(top), float(right), float(bottom)

    def distance_px(self, points_px: ArrayLike) -> np.ndarray:
        """How far each point (..., 2) lies outside the region; 0 inside."""
        edges = np.roll(self.centres_px, -1, axis=0) - self.centres_px
        offsets = np.asarray(points_px, float)[..., None, :] - self.centres_px
        side = edges[:, 0] * offsets[..., 1] - edges[:, 1] * offsets[..., 0]
        inside = (side > 0).any(axis=-1) != (side < 0).any(axis=-1)
        along = np.clip((offsets * edges).sum(-1) / np.maximum((edges**2).sum(-1), 1e-12), 0, 1)
        gaps = offsets - along[..., None] * edges
        return np.where(inside, 0.0, np.sqrt((gaps**2).sum(-1).min(axis=-1)))
