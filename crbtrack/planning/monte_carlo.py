"""What the real solver achieves on simulated readings."""

import math
from dataclasses import dataclass, field

import numpy as np

from crbtrack.errors import InputError
from crbtrack.planning.arrivals import with_any_reference
from crbtrack.planning.links import FIX_WINDOW_S, Links
from crbtrack.planning.traffic import Hearing
from crbtrack.radio.noise import Gaussian
from crbtrack.radio.solver import Solver

TRIALS = 4000  # a sampling error of about 1%
MAX_TRIALS = 1_000_000
CHUNK_READINGS = 500_000  # keeps memory flat
LEAST_FIX_SHARE = 0.9  # a point that gets fewer fixes than this meets no target
BIAS_DRAWS = 4000
MOST_DRAWS = 8  # a mean of more readings than this is drawn as a mean of this many, scaled


@dataclass(frozen=True)
class Trials:
    """How fixes are simulated.

    `speed_m_s`: the tag moves, so a fix from readings of the past lags behind it. `likelihood`: solve by the
    noise's own law, and not by least squares as `locate --method paper` does. `hearing` is for the filter.
    """

    count: int = TRIALS
    speed_m_s: float = 0.0
    likelihood: bool = False
    seed: int = 0
    hearing: Hearing = field(default_factory=Hearing)

    def __post_init__(self) -> None:
        if not 2 <= self.count <= MAX_TRIALS:
            raise InputError(f"Trials number from 2 to {MAX_TRIALS:,}, not {self.count:,}.")
        if not (0 <= self.speed_m_s <= 100 and self.seed >= 0):
            raise InputError("The speed is from 0 to 100 m/s, and the seed is 0 or more.")


@dataclass(frozen=True)
class Achieved:
    """Over the trials that gave a fix, which are `fix_share` of all."""

    rmse_m: float
    standard_error_m: float
    fix_share: float
    right_floor_share: float = 1.0
    """Of the fixes. The error is on the plan, whichever floor a fix is on."""

    @classmethod
    def of(cls, squared_errors_m2: np.ndarray, is_right_floor: np.ndarray) -> "Achieved":
        found = squared_errors_m2[np.isfinite(squared_errors_m2)]
        share = len(found) / squared_errors_m2.size
        if len(found) < 2:
            return cls(math.inf, math.inf, share, math.nan)
        rmse_m = math.sqrt(found.mean())
        error_m = float(found.std(ddof=1)) / math.sqrt(len(found)) / max(2 * rmse_m, 1e-300)
        return cls(rmse_m, error_m, share, float(is_right_floor[np.isfinite(squared_errors_m2)].mean()))


def achieved(links: Links, points_m: np.ndarray, trials: Trials) -> Achieved:
    """The trials are spread evenly over the points."""
    order = np.resize(np.random.default_rng(trials.seed).permutation(len(points_m)), trials.count)
    return Achieved.of(*simulated_fixes(links, points_m[order], trials))


def simulated_fixes(links: Links, truth_m: np.ndarray, trials: Trials) -> tuple[np.ndarray, np.ndarray]:
    """One fix at each point (n, 2): its squared error, NaN for none, and whether its floor is right."""
    site, rng = links.site, np.random.default_rng([trials.seed, 1])
    solver = Solver(
        links.model if trials.likelihood else with_any_reference(site.least_squares.model), site.area
    )
    window_s = np.where(np.isnan(links.rate_hz), FIX_WINDOW_S, links.readings / links.rate_hz)
    lag_m = trials.speed_m_s * float(np.median(window_s)) / 2
    parts = np.array_split(truth_m, 1 + len(truth_m) * links.model.size // CHUNK_READINGS)
    found_m = np.vstack([solver.solve(*_mean_readings(links, truth, rng)).xy_m for truth in parts])
    errors = site.sheet.plan(found_m) - site.sheet.plan(truth_m)
    # The lag's direction is independent of the error.
    return np.vecdot(errors, errors) + lag_m**2, site.sheet.storeys(found_m) == site.sheet.storeys(truth_m)


def _mean_readings(
    links: Links, truth_m: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each anchor's mean over one fix, NaN if it was not heard, and how many readings it is worth."""
    model, shape, averaged = links.model, (len(truth_m),), np.maximum(links.readings, 1)
    heard, lasting, fleeting = links.quality(truth_m)
    variance = lasting + fleeting / averaged
    draws = min(round(float(np.median(averaged))), MOST_DRAWS)
    if isinstance(model.noise, Gaussian):
        errors = np.sqrt(variance) * model.errors(rng, shape)
    else:
        # Averaging thins a heavy tail, but leaves a skewed law's mean where it was.
        bias = model.errors(np.random.default_rng(0), (BIAS_DRAWS,)).mean(axis=0)
        place = model.errors(rng, shape) - bias
        moments = (model.errors(rng, (draws, *shape)) - bias).sum(axis=0) if draws > 1 else place
        share = lasting / variance if draws > 1 else 0.0
        errors = bias + np.sqrt(variance) * (np.sqrt(share) * place + np.sqrt((1 - share) / draws) * moments)
    heard = heard & (rng.random(errors.shape) < links.readings)
    return np.where(heard, model.residual(model.predict(truth_m), -errors), np.nan), 1 / variance
