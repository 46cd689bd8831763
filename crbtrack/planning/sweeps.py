"""The error of one design, and of many: against sigma, the number of anchors and the readings per fix."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from crbtrack.errors import InputError
from crbtrack.planning.layouts import main_kind, on_grid, with_sigma
from crbtrack.planning.links import At, Links, Spread
from crbtrack.planning.monte_carlo import Achieved, Trials, achieved
from crbtrack.planning.posterior import filtered_bound_m
from crbtrack.radio.anchors import Kind
from crbtrack.radio.motion import WALKING
from crbtrack.site import Site

MAX_DESIGNS = 1000
MAX_SIMULATED_READINGS = 2e9  # about ten minutes

Layout = Callable[[Site, int], Site]
"""Gives a site this many anchors, as `on_grid` and `place_anchors` do."""


@dataclass(frozen=True)
class Accuracy:
    """One design's error, over the floor or at a point. An RMSE is in metres; its square is the MSE."""

    anchors: int
    sigma: float
    readings: float
    bound: Spread
    achieved: Achieved
    filtered_bound_rmse_m: float
    site: Site = field(repr=False, compare=False)

    def as_row(self) -> dict[str, float]:
        return {
            "anchors": self.anchors,
            "sigma": self.sigma,
            "readings": self.readings,
            "bound_rmse_m": self.bound.rmse_m,
            "bound_mse_m2": self.bound.rmse_m**2,
            "bound_p95_m": self.bound.p95_m,
            "bound_worst_m": self.bound.worst_m,
            "covered_share": self.bound.covered_share,
            "achieved_rmse_m": self.achieved.rmse_m,
            "achieved_standard_error_m": self.achieved.standard_error_m,
            "achieved_mse_m2": self.achieved.rmse_m**2,
            "fix_share": self.achieved.fix_share,
            "filtered_bound_rmse_m": self.filtered_bound_rmse_m,
            "filtered_bound_mse_m2": self.filtered_bound_rmse_m**2,
        } | ({"right_floor_share": self.achieved.right_floor_share} if len(self.site.floors) > 1 else {})


def own_trials(site: Site) -> Trials:
    """A still tag, unless the site states how fast its tags move, as a calibrated one does."""
    return Trials(speed_m_s=0.0 if site.motion == WALKING else site.motion.speed_m_s)


def accuracy(
    site: Site,
    readings: float | None = None,
    *,
    at_m: At | None = None,
    trials: Trials | None = None,
) -> Accuracy:
    """The bound, what the solver achieves, and the bound for a filter, with the site's own anchors."""
    links, trials = Links(site, readings), trials or own_trials(site)
    points = links.points(at_m)
    filtered = filtered_bound_m(links, points)
    return Accuracy(
        anchors=links.model.size,
        sigma=typical_sigma(site),
        readings=float(np.median(links.readings)),
        bound=links.spread(at_m),
        achieved=achieved(links, points, trials),
        filtered_bound_rmse_m=Spread.of(filtered).rmse_m,
        site=site,
    )


def typical_sigma(site: Site, kind: Kind | None = None) -> float:
    """The middle anchor's of one kind, by default the commonest: what calibration writes under `[radio]`."""
    if site.own_model is not None:
        return statistics.median_low(site.model.sigma.tolist())
    kind = kind or main_kind(site.anchors)
    return statistics.median_low(site.model.sigma[[anchor.kind == kind for anchor in site.anchors]].tolist())


def sweep(
    site: Site,
    sigmas: Sequence[float] = (),
    anchors: Sequence[int] = (),
    readings: Sequence[float] = (),
    *,
    sigma_of: Kind | None = None,
    layout: Layout = on_grid,
    at_m: At | None = None,
    trials: Trials | None = None,
) -> Iterator[Accuracy]:
    """Every combination, the readings changing fastest. What is not swept is the site's own.

    Each count is laid out once, for the first sigma. Designs share a seed, so that curves are smooth.
    """
    trials = trials or own_trials(site)
    designs = math.prod(max(len(values), 1) for values in (sigmas, anchors, readings))
    if designs > MAX_DESIGNS:
        raise InputError(f"That sweep has {designs:,} designs, and the limit is {MAX_DESIGNS:,}.")
    if designs * trials.count * max(anchors or [len(site.anchors)]) > MAX_SIMULATED_READINGS:
        raise InputError("That sweep would take over ten minutes. Use fewer designs, anchors or trials.")
    first = with_sigma(site, sigmas[0], sigma_of) if sigmas else site
    for laid_out in (layout(first, count) for count in anchors) if anchors else [first]:
        for design in [with_sigma(laid_out, sigma, sigma_of) for sigma in sigmas] or [laid_out]:
            for count in readings or (None,):
                found = accuracy(design, count, at_m=at_m, trials=trials)
                yield replace(found, sigma=typical_sigma(design, sigma_of))
