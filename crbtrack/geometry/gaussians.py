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


def as_measurement(
    prior: np.ndarray, shift: np.ndarray, spread: np.ndarray, most_left: float = MOST_LEFT
) -> tuple[np.ndarray, np.ndarray]:
    """The innovation and noise of the measurement that would move a prior by `shift`, and leave `spread`."""
    root = np.linalg.cholesky(prior)
    whiten = np.linalg.inv(root)
    left, axes = np.linalg.eigh(whiten @ spread @ whiten.mT)
    left, back = np.clip(left, 1e-4, most_left), root @ axes
    along = (axes.mT @ whiten @ shift[..., None])[..., 0]
    innovation = (back @ (along / (1 - left))[..., None])[..., 0]
    return innovation, back * (left / (1 - left))[..., None, :] @ back.mT
