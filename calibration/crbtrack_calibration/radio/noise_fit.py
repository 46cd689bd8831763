"""The law of the errors, how they persist along a walk, and how the walks moved."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from crbtrack.radio.motion import WALKING, Motion
from crbtrack.radio.noise import GAUSSIAN, LosMixture, Noise, StudentT
from crbtrack.radio.readings import Positions
from crbtrack_calibration.radio.plain_fit import PlainFit
from crbtrack_calibration.radio.samples import Samples, groups

FEWEST_ERRORS, MOST_ERRORS = 30, 4000  # too few, and plenty, for five parameters
FADING_DB = 4.0  # of single indoor readings about their mean
USUAL_PERSISTENCE = (0.4, 3.0)  # indoors: the share, and metres
WILD_SIGMAS = 12.0  # the filter sets such readings aside by itself, so they must not shape the law
LEAST_GAIN = 0.004  # in log density a reading, for each parameter that a law adds
LEAST_SHARE = 0.02  # no model is exact
CORRELATIONS_M = np.geomspace(0.05, 10, 47)
LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
VELOCITY_OVER_S = 0.5  # long enough to hide the truth's jitter, short enough to keep turns
MEMORY_S = (1.0, WALKING.heading_memory_s)  # an installer walks straighter than anyone will later
LEAST_SPEED_M_S = 0.1


class Law(NamedTuple):
    """Errors are `shift + scale * z`, with z drawn from `noise`."""

    noise: Noise
    shift: float
    scale: float


UNSEEN_LAW = Law(StudentT(6.0), 0.0, 0.85)  # of about unit variance, with the tails of most radios


class NoiseFit(NamedTuple):
    """For each anchor, in its readings' unit."""

    size: np.ndarray
    """The standard deviation of the errors that were seen, were they Gaussian."""
    unseen: np.ndarray
    """That of single readings about a survey's means, which is assumed."""
    shift: np.ndarray
    scale: np.ndarray
    keys: list[dict[str, Any]]
    """Its `Anchor` fields."""


def fit_noise(plain: PlainFit, errors: np.ndarray) -> NoiseFit:
    """From held-out errors. Anchors of one kind share a law and its correlation, each with its own sigma."""
    samples, tested = plain.samples, plain.samples.fold >= 0
    size, (unseen, shift, scale) = plain.sigmas(errors, tested), np.zeros((3, plain.size))
    keys: list[dict[str, Any]] = [{} for _ in size]
    for kind in set(plain.kinds):
        alike = plain.kinds == kind
        rows = unobstructed(plain, tested & alike[samples.anchor])
        z = (errors / plain.noisier / size[samples.anchor])[rows]
        share, correlation_m = fit_persistence(samples[rows], z)
        law = fit_law(z, may_lean=kind in ("rss", "range"))
        if samples[rows].are_means:
            unseen[alike], law = FADING_DB if kind == "rss" else size[alike], UNSEEN_LAW
            share = float(np.mean(size[alike] ** 2 / (size**2 + unseen**2)[alike]))
        shift[alike], scale[alike] = law.shift * size[alike], law.scale * np.hypot(size, unseen)[alike]
        if kind == "tdoa":  # each difference holds the reference's noise as well as the anchor's own
            common = np.median(scale[alike]) ** 2 / 2
            scale[alike] = np.sqrt(np.maximum(scale[alike] ** 2 - common, common / 4))
        shared = {"noise": law.noise, "persistent_share": share, "correlation_m": correlation_m}
        for channel in np.flatnonzero(alike):
            keys[channel] = shared | {"sigma": float(scale[channel])}
    return NoiseFit(size, unseen, shift, scale, keys)


def unobstructed(plain: PlainFit, rows: np.ndarray) -> np.ndarray:
    """Those of these rows that walls have made no noisier, if there are enough."""
    clear = rows & (plain.noisier == 1)
    return clear if clear.sum() >= FEWEST_ERRORS else rows


def fit_law(errors: np.ndarray, may_lean: bool) -> Law:
    """The likeliest law for errors of about unit size; a simpler one wins a near tie."""
    errors = errors[np.abs(errors) < WILD_SIGMAS]
    if len(errors) < FEWEST_ERRORS or errors.std() < 0.1:
        return UNSEEN_LAW
    errors = np.sort(errors)[:: math.ceil(len(errors) / MOST_ERRORS)]
    side = float(np.sign(errors.mean() - np.median(errors)))
    families: list[tuple[Callable[..., Noise], list[float], list[tuple[float, float]]]] = [
        (lambda: GAUSSIAN, [], []),
        (StudentT, [5.0], [(2.5, 50.0)]),
        *[(LosMixture, [0.15, side, 2.0], [(0.01, 0.45), (-10.0, 10.0), (1.0, 10.0)])] * may_lean,
    ]
    best, least = Law(GAUSSIAN, 0.0, 1.0), math.inf
    for make, start, bounds in families:

        def cost(values: np.ndarray, make: Callable[..., Noise] = make) -> float:
            shift, scale, *shape = values
            return math.log(scale) - make(*shape).log_density((errors - shift) / scale).mean()

        found = minimize(cost, [0.0, 0.8, *start], bounds=[(-3, 3), (0.05, 5), *bounds], method="L-BFGS-B")
        if (penalised := found.fun + len(start) * max(LEAST_GAIN, 3 / len(errors))) < least:
            shift, scale, *shape = found.x.tolist()
            best, least = Law(make(*(round(value, 3) for value in shape)), shift, scale), penalised
    return best


def fit_persistence(samples: Samples, errors: np.ndarray) -> tuple[float, float]:
    """The share and the distance of `share * exp(-distance / correlation_m)`, for errors along walks."""
    if len(samples) < FEWEST_ERRORS or samples.are_means:
        return USUAL_PERSISTENCE
    run = groups(samples.stretch, samples.anchor)
    order = np.lexsort((samples.time_s, run))
    run, xy, z = run[order], samples.xy_m[order], np.clip(errors[order] - errors.mean(), -3, 3)
    z /= z.std() + 1e-9
    counts, products = np.zeros((2, len(CORRELATIONS_M) + 1))
    for lag in LAGS:
        same = run[lag:] == run[:-lag]
        band = CORRELATIONS_M.searchsorted(np.hypot(*(xy[lag:] - xy[:-lag])[same].T))
        counts += np.bincount(band, minlength=len(counts))
        products += np.bincount(band, (z[lag:] * z[:-lag])[same], len(counts))
    shapes = np.exp(-np.append(CORRELATIONS_M, np.inf) / CORRELATIONS_M[:, None])
    shares = np.clip(shapes @ products / (shapes**2 @ counts + 1e-9), LEAST_SHARE, 0.98)
    best = np.argmin(shares**2 * (shapes**2 @ counts) - 2 * shares * (shapes @ products))
    return float(shares[best]), float(CORRELATIONS_M[best])


def fit_motion(paths: Iterable[Positions]) -> Motion:
    velocities = [
        np.diff(path.at(np.arange(path.time_s[0], path.time_s[-1], VELOCITY_OVER_S)), axis=0)
        / VELOCITY_OVER_S
        for path in paths
    ]
    lags = np.arange(int(MEMORY_S[1] / VELOCITY_OVER_S) + 1)
    products = [
        np.concatenate([np.vecdot(v[lag:], v[: max(len(v) - lag, 0)]) for v in velocities]) for lag in lags
    ]
    if not len(products[-1]):
        return WALKING
    alike = np.array([product.mean() for product in products])
    forgotten = np.flatnonzero(alike <= alike[0] / math.e)
    memory_s = forgotten[0] * VELOCITY_OVER_S if len(forgotten) else MEMORY_S[1]
    return Motion(max(math.sqrt(alike[0]), LEAST_SPEED_M_S), float(max(memory_s, MEMORY_S[0])))
