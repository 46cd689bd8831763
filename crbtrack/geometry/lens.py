"""Lens distortion on the normalised image plane (x/z, y/z), with OpenCV's coefficients."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.errors import InputError

LensModel = Literal["pinhole", "fisheye"]
COEFFICIENT_COUNTS = {"pinhole": (0, 4, 5, 8, 12, 14), "fisheye": (0, 4)}
WIDEST_RAY_DEG = 88.0  # the normalised plane cannot hold a ray at 90 degrees to the axis
UNDISTORT_STEPS = 8  # each removes most of the tangential error that the last one left

Terms = tuple[float, ...]
"""Twelve coefficients, then whether the lens is a fisheye, and whether it is decentred."""


class Lens:
    """Pinhole: k1, k2, p1, p2, k3 to k6, s1 to s4. Fisheye (equidistant): k1 to k4."""

    def __init__(self, coefficients: ArrayLike = (), model: LensModel = "pinhole") -> None:
        values = np.asarray(coefficients, float).ravel()
        if model not in COEFFICIENT_COUNTS:
            raise InputError(f"The lens is 'pinhole' or 'fisheye', not {model!r}.")
        if len(values) not in COEFFICIENT_COUNTS[model] or not np.isfinite(values).all():
            counts = " or ".join(map(str, COEFFICIENT_COUNTS[model][1:]))
            raise InputError(f"dist of a {model} lens has {counts} finite numbers, not {values.tolist()}.")
        if values[12:].any():
            raise InputError("dist describes a tilted sensor, which is not supported.")
        self.model, is_fisheye = model, model == "fisheye"
        self._is_decentred = not is_fisheye and bool(values[2:4].any() or values[8:].any())
        padded = np.pad(values, (0, 14 - len(values))).tolist()
        self.terms: Terms = (*padded[:12], float(is_fisheye), float(self._is_decentred))

    @property
    def max_radius(self) -> float:
        """Past this radius the polynomial folds back, and would put unseen points inside the image."""
        return float(self._radii[0][-1])

    def distort(self, points: np.ndarray) -> np.ndarray:
        return np.stack(distorted(self.terms, self.max_radius, points[..., 0], points[..., 1]), axis=-1)

    def undistort(self, points: np.ndarray) -> np.ndarray:
        """NaN where no ray within `max_radius` lands."""
        radial = points
        for _ in range(UNDISTORT_STEPS if self._is_decentred else 0):
            # A step may overshoot the range although the answer lies within it.
            ideal = self._undo_radial(radial, past_range=self.max_radius)
            shifts = decentring(self.terms, self.max_radius, ideal[..., 0], ideal[..., 1])
            radial = points - np.stack(shifts, axis=-1)
        return self._undo_radial(radial, past_range=np.nan)

    def _undo_radial(self, points: np.ndarray, past_range: float) -> np.ndarray:
        ideal_radii, distorted_radii = self._radii
        radius = np.interp(
            np.hypot(points[..., 0], points[..., 1]), distorted_radii, ideal_radii, right=past_range
        )
        return points / radial_gain(self.terms, radius**2)[..., None]

    @cached_property
    def _radii(self) -> tuple[np.ndarray, np.ndarray]:
        """Ideal and distorted radii, for as long as one grows with the other."""
        ideal = np.tan(np.radians(np.linspace(0, WIDEST_RAY_DEG, 8192)))
        bent = ideal * radial_gain(self.terms, ideal**2)
        # Decentring folds the image sooner. Its slope is under 6 |p| r; twice that lets `undistort` converge.
        least_slope = 12 * np.hypot(self.terms[2], self.terms[3]) * ideal[1:] if self._is_decentred else 0
        folds = np.flatnonzero(np.diff(bent) <= least_slope * np.diff(ideal))
        end = folds[0] + 1 if len(folds) else len(ideal)
        return ideal[:end], bent[:end]


# These take arrays or numbers: `body.py` compiles them into its loops.


def distorted(terms: Terms, max_radius: float, x: Any, y: Any) -> tuple[Any, Any]:
    """Past `max_radius` the distortion is held at its last value, so that it never folds."""
    gain = radial_gain(terms, np.minimum(x * x + y * y, max_radius * max_radius))
    if not terms[13]:
        return x * gain, y * gain
    dx, dy = decentring(terms, max_radius, x, y)
    return x * gain + dx, y * gain + dy


def radial_gain(terms: Terms, squared: Any) -> Any:
    if terms[12]:
        k1, k2, k3, k4 = terms[:4]
        radius = np.maximum(np.sqrt(squared), 1e-9)
        angle = np.arctan(radius)
        a2 = angle * angle
        return angle / radius * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4))))
    k1, k2, _, _, k3, k4, k5, k6 = terms[:8]
    gain = 1 + squared * (k1 + squared * (k2 + squared * k3))
    return gain / (1 + squared * (k4 + squared * (k5 + squared * k6))) if k4 or k5 or k6 else gain


def decentring(terms: Terms, max_radius: float, x: Any, y: Any) -> tuple[Any, Any]:
    (p1, p2), (s1, s2, s3, s4) = terms[2:4], terms[8:12]
    excess = np.maximum(np.sqrt(x * x + y * y) / max_radius, 1.0)
    x, y = x / excess, y / excess
    r2 = x * x + y * y
    dx = 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + s2 * r2)
    dy = 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + s4 * r2)
    return dx, dy
