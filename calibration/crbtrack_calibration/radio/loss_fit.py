"""The losses of walls and slabs, fitted together with the path loss (the multi-wall model).

    value = level + gain * basis - crossings @ losses + shadowing + fading

This is generalised least squares on patches of floor, with each anchor's level and gain integrated out.
Shadowing is correlated over metres, so readings near each other count as little more than one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.spatial.distance import cdist

from crbtrack.radio.kinds import MOST_LOSS_DB
from crbtrack.site import Site
from crbtrack_calibration.radio.noise_fit import fit_persistence
from crbtrack_calibration.radio.partitions import Partitions
from crbtrack_calibration.radio.plain_fit import (
    EXPONENT_SPREAD,
    OWN_EXPONENT_SPREAD,
    OWN_LEVEL_SPREAD_DB,
    PATCH_M,
    USUAL_EXPONENT,
    Lines,
    PlainFit,
)
from crbtrack_calibration.radio.samples import SURVEY, groups

# As shares of a stated loss: the error that it shares with its like, and its own.
SHARED_SPREAD, OWN_SPREAD = 0.7, 0.3
LEAST_LOSS_DB = 1.0  # added to a stated loss for those shares, so that a stated 0 can grow
ALIKE_RATIO = 1.3  # losses this near each other are probably of one material
OWN_DOF, OWN_ROUNDS = 3.0, 4  # own errors have heavy tails: one wall may hide a lift shaft
CONTRADICTED_SIGMAS = 1.5
ROUNDS = 3
MOST_PATCHES = 300  # for each anchor
CLIP_SIGMAS = 3.0
LEAST_SHARE, LEAST_PATCH_DB = 0.1, 0.5  # no building is exactly its plan
FAINTEST_QUANTILE, AUDIBLE_SIGMAS = 0.002, 2.0
UNKNOWN_LEVEL_DB = 100.0


class Losses(NamedTuple):
    """Arrays have an entry for each partition."""

    partitions: Partitions
    fitted_db: np.ndarray
    sigma_db: np.ndarray
    is_crossed: np.ndarray
    layers_db: np.ndarray
    """(layers, partitions). The last is for the site: the stated losses, unless the data contradicts one."""
    taken_db: np.ndarray
    """(layers, samples): what each layer's partitions take from each signal strength."""

    def site(self, layer: int = -1) -> Site:
        return replace(self.partitions.site, building=self.partitions.building(self.layers_db[layer]))


def fit_losses(plain: PlainFit, trusted: np.ndarray) -> Losses | None:
    """None if no trusted signal strength came through a wall or a slab."""
    samples, is_level = plain.samples, (plain.kinds == "rss")[plain.samples.anchor]
    if not (plain.site.sheet.obstacles and is_level.any()):
        return None
    partitions = Partitions(plain.site)
    crossings = sparse.diags_array(is_level.astype(float)) @ partitions.crossings(samples)
    is_crossed = (trusted[samples.anchor] @ crossings > 0) & partitions.is_passable
    if not is_crossed.any():
        return None
    fitted_db = stated_db = partitions.stated_db
    for _ in range(ROUNDS):  # the noise, and which readings are too faint, depend on the losses
        lines = plain.fit(np.ones(len(samples), bool), trusted, loss_db=crossings @ fitted_db)
        patches = _Patches(plain, lines, crossings, is_level & trusted[samples.anchor])
        information, score = patches.normal_equations(samples.layers - 1, fitted_db)
        fitted_db, prior = _posterior(partitions, information, score, fitted_db)
    sigma_db = np.sqrt(np.diag(np.linalg.inv(information + prior)))
    # So that calibrating again on the same data, which then agrees with them, leaves the losses alone.
    is_contradicted = (np.abs(fitted_db - stated_db) > CONTRADICTED_SIGMAS * sigma_db).any()
    final_db = np.where(is_contradicted & partitions.is_passable, fitted_db.round(1), stated_db)
    layers_db, pull = [], score - information @ final_db
    for fold in range(samples.layers - 1):  # one Newton step takes a fold's evidence back out
        information, score = patches.normal_equations(fold, fitted_db)
        step_db = np.linalg.solve(information + prior, score - information @ final_db - pull)
        layers_db.append(np.maximum(final_db + step_db, 0))
    layers = np.array([*layers_db, final_db])
    taken_db = np.minimum(crossings @ layers.T, MOST_LOSS_DB).T
    return Losses(partitions, fitted_db, sigma_db, is_crossed, layers, taken_db)


def _posterior(
    partitions: Partitions, information: np.ndarray, score: np.ndarray, last_db: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The likeliest losses that are not below 0, and the precision of the prior that gave them."""
    stated_db, size_db = partitions.stated_db, partitions.stated_db + LEAST_LOSS_DB
    alike = np.exp(-0.5 * (np.log(size_db[:, None] / size_db) / np.log(ALIKE_RATIO)) ** 2)
    alike *= partitions.is_slab[:, None] == partitions.is_slab
    shared = SHARED_SPREAD**2 * np.outer(size_db, size_db) * alike
    own = usual = (OWN_SPREAD * np.maximum(size_db, last_db + LEAST_LOSS_DB)) ** 2
    for _ in range(OWN_ROUNDS):  # expectation-maximisation for Student's t
        prior = np.linalg.inv(shared + np.diag(own))
        covariance = np.linalg.inv(information + prior)
        to_own = own[:, None] * prior
        errors_db = to_own @ covariance @ (score - information @ stated_db)
        variances = own * (1 - np.diag(to_own)) + np.vecdot(to_own @ covariance, to_own)
        own = (OWN_DOF * usual + errors_db**2 + variances) / (OWN_DOF + 1)
    root = cholesky(information + prior)
    return nnls(root, solve_triangular(root, score + prior @ stated_db, trans="T"))[0], prior


class _Patches:
    """Each anchor's readings, averaged over patches of floor that lie behind the same walls."""

    def __init__(self, plain: PlainFit, lines: Lines, crossings: sparse.csr_array, used: np.ndarray) -> None:
        samples, residuals = plain.samples, plain.residuals(lines)
        sigma = plain.sigmas(residuals)
        sigma = np.maximum(sigma, np.median(sigma[samples.anchor[used]]))
        limit = CLIP_SIGMAS * sigma[samples.anchor]
        # Receivers drop what is too faint, so what they do hear there makes walls seem thinner than they are.
        faintest = np.quantile(samples.value[used], FAINTEST_QUANTILE)
        audible = used & (samples.value - residuals > faintest + AUDIBLE_SIGMAS * sigma[samples.anchor])
        rows = np.flatnonzero(audible if audible.sum() > used.sum() / 5 else used)
        left, samples, crossings = np.clip(residuals, -limit, limit)[rows], samples[rows], crossings[rows]
        share, correlation_m = fit_persistence(samples, left / sigma[samples.anchor])
        share, patch_m = max(share, LEAST_SHARE), PATCH_M
        keys = (samples.anchor, samples.fold, samples.stretch == SURVEY, crossings.sum(axis=1).round())
        while True:
            patch = groups(*keys, *(samples.xy_m // patch_m).T)
            first = np.unique(patch, return_index=True)[1]
            if np.bincount(samples.anchor[first]).max() <= MOST_PATCHES or patch_m > 100 * PATCH_M:
                break
            patch_m *= 1.3
        weight = np.bincount(patch, samples.weight)
        mean = sparse.csr_array((samples.weight / weight[patch], (patch, np.arange(len(patch)))))
        xy_m, basis, counts = mean @ samples.xy_m, mean @ plain.basis[rows], mean @ crossings
        left, surveyed, anchor = mean @ left, samples.stretch[first] == SURVEY, samples.anchor[first]
        usual_level = np.median(lines.level[anchor])
        open_left = left + lines.level[anchor] - usual_level + (lines.gain[anchor] - USUAL_EXPONENT) * basis
        self._size, self._anchors = crossings.shape[1], []
        for own in np.split(np.arange(len(first)), np.flatnonzero(np.diff(anchor)) + 1):
            variance, crossed = sigma[anchor[own[0]]] ** 2, np.unique(counts[own].indices)
            covariance = variance * share * np.exp(-cdist(xy_m[own], xy_m[own]) / correlation_m)
            covariance += np.diag(variance * (1 - share) / weight[own] + LEAST_PATCH_DB**2)
            covariance += OWN_LEVEL_SPREAD_DB**2 + OWN_EXPONENT_SPREAD**2 * np.outer(basis[own], basis[own])
            # After the losses come the site's level, a survey's own level, the site's exponent and the data.
            common = (np.ones(len(own)), surveyed[own], basis[own], open_left[own])
            table = np.column_stack([-counts[own][:, crossed].toarray(), *common])
            columns = np.append(crossed, self._size + np.arange(len(common)))
            self._anchors.append((samples.fold[first[own]], covariance, table, columns))

    def normal_equations(self, without_fold: int, at_db: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`information @ losses = score`. `at_db` are the losses that the lines were fitted with."""
        size = self._size
        sums = np.diag([*np.zeros(size), UNKNOWN_LEVEL_DB**-2, UNKNOWN_LEVEL_DB**-2, EXPONENT_SPREAD**-2, 0])
        for fold, covariance, table, columns in self._anchors:
            if (kept := fold != without_fold).any():
                root = cholesky(covariance[np.ix_(kept, kept)], lower=True)
                white = solve_triangular(root, table[kept], lower=True)
                sums[np.ix_(columns, columns)] += white.T @ white
        common = slice(size, -1)
        sums -= sums[:, common] @ np.linalg.solve(sums[common, common], sums[common])
        return sums[:size, :size], sums[:size, -1] + sums[:size, :size] @ at_db
