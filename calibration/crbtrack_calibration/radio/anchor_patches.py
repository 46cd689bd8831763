"""How well one anchor's readings would fit if it hung somewhere else."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.radio.anchors import Anchor, model_of
from crbtrack.radio.kinds import MOST_LOSS_DB
from crbtrack.site import Site
from crbtrack_calibration.radio.partitions import loss_along
from crbtrack_calibration.radio.plain_fit import bare, wrapped

CLEAR_SHARE = 0.1  # of an anchor's patches, at least, are taken to be in its line of sight


class AnchorPatches(NamedTuple):
    """One anchor's readings, averaged over patches of floor to be rid of fading."""

    anchor: Anchor
    xy_m: np.ndarray
    value: np.ndarray
    site: Site
    exponent: float
    """The site's usual one."""

    def terms(self, places_m: np.ndarray, storeys: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The basis and the loss (k, patches) with the anchor at these places (k, 2), at its own height."""
        anchor, sheet, height_m = self.anchor, self.site.sheet, self.site.tag_height_m
        z_m = (
            anchor.position_m[2]
            + sheet.z_m[np.asarray(storeys)]
            - sheet.z_m[sheet.storey_under(anchor.position_m)]
        )
        places_m = np.column_stack([places_m, np.broadcast_to(z_m, len(places_m))])
        alone = replace(bare(anchor), kind="range" if anchor.kind == "tdoa" else anchor.kind)
        trials = [replace(alone, position_m=place) for place in places_m]
        basis = model_of(trials, height_m, sheet, is_open=True).predict(self.xy_m).T
        loss_db = loss_along(self.site, self.xy_m[:, None], trials).T * (anchor.kind == "rss")
        return basis, np.minimum(loss_db, MOST_LOSS_DB)

    def errors(self, places_m: np.ndarray, storeys: ArrayLike) -> np.ndarray:
        """The mean error that is left with the anchor at each of these places."""
        basis, loss_db = self.terms(places_m, storeys)
        value = self.value + loss_db
        if self.anchor.kind == "rss":
            basis -= basis.mean(axis=1, keepdims=True)
            gain = np.vecdot(basis, value) / np.maximum(np.vecdot(basis, basis), 1e-9)
            basis *= np.clip(gain, 0.6 * self.exponent, 1.6 * self.exponent)[:, None]
        left = value - basis
        if self.anchor.kind == "aoa":
            left = wrapped(
                left - np.angle(np.exp(1j * np.radians(left)).sum(axis=1, keepdims=True), deg=True)
            )
        if self.anchor.kind == "range":  # walls only lengthen a range, so short ones count for more
            left -= np.quantile(left, CLEAR_SHARE, axis=1, keepdims=True)
            return (left * (CLEAR_SHARE - (left < 0))).mean(axis=1) + 1e-6
        return np.abs(left - left.mean(axis=1, keepdims=True)).mean(axis=1) + 1e-6
