"""Position fixes, singly and in batches, against scipy.optimize.least_squares, on one thread."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import time

import numpy as np
import shapely
from scipy.optimize import least_squares

from crbtrack.geometry.floor import random_points
from crbtrack.radio.kinds import Aoa, Range, Rss, Tdoa
from crbtrack.radio.solver import Solver

RISE_M = 1.5
BATCH_READINGS, LOOP, ROUNDS = 600_000, 200, 5
LAYOUTS = {4: (2, 2, 12, 10), 8: (4, 2, 20, 12), 32: (8, 4, 29, 25), 160: (16, 10, 70, 50)}  # and metres
CASES = [(Rss, 3, 32), (Rss, 7, 32), (Rss, 11, 32), *((Rss, 5, count) for count in (4, 8, 160))]
CASES += [(kind, sigma, count) for kind, sigma in ((Range, 0.3), (Tdoa, 0.3), (Aoa, 5)) for count in LAYOUTS]


def scipy_fix(kind, anchors, readings):
    """The peer: an analytic Jacobian, started at the three nearest anchors' centroid, or for bearings all."""

    def residuals(xy):
        offsets = xy - anchors
        if kind is Aoa:
            return (np.degrees(np.arctan2(offsets[:, 1], offsets[:, 0])) - readings + 180) % 360 - 180
        squared = (offsets**2).sum(axis=1) + RISE_M**2
        if kind is Rss:
            return -50 - 15 * np.log10(squared) - readings
        errors = np.sqrt(squared) - readings
        return errors - errors.mean() if kind is Tdoa else errors

    def jacobian(xy):
        offsets = xy - anchors
        squared = (offsets**2).sum(axis=1, keepdims=True)
        if kind is Aoa:
            return np.degrees(offsets[:, ::-1] * (-1, 1) / squared)
        if kind is Rss:
            return -30 / np.log(10) * offsets / (squared + RISE_M**2)
        ways = offsets / np.sqrt(squared + RISE_M**2)
        return ways - ways.mean(axis=0) if kind is Tdoa else ways

    near = anchors if kind is Aoa else anchors[np.argsort(-readings if kind is Rss else readings)[:3]]
    return least_squares(residuals, near.mean(axis=0), jacobian).x


def timed(work, *arguments):
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def rmse(estimates, truth):
    return np.sqrt(np.nanmean(((estimates - truth[: len(estimates)]) ** 2).sum(axis=1)))


rng = np.random.default_rng(1)
print(
    "| Kind, σ | Anchors | SciPy (µs) | One at a time (µs) | Times as fast | Batched (µs) | Times as fast "
    "| RMSE (m) | SciPy's (m) |\n" + "|---" * 9 + "|"
)
for kind, sigma, count in CASES:
    columns, rows, width_m, depth_m = LAYOUTS[count]
    anchors = np.array(
        [(x, y) for x in np.linspace(0, width_m, columns) for y in np.linspace(0, depth_m, rows)]
    )
    model, area = (
        kind(np.column_stack([anchors, np.full(count, 1 + RISE_M)]), sigma),
        shapely.box(0, 0, width_m, depth_m),
    )
    truth = random_points(area, BATCH_READINGS // count, rng)
    readings, solver = model.sample(truth, rng), Solver(model, area)
    seconds_a_fix, looped = [], []
    for part in np.split(readings[: LOOP * ROUNDS], ROUNDS):
        fixes, batch_s = timed(solver.solve, readings)
        answers, scipy_s = timed(list, (scipy_fix(kind, anchors, one) for one in part))
        single_s = timed(list, map(solver.solve, part))[1]
        seconds_a_fix.append((batch_s / len(truth), single_s / LOOP, scipy_s / LOOP))
        looped += answers
    batched, single, peer = np.median(seconds_a_fix, axis=0) * 1e6
    print(
        f"| `{kind.__name__}`, {sigma} | {count} | {peer:.0f} | {single:.0f} | {peer / single:.0f} "
        f"| {batched:.1f} | {peer / batched:.0f} | {rmse(fixes.xy_m[: len(looped)], truth):.2f} "
        f"| {rmse(np.array(looped), truth):.2f} |"
    )
