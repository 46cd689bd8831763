"""Batched position fixes against a loop over scipy.optimize.least_squares, on one thread."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import time

import numpy as np
import shapely
from scipy.optimize import least_squares

from crbtrack.geometry.floor import random_points
from crbtrack.radio.kinds import Rss
from crbtrack.radio.solver import Solver

WIDTH_M, DEPTH_M, RISE_M = 29.0, 25.0, 1.5
BATCH, LOOP, ROUNDS = 50_000, 500, 5
ANCHORS = np.array([(x, y) for x in np.linspace(0, WIDTH_M, 8) for y in np.linspace(0, DEPTH_M, 4)])


def scipy_fix(readings):
    """The peer: an analytic Jacobian, started at the strongest anchors' centroid."""

    def residuals(xy):
        return -50 - 15 * np.log10(((xy - ANCHORS) ** 2).sum(axis=1) + RISE_M**2) - readings

    def jacobian(xy):
        offsets = xy - ANCHORS
        return -30 / np.log(10) * offsets / ((offsets**2).sum(axis=1, keepdims=True) + RISE_M**2)

    return least_squares(residuals, ANCHORS[np.argsort(readings)[-3:]].mean(axis=0), jacobian).x


def timed(work, *arguments):
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def rmse(estimates, truth):
    return np.sqrt(((estimates - truth[: len(estimates)]) ** 2).sum(axis=1).mean())


area, rng = shapely.box(0, 0, WIDTH_M, DEPTH_M), np.random.default_rng(1)
print(
    "| σ (dB) | Batched (µs) | One at a time (µs) | SciPy (µs) | SciPy / batched | RMSE (m) | SciPy's (m) |"
)
print("|---" * 7 + "|")
for sigma in (3, 7, 11):
    model = Rss(np.column_stack([ANCHORS, np.full(len(ANCHORS), 1 + RISE_M)]), sigma)
    truth = random_points(area, BATCH, rng)
    readings, solver = model.sample(truth, rng), Solver(model, area)
    seconds_a_fix, looped = [], []
    for part in np.split(readings[: LOOP * ROUNDS], ROUNDS):
        fixes, batch_s = timed(solver.solve, readings)
        answers, scipy_s = timed(list, map(scipy_fix, part))
        single_s = timed(list, map(solver.solve, part))[1]
        seconds_a_fix.append((batch_s / BATCH, single_s / LOOP, scipy_s / LOOP))
        looped += answers
    batched, single, peer = np.median(seconds_a_fix, axis=0) * 1e6
    errors = f"{rmse(fixes.xy_m[: len(looped)], truth):.2f} | {rmse(np.array(looped), truth):.2f}"
    print(f"| {sigma} | {batched:.1f} | {single:.0f} | {peer:.0f} | {peer / batched:.0f} | {errors} |")
