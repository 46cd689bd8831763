"""Bayes' rule for each hypothesis's lasting errors, compiled. Arrays are (heard, hypotheses), of float32.

The innermost loop is always over the hypotheses, so that the processor takes many at once.
"""

import math

import numpy as np

from crbtrack.compiling import in_loops, kernel
from crbtrack.radio.losses import doubt_db2

FAULT_WIDTH_SIGMAS = np.float32(20)  # a spike, like a faulty reading, is anywhere in this width
FAULT_CREDIT = 1.3  # in log-likelihood: one fault, once found, costs little more, or a wrong place would win
OUTLYING_SIGMAS = np.float32(3)  # a reading this far out counts half in a regression
# Of what a reading seems to tell of the offset: the rest is the shadowing that it shares.
OFFSET_LEARNING = 0.3
SUREST_FAULT, ONE = np.float32(1 - 1e-4), np.float32(1)
LOGS_EVERY = 24  # readings whose densities are multiplied together before a logarithm is taken

in_loops(doubt_db2)


@kernel
def add_doubt(residuals: np.ndarray, loss_db: np.ndarray, is_level: np.ndarray) -> None:
    """Add the doubt about these losses to the residuals' persistent variance."""
    for h in range(len(loss_db)):
        scale, persistent, own, level = residuals[1, h], residuals[2, h], loss_db[h], is_level[h]
        for n in range(len(own)):
            persistent[n] += np.float32(doubt_db2(own[n], level)) / (scale[n] * scale[n])


@kernel
def innovate(
    errors: np.ndarray,
    rows: np.ndarray,
    kinds: np.ndarray,
    moments: np.ndarray,
    white: np.ndarray,
    residuals: np.ndarray,
    unknowns: np.ndarray,
    offsets: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each reading's innovation, in units of its `width`; that width; and the design (k, heard, n).

    `residuals` stacks z, its scale, its persistent variance and its blur. The design's first rows are for the
    tag's offsets, of which each channel has the one in `kinds`, or none if that is -1.
    """
    _, heard, count = residuals.shape
    innovation, width = np.empty((heard, count), np.float32), np.empty((heard, count), np.float32)
    design = np.zeros((offsets + len(unknowns), heard, count), np.float32)
    for h in range(heard):
        z, scale, persistent, blur = residuals[0, h], residuals[1, h], residuals[2, h], residuals[3, h]
        shadow, variance, own, wide = errors[rows[h]], errors[rows[h] + 1], innovation[h], width[h]
        mean, deviation, noise, kind = moments[h, 0], moments[h, 1], white[h], kinds[h]
        for n in range(count):
            wide[n] = np.sqrt(noise + persistent[n] * variance[n] + blur[n])
        for n in range(count):
            own[n] = (z[n] - mean - np.sqrt(persistent[n]) * deviation * shadow[n]) / (wide[n] * deviation)
        if kind >= 0:
            offset, spread, column = errors[kind], errors[offsets + kind], design[kind, h]
            for n in range(count):
                reach = ONE / (scale[n] * wide[n] * deviation)
                own[n] -= reach * offset[n]
                column[n] = reach * np.sqrt(spread[n])
        for k in range(len(unknowns)):
            for n in range(count):
                design[offsets + k, h, n] = unknowns[k, h, n] / (wide[n] * deviation)
    return innovation, width, design


@kernel
def regress(
    design: np.ndarray, values: np.ndarray, errors: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Robust Bayesian regression of `values` on `design`, with a unit prior. Faulty anchors have no say.

    Returns what is left of the values, the posterior's mean (k, n) and covariance (k, k, n), and the log of
    the Occam factor.
    """
    size, heard, count = design.shape
    left, shift, spread = values.copy(), np.zeros((size, count)), np.zeros((size, size, count))
    weight, occam = np.empty(count, np.float32), np.zeros(count)
    for again in range(min(size, 2)):
        spread, pull = np.zeros((size, size, count)), np.zeros((size, count))
        for h in range(heard):
            fault, rest, value = errors[rows[h] + 2], left[h], values[h]
            weight[:] = ONE
            for i in range(0 if again else size):  # at first, the unknowns may explain a large residual
                for n in range(count):
                    weight[n] += design[i, h, n] * design[i, h, n]
            for n in range(count):
                out = rest[n] * rest[n] / (OUTLYING_SIGMAS * OUTLYING_SIGMAS * weight[n])
                weight[n] = (ONE - fault[n]) / (ONE + out * out)
            for i in range(size):
                column, own = design[i, h], pull[i]
                for n in range(count):
                    own[n] += weight[n] * column[n] * value[n]
                for j in range(size):
                    other, own = design[j, h], spread[i, j]
                    for n in range(count):
                        own[n] += weight[n] * column[n] * other[n]
        occam, shift, left = _invert_with_prior(spread), np.zeros((size, count)), values.copy()
        for i in range(size):
            own = shift[i]
            for j in range(size):
                for n in range(count):
                    own[n] += spread[i, j, n] * pull[j, n]
            for n in range(count):
                occam[n] -= own[n] * own[n] / 2
            for h in range(heard):
                column, rest = design[i, h], left[h]
                for n in range(count):
                    rest[n] -= column[n] * np.float32(own[n])
    return left, shift, spread, occam


@kernel
def _invert_with_prior(matrices: np.ndarray) -> np.ndarray:
    """Replace each A (k, k, n) by (I + A)^-1, by Gauss-Jordan. Returns half of that one's log determinant."""
    size, _, count = matrices.shape
    logs = np.empty(count)
    for n in range(count):
        determinant = 1.0
        for i in range(size):
            matrices[i, i, n] += 1
        for i in range(size):
            pivot, matrices[i, i, n] = matrices[i, i, n], 1.0
            determinant *= pivot
            for j in range(size):
                matrices[i, j, n] /= pivot
            for k in range(size):
                if k != i:
                    factor, matrices[k, i, n] = matrices[k, i, n], 0.0
                    for j in range(size):
                        matrices[k, j, n] -= factor * matrices[i, j, n]
        logs[n] = -math.log(determinant) / 2
    return logs


@kernel
def absorb(
    errors: np.ndarray,
    first: int,
    rows: np.ndarray,
    moments: np.ndarray,
    densities: np.ndarray,
    laws: np.ndarray,
    per_sigma: float,
    spikes: float,
    residuals: np.ndarray,
    innovation: np.ndarray,
    width: np.ndarray,
    log_likelihood: np.ndarray,
) -> np.ndarray:
    """Update the shadowing and the faults, and add to `log_likelihood`. Returns each one's count of outliers.

    `innovation` becomes the residuals with the shadowing left in. `densities` has a table for each noise law,
    with `per_sigma` entries in a sigma and zero in the middle. `spikes` is the share of stray readings.
    """
    heard, count = innovation.shape
    faults = np.zeros(count, np.float32)
    credit = np.zeros(count, np.float32)
    outliers = np.zeros(count, np.float32)
    sound, total, product = np.empty(count, np.float32), np.empty(count, np.float32), np.ones(count)
    stray, steps, middle = np.float32(spikes), np.float32(per_sigma), np.float32(densities.shape[1] // 2)
    for row in range(first + 2, len(errors), 3):
        for n in range(count):
            faults[n] += errors[row, n]
    for h in range(heard):
        shadow, variance, fault = errors[rows[h]], errors[rows[h] + 1], errors[rows[h] + 2]
        scale, persistent, own, wide = residuals[1, h], residuals[2, h], innovation[h], width[h]
        table, mean, deviation = densities[laws[h]], moments[h, 0], moments[h, 1]
        for n in range(count):
            at = (own[n] * deviation + mean) * steps
            at = middle + (at if abs(at) < middle else -middle)
            below = np.uint32(at)
            sound[n] = table[below] + (at - np.float32(below)) * (table[below + np.uint32(1)] - table[below])
        for n in range(count):
            anywhere = ONE / (FAULT_WIDTH_SIGMAS * (wide[n] if wide[n] > ONE else ONE))
            explained = sound[n] * (ONE - stray) * (ONE - fault[n]) / wide[n]
            total[n] = explained + (fault[n] + stray * (ONE - fault[n])) * anywhere
            sound[n], faulty = explained / total[n], fault[n] * anywhere / total[n]
            credit[n] += fault[n] * faulty
            fault[n] = faulty if faulty < SUREST_FAULT else SUREST_FAULT
        for n in range(count):
            outliers[n] += ONE - sound[n]
            product[n] *= total[n] / scale[n]
        for n in range(count):
            total[n] = np.sqrt(persistent[n]) / wide[n]
            sound[n] *= variance[n] * total[n]  # the Kalman gain
        for n in range(count):
            # A faulty anchor's shadowing is unknown again by the time that it recovers.
            kept, before = ONE - fault[n] * fault[n], shadow[n]
            shadow[n] = (before + sound[n] * own[n]) * kept
            variance[n] = ONE + (variance[n] * (ONE - sound[n] * total[n]) - ONE) * kept
            own[n] = (own[n] + total[n] * before) * wide[n]
        if h % LOGS_EVERY == LOGS_EVERY - 1 or h == heard - 1:
            for n in range(count):
                log_likelihood[n] += math.log(product[n] + 1e-300)
                product[n] = 1
    for n in range(count):
        log_likelihood[n] += FAULT_CREDIT * credit[n] / max(faults[n], ONE)
    return outliers


@kernel
def learn_offsets(errors: np.ndarray, offsets: int, shift: np.ndarray, spread: np.ndarray) -> None:
    for kind in range(offsets):
        for n in range(errors.shape[1]):
            errors[kind, n] += math.sqrt(errors[offsets + kind, n]) * shift[kind, n]
            errors[offsets + kind, n] /= 1 + OFFSET_LEARNING * (1 / spread[kind, kind, n] - 1)


@kernel
def add_means(
    outliers: np.ndarray,
    residuals: np.ndarray,
    errors: np.ndarray,
    speeds: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
) -> None:
    """Add weighted sums to `means`: of the outliers, the speeds, each residual, and each error."""
    narrow = np.empty(len(weights), np.float32)
    for n in range(len(weights)):
        narrow[n] = weights[n]
        means[0] += weights[n] * outliers[n]
        means[1] += weights[n] * speeds[n]
    for row in range(len(residuals) + len(errors)):
        own, total = residuals[row] if row < len(residuals) else errors[row - len(residuals)], np.float32(0)
        for n in range(len(own)):
            total += own[n] * narrow[n]
        means[2 + row] += total
