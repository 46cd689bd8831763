"""Whether each anchor hears a tag, and what walls and slabs add to its error. The planner shares it."""

from typing import NamedTuple

import numpy as np

from crbtrack.radio.kinds import MOST_LOSS_DB
from crbtrack.radio.losses import doubt_db2, noise_factor
from crbtrack.site import Site

FREE_SPACE_EXPONENT = 2.0  # turns a wall's loss into range, for kinds that state no exponent


class Reception(NamedTuple):
    """Each part broadcasts to (places, anchors)."""

    heard: np.ndarray
    noise_factor: np.ndarray | float
    """Multiplies the variance of the anchor's own noise."""
    doubt_db2: np.ndarray | float
    """A further variance, which belongs to the place."""


class Receivers:
    def __init__(self, site: Site) -> None:
        self._site, anchors = site, site.anchors
        self._places_m = np.reshape([anchor.position_m for anchor in anchors], (-1, 3)).astype(float)
        self._is_level = np.array([anchor.kind == "rss" for anchor in anchors], bool)
        self._range_m = np.array([anchor.range_m or np.inf for anchor in anchors])
        self._exponent = np.array([anchor.path_loss_exponent or FREE_SPACE_EXPONENT for anchor in anchors])
        self.are_obstructed = bool(anchors and site.floors and site.sheet.obstacles)

    def at(self, xy_m: np.ndarray) -> Reception:
        """For places (n, 2) on the sheet."""
        site, reach_m = self._site, self._range_m
        points_m = site.sheet.world(xy_m, site.tag_height_m)
        found = Reception(np.ones(site.model.size, bool), 1.0, 0.0)
        if self.are_obstructed:
            loss_db = site.sheet.obstacles.loss_db(points_m, self._places_m)
            found = Reception(
                loss_db <= MOST_LOSS_DB,
                noise_factor(loss_db, self._is_level),
                doubt_db2(loss_db, self._is_level),
            )
        if not np.isfinite(reach_m).any():
            return found
        if self.are_obstructed:
            reach_m = reach_m * np.exp(
                np.minimum(loss_db, MOST_LOSS_DB) * (-np.log(10) / 10 / self._exponent)
            )
        squared_m2 = sum((points_m[:, axis, None] - self._places_m[:, axis]) ** 2 for axis in range(3))
        return found._replace(heard=found.heard & (squared_m2 <= reach_m**2))
