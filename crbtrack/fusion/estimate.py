"""From the radio filter's moments to a position with a region that holds."""

import math
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.fusion.results import Location
from crbtrack.geometry.ellipse import Ellipse
from crbtrack.geometry.floor import confine
from crbtrack.site import Site

MOST_WIDENING = 5.0  # of an axis; where the anchors tell nothing, the walls and the tag's past still do
SHARED_ERRORS = 1.3  # the two directions meet at one place, whose error they share
BACKWARDS = np.array([1, 1, -1, -1])


class Estimate(NamedTuple):
    mean: np.ndarray
    """x, y and their speeds."""
    covariance: np.ndarray
    most_information: np.ndarray | None
    """What endless readings at this place would tell (2, 2), if radio is all that placed the tag."""

    def region_covariance(self, region_scale: float) -> np.ndarray:
        """No narrower than the errors that persist, which a tag that lingers never averages away."""
        if self.most_information is None:
            return self.covariance[:2, :2]
        root = np.linalg.cholesky(self.covariance[:2, :2])
        ratios, axes = np.linalg.eigh(root.T @ self.most_information @ root / region_scale**2)
        axes = root @ axes
        return axes / np.clip(ratios, MOST_WIDENING**-2, 1) @ axes.T

    def joined(self, backward: "Estimate") -> "Estimate":
        """With the estimate of a filter that ran back in time from the end: the two-filter smoother."""
        other = backward.covariance * np.outer(BACKWARDS, BACKWARDS)
        gain = self.covariance @ np.linalg.inv(self.covariance + other)
        mean = self.mean + gain @ (backward.mean * BACKWARDS - self.mean)
        covariance = SHARED_ERRORS * gain @ other
        return Estimate(mean, (covariance + covariance.T) / 2, self.most_information)


def unknown_location(tag: str, time_s: float) -> Location:
    return Location(time_s, tag, (math.nan, math.nan), shapely.Polygon())


def location_of(site: Site, tag: str, time_s: float, estimate: Estimate | None, level: float) -> Location:
    if estimate is None:
        return unknown_location(tag, time_s)
    ellipse = Ellipse(estimate.mean[:2], estimate.region_covariance(site.region_scale), level)
    x, y = confine(site.area, estimate.mean[None, :2])[0].tolist()
    return Location(time_s, tag, (x, y), ellipse.polygon().intersection(site.area))
