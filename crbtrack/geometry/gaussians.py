"""Gaussian algebra, batched over leading axes."""

from typing import NamedTuple

import numpy as np

MOST_LEFT = 0.9  # evidence that leaves more of the variance than this is taken to leave this much


class Gaussian(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


def squared_sigmas(gaps: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The squared Mahalanobis distances of gaps (..., k)."""
    return np.vecdot(gaps, np.linalg.solve(covariance, gaps[..., None])[..., 0])


def as_measurement(prior: np.ndarray, shift: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The innovation and noise of the measurement that would move a prior by `shift`, and leave `spread`."""
    whiten = np.linalg.inv(root := np.linalg.cholesky(prior))
    return from_whitened(root, (whiten @ shift[..., None])[..., 0], whiten @ spread @ whiten.mT, MOST_LEFT)


def from_whitened(
    root: np.ndarray, shift: np.ndarray, spread: np.ndarray, most_left: float
) -> tuple[np.ndarray, np.ndarray]:
    """The same, for a shift and a spread in the sigmas of a prior that has this Cholesky factor."""
    left, axes = np.linalg.eigh(spread)
    left, back = np.minimum(np.maximum(left, 1e-4), most_left), root @ axes
    gains = back / (1 - left)[..., None, :]
    return (gains @ axes.mT @ shift[..., None])[..., 0], gains * left[..., None, :] @ back.mT
