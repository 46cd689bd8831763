"""A least-squares fix among walls, where a reading's weight depends on the place that is being sought."""

from typing import TYPE_CHECKING

import numpy as np

from crbtrack.radio.losses import doubt_db2, noise_factor
from crbtrack.radio.solver import Fixes

if TYPE_CHECKING:
    from crbtrack.site import Site

MOST_DB = 30.0  # a reading that has arrived has met no more loss
NEXT_STOREY_M = 5.0  # an unweighted fix is no further than this from the tag's height


class Reweigher:
    """Solves again with the weights at the plain fix, and at the places over and under it."""

    def __init__(self, site: "Site") -> None:
        self._site = site
        self._is_level = np.array([anchor.kind == "rss" for anchor in site.anchors], bool)
        self._anchors_m = np.array([anchor.position_m for anchor in site.anchors], float)

    def solve(self, means: np.ndarray, worth: np.ndarray) -> Fixes:
        """`means` are NaN where not heard, and each is worth so many readings."""
        solver, sheet = self._site.least_squares, self._site.sheet
        plain = solver.solve(means, worth)
        if not (sheet.obstacles and plain.found):
            return plain
        storeys = np.flatnonzero(np.abs(sheet.z_m - sheet.z_m[sheet.storeys(plain.xy_m)]) < NEXT_STOREY_M)
        xy_m, heard = sheet.place(sheet.plan(plain.xy_m), storeys), np.isfinite(means)
        fixes = solver.solve(np.tile(means, (len(xy_m), 1)), self._worth_at(xy_m, worth))
        if len(xy_m) == 1:
            return fixes[0]
        xy_m = np.where(fixes.found[:, None], fixes.xy_m, xy_m)
        model, there = solver.model, self._worth_at(xy_m, worth)
        residuals = np.where(heard, model.residual(means, model.predict(xy_m)), 0.0)
        z = model.whiten(residuals, heard * np.sqrt(there) / model.sigma)
        costs = np.where(fixes.found, (z**2).sum(axis=1) - np.log(there[:, heard]).sum(axis=1), np.inf)
        return fixes[int(costs.argmin())]  # the likeliest

    def _worth_at(self, xy_m: np.ndarray, worth: np.ndarray) -> np.ndarray:
        site, is_level = self._site, self._is_level
        loss_db = site.sheet.obstacles.loss_db(site.sheet.world(xy_m, site.tag_height_m), self._anchors_m)
        loss_db = np.minimum(loss_db, MOST_DB)
        doubt = doubt_db2(loss_db, is_level) / site.model.sigma**2
        return worth / (noise_factor(loss_db, is_level) + worth * doubt)
