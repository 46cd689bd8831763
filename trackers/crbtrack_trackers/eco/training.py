"""Solving for the filter: with the projection on the first frame, and alone on the mixture afterwards.

The loss is the weighted sum over samples of |sum of filter x sample over channels - label|², plus
|penalty x filter|². Its normal equations are solved by conjugate gradients, from the last solution.
"""

from collections.abc import Callable

import numpy as np

from crbtrack.compiling import compiled
from crbtrack_trackers.eco.fourier import Domain

GAUSS_NEWTON_STEPS, FIRST_ITERATIONS = 4, 12  # a third of the published work, which keeps `start` quick
PROJECTION_PENALTY = 1e-7


def conjugate_gradients(
    apply: Callable[[np.ndarray], np.ndarray],
    wanted: np.ndarray,
    start: np.ndarray,
    diagonal: np.ndarray,
    counts: np.ndarray,
    iterations: int,
) -> np.ndarray:
    """Approach `apply(x) = wanted`, preconditioned by `diagonal`; `counts` weighs the inner product."""
    solution, residual = start.copy(), wanted - apply(start)
    direction, last_fit, inverse = np.zeros_like(start), 1.0, 1 / diagonal
    for _ in range(iterations):
        step = residual * inverse
        fit = float(np.vdot(residual * counts, step).real)
        direction = step + fit / last_fit * direction
        change = apply(direction)
        curvature = float(np.vdot(direction * counts, change).real)
        if min(fit, curvature) < 1e-25:  # solved, or a blank sample
            break
        solution += fit / curvature * direction
        residual -= fit / curvature * change
        last_fit = fit
    return solution


def train_filter(
    domain: Domain, filters: np.ndarray, samples: np.ndarray, weights: np.ndarray, iterations: int
) -> np.ndarray:
    """Improve the filters (channels, ...) on weighted samples (n, channels, ...)."""
    flat = samples.reshape(*samples.shape[:2], -1)

    def apply(trial: np.ndarray) -> np.ndarray:
        result = domain.penalise(domain.penalise(trial))
        _add_data_term(flat, weights, trial.reshape(len(trial), -1), result.reshape(len(trial), -1))
        return result

    parts = samples.view(np.float32).reshape(len(samples), -1)
    mean = (weights @ parts).view(np.complex64).reshape(filters.shape)
    power = _mean_power(flat, weights).reshape(filters.shape)
    wanted = mean.conj() * domain.label
    return conjugate_gradients(apply, wanted, filters, _diagonal(domain, power), domain.counts, iterations)


def train_jointly(domain: Domain, raw: np.ndarray, projection: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The filters and the projection (raw channels, channels) that together fit one raw sample.

    Entries of the projection that start at zero stay there, which keeps the kinds of feature apart.
    """
    free = projection != 0
    filters = np.zeros((projection.shape[1], *raw.shape[1:]), np.complex64)
    for _ in range(GAUSS_NEWTON_STEPS):
        filters, projection = gauss_newton_step(domain, raw, filters, projection, free)
    # The linearised product can be far from the real one, so the filter is fitted to the final projection.
    sample = np.tensordot(projection.T, raw, 1)[None]
    return train_filter(domain, filters, sample, np.ones(1, np.float32), FIRST_ITERATIONS), projection


def gauss_newton_step(
    domain: Domain, raw: np.ndarray, filters: np.ndarray, projection: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve for new filters and a change in the projection, with their product linearised."""
    raw_parts = raw.view(np.float32).reshape(len(raw), -1)

    def project(matrix: np.ndarray) -> np.ndarray:
        return (matrix.T @ raw_parts).view(np.complex64).reshape(filters.shape)

    def pack(filter_part: np.ndarray, projection_part: np.ndarray) -> np.ndarray:
        return np.concatenate([filter_part.ravel(), projection_part.ravel()])

    def unpack(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        change = np.ascontiguousarray(vector[filters.size :].real).reshape(projection.shape)
        return vector[: filters.size].reshape(filters.shape), change

    def pull_back(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        through_filters = (counted_filters * scores).view(np.float32).reshape(len(filters), -1)
        return sample_conjugate * scores, raw_parts @ through_filters.T * free

    def apply(vector: np.ndarray) -> np.ndarray:
        trial, change = unpack(vector)
        to_filters, to_projection = pull_back((sample * trial + project(change) * filters).sum(axis=0))
        penalised = domain.penalise(domain.penalise(trial))
        return pack(to_filters + penalised, to_projection + PROJECTION_PENALTY * change)

    sample = project(projection)
    sample_conjugate, counted_filters = sample.conj(), filters.conj() * domain.counts
    to_filters, to_projection = pull_back(domain.label)
    label_energy = float((domain.counts * domain.label**2).sum())
    projection_diagonal = np.full_like(projection, 40 * (2 * label_energy / len(raw) + PROJECTION_PENALTY))
    solution = conjugate_gradients(
        apply,
        wanted=pack(to_filters, to_projection - PROJECTION_PENALTY * projection),
        start=pack(filters, np.zeros_like(projection)),
        diagonal=pack(_diagonal(domain, abs(sample) ** 2), projection_diagonal),
        counts=pack(np.broadcast_to(domain.counts, filters.shape), np.ones_like(projection)),
        iterations=FIRST_ITERATIONS,
    )
    new_filters, change = unpack(solution)
    return new_filters, projection + change


def _diagonal(domain: Domain, power: np.ndarray) -> np.ndarray:
    """The published preconditioner, from the samples' power spectrum."""
    return 0.75 * (0.75 * power + 0.25 * power.mean(axis=0)) + 0.25 * domain.penalty_energy


@compiled()
def _mean_power(samples: np.ndarray, weights: np.ndarray) -> np.ndarray:
    count, channels, frequencies = samples.shape
    power = np.zeros((channels, frequencies), np.float32)
    for n in range(count):
        for c in range(channels):
            for k in range(frequencies):
                power[c, k] += weights[n] * (samples[n, c, k].real ** 2 + samples[n, c, k].imag ** 2)
    return power


@compiled()
def _add_data_term(samples: np.ndarray, weights: np.ndarray, filters: np.ndarray, out: np.ndarray) -> None:
    """Add each sample's conjugate times its weighted score, while the sample is still in the cache."""
    count, channels, frequencies = samples.shape
    scores = np.empty(frequencies, np.complex64)
    for n in range(count):
        for k in range(frequencies):
            scores[k] = 0
        for c in range(channels):
            for k in range(frequencies):
                scores[k] += samples[n, c, k] * filters[c, k]
        for k in range(frequencies):
            scores[k] *= weights[n]
        for c in range(channels):
            for k in range(frequencies):
                out[c, k] += samples[n, c, k].conjugate() * scores[k]
