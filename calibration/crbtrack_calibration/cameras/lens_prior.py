"""What is known of a lens before any points are seen: all of it, or only what lenses are like.

An unknown lens is described by values that are each standard normal beforehand. A dozen points cannot fix
them all, so those that they leave open stay near zero, and count in the stated error.
"""

from functools import cached_property
from itertools import product

import numpy as np

from crbtrack.geometry.lens import LensModel, distorted
from crbtrack_calibration.cameras.intrinsics import Intrinsics

# The values, in order.
FOCAL = 0
ASPECT = 1
CENTRE = slice(2, 4)
TANGENTIAL = slice(4, 6)
FLAWS = slice(1, 6)  # those three together
PROJECTION = 6
RIPPLE = slice(7, 10)
VALUE_COUNT = 10
WILDEST = 15  # a search through mistyped points may run far

USUAL_FOCAL = 0.7  # of the frame's diagonal
FOCAL_SIGMA = 0.8  # of its logarithm: two sigmas reach from a fisheye to a view 15 degrees wide
GUESSED_FOCAL_SIGMA = 0.35  # as between a guess of 70 degrees and a true 90
ASPECT_SIGMA = 0.005  # pixels are square
STRETCHED_ASPECT_SIGMA = 0.2
CENTRE_SIGMA = 0.025  # of the diagonal, as in published calibrations
TANGENTIAL_SIGMA = 0.003  # of the radius at the frame's corners
USUAL_PROJECTION = 0.4  # 1 is a pinhole, 0.25 is stereographic, and 0 is an equidistant fisheye
PROJECTION_SIGMA = 0.5
RIPPLE_SIGMAS = np.array([0.03, 0.04, 0.03])  # of the radius at the corners, by its 2nd, 4th and 6th power
TANGENT_SERIES = np.array([1 / 3, 2 / 15, 17 / 315, 62 / 2835])
WIDEST_PINHOLE_RAD = 1.1
STRETCHED_SIZES_PX = {
    *product((352, 704, 720, 960), (240, 288, 480, 576)),
    (960, 1080),
    (1440, 1080),
}  # analogue video and recorders' half-width modes, whose pixels are seldom square


class KnownLens:
    starts = np.zeros((1, 0))

    def __init__(self, intrinsics: Intrinsics) -> None:
        self.size_px = intrinsics.size_px
        self._intrinsics = intrinsics
        self._camera = intrinsics.posed()

    def intrinsics(self, values: np.ndarray) -> Intrinsics:
        return self._intrinsics

    def zoom(self, values: np.ndarray) -> np.ndarray:
        return np.ones(values.shape[:-1])

    def pixels(self, values: np.ndarray, normalised: np.ndarray) -> np.ndarray:
        return self._camera.pixels_from_normalised(normalised)


class UnknownLens:
    """A lens in one of OpenCV's models, whose coefficients are tied together as real lenses' are.

    A ray at an angle t to the axis lands near the radius tan(sqrt(p) t) / sqrt(p). The one number p, the
    projection, spans pinholes, barrel distortion and fisheyes, and unlike free coefficients it holds past the
    outermost point. The ripple is how far a lens departs from that.
    """

    def __init__(self, size_px: tuple[int, int], model: LensModel, guess: Intrinsics | None = None) -> None:
        self.size_px = size_px
        self.model = model
        self._diagonal_px = float(np.hypot(*size_px))
        self._focal_px = guess.K[0, 0] if guess else USUAL_FOCAL * self._diagonal_px
        self._focal_sigma = GUESSED_FOCAL_SIGMA if guess else FOCAL_SIGMA
        self._aspect_sigma = STRETCHED_ASPECT_SIGMA if size_px in STRETCHED_SIZES_PX else ASPECT_SIGMA

    @cached_property
    def starts(self) -> np.ndarray:
        """Lenses (m, values), of which one is near enough to any real lens to start a search from."""
        focals_px = self._diagonal_px * np.geomspace(0.25 if self.model == "fisheye" else 0.35, 2.5, 8)
        values = np.zeros((len(focals_px), VALUE_COUNT))
        values[:, FOCAL] = np.log(focals_px / self._focal_px) / self._focal_sigma
        values[:, PROJECTION] = -0.6 if self.model == "fisheye" else 0.6
        return values

    def intrinsics(self, values: np.ndarray) -> Intrinsics:
        (fx, fy), (cx, cy), dist = self._parts(values)
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        return Intrinsics(self.size_px, matrix, dist, self.model, is_rough=True)

    def zoom(self, values: np.ndarray) -> np.ndarray:
        """The focal length over the one expected beforehand."""
        return np.exp(self._focal_sigma * values[..., FOCAL].clip(-WILDEST, WILDEST))

    def pixels(self, values: np.ndarray, normalised: np.ndarray) -> np.ndarray:
        """Of rays (..., n, 2) through lenses (..., values)."""
        focals_px, centre_px, dist = self._parts(values[..., None, :])
        is_fisheye = self.model == "fisheye"
        terms = (*np.moveaxis(dist, -1, 0), *[0.0] * (12 - dist.shape[-1]), is_fisheye, not is_fisheye)
        bent = distorted(terms, np.inf, normalised[..., 0], normalised[..., 1])
        return np.stack(bent, axis=-1) * focals_px + centre_px

    def _parts(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values = values.clip(-WILDEST, WILDEST)
        focal_px = self._focal_px * self.zoom(values)[..., None]
        focals_px = focal_px * np.exp(self._aspect_sigma * values[..., ASPECT, None] * [0, 1])
        middle_px = (np.array(self.size_px) - 1) / 2
        centre_px = middle_px + CENTRE_SIGMA * self._diagonal_px * values[..., CENTRE]
        projection = USUAL_PROJECTION + PROJECTION_SIGMA * values[..., PROJECTION, None]
        ripple = RIPPLE_SIGMAS * values[..., RIPPLE]
        corner_rad = 2 * np.arctan(self._diagonal_px / 4 / focal_px)
        if self.model == "fisheye":
            dist = TANGENT_SERIES * projection ** [1, 2, 3, 4]
            dist[..., :3] += ripple / corner_rad ** [2, 4, 6]
            return focals_px, centre_px, dist
        # Cut short at three terms, the series fits a frame best with k2 near the square of k1.
        corner = np.tan(np.minimum(corner_rad, WIDEST_PINHOLE_RAD))
        radial = ((projection - 1) / 3) ** [1, 2, 3] * [1, 1, 0.2] + ripple / corner ** [2, 4, 6]
        tangential = TANGENTIAL_SIGMA * values[..., TANGENTIAL] / corner
        return focals_px, centre_px, np.concatenate([radial[..., :2], tangential, radial[..., 2:]], axis=-1)


LensPrior = KnownLens | UnknownLens
