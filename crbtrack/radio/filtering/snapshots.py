"""Least-squares fixes from a tag's last readings alone: a second opinion that owes nothing to its filter."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crbtrack.radio.motion import WALKING
from crbtrack.radio.solver import Fixes

if TYPE_CHECKING:
    from crbtrack.site import Site

FRESH_S = 1.5  # older readings were made somewhere else


class Snapshot(NamedTuple):
    """One tag's last reading from each anchor, its age, and the offset that its filter has found."""

    values: np.ndarray
    age_s: np.ndarray
    offset: np.ndarray


def fixes(site: "Site", values: np.ndarray, age_s: np.ndarray) -> tuple[Fixes, np.ndarray]:
    """From readings (..., anchors) with NaN for the unheard, and the residuals that they leave, in sigmas.

    A reading counts for less the further its `age_s` is from zero, since the tag has walked meanwhile.
    """
    solver, heard = site.least_squares, np.isfinite(values)
    ages_s = np.where(heard, age_s, 0)
    worth = 1 / (1 + (_usual_slope(site) * WALKING.speed_m_s * ages_s / solver.model.sigma) ** 2 / 2)
    found, residuals = solver.solve(values, worth), np.zeros(values.shape)
    model, channels = solver.model.among(heard.reshape(-1, solver.model.size).any(axis=0).nonzero()[0])
    gaps = np.where(heard[..., channels], model.residual(values[..., channels], model.predict(found.xy_m)), 0)
    residuals[..., channels] = model.whiten(gaps, (heard * np.sqrt(worth))[..., channels] / model.sigma)
    return found, residuals


@lru_cache(maxsize=64)
def _usual_slope(site: "Site") -> float:
    """How much a reading changes over a metre, in the middle of the first floor."""
    middle_m = np.reshape(site.sheet.areas[0].bounds, (2, 2)).mean(axis=0)
    return float(np.median(np.hypot(*site.least_squares.model.linearise(middle_m)[1])))
