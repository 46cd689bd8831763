"""Least-squares fixes from a tag's last readings alone: a second opinion that owes nothing to its filter."""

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
    solver, model, heard = site.least_squares, site.least_squares.model, np.isfinite(values)
    slope = np.median(np.hypot(*model.linearise(np.reshape(site.area.bounds, (2, 2)).mean(axis=0))[1]))
    worth = 1 / (1 + (slope * WALKING.speed_m_s * np.where(heard, age_s, 0) / model.sigma) ** 2 / 2)
    found = solver.solve(values, worth)
    residuals = np.where(heard, model.residual(values, model.predict(found.xy_m)), 0)
    return found, model.whiten(residuals, heard * np.sqrt(worth) / model.sigma)
