"""Fitting a lens to views of a board, with its residuals, outliers and uncertainty."""

from dataclasses import dataclass, field, replace

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.lens import LensModel
from crbtrack.opencv import cv2
from crbtrack_calibration.cameras.intrinsics import Intrinsics
from crbtrack_calibration.cameras.views import View, Views

FEWEST_VIEWS = 3
LEAST_TILT_DEG = 10.0  # between two boards: parallel ones cannot tell focal length from distance
OUTLIER_RATIO = 3.0  # times the median view's error
HARMLESS_ERROR = 0.0005  # of the frame's diagonal: a view that fits this well is never an outlier
WORST_ERROR = 0.0025  # of the diagonal: a fit worse than this has the wrong board or lens model
WORST_FOCAL_SIGMA = 0.03  # as a share of the focal length
SIMPLER_MODEL_COST = 1.15  # how much more error a model that covers the whole frame may leave
LEAST_PINHOLE_SHARE = 0.85  # of the frame: any less loses more than its corners
FISHEYE_STARTS_DEG = (180, 130, 90, 230)  # across the frame: OpenCV's fit needs a fair first guess
HOW_TO_HOLD = (
    "Take 10 to 20 views, with the board tilted by 20 to 45 degrees to the left, right, up and down, "
    "near enough to fill a third of the frame, and reaching its corners."
)


@dataclass(frozen=True, eq=False)
class LensFit:
    intrinsics: Intrinsics
    views: list[View]
    residuals_px: list[np.ndarray]
    """For each view, its corners' (n, 2) measured less fitted pixels."""
    normals: np.ndarray
    """The board's normal in each view (views, 3)."""
    jacobians: list[np.ndarray]
    """Of each view's pixels by fx, fy, cx, cy and the fitted distortion, less what its pose can absorb."""
    outliers: dict[str, float] = field(default_factory=dict)
    """The views left out, with their errors in pixels."""

    @property
    def rms_px(self) -> float:
        return _rms(np.vstack(self.residuals_px))

    @property
    def view_rms_px(self) -> np.ndarray:
        return np.array([_rms(residuals) for residuals in self.residuals_px])

    @property
    def tilt_deg(self) -> float:
        """The widest angle between two of the boards."""
        return float(np.degrees(np.arccos(min(np.abs(self.normals @ self.normals.T).min(), 1))))

    @property
    def sigmas_px(self) -> np.ndarray:
        """Of fx, fy, cx and cy: the larger of the formal error and a jackknife's over the views.

        One view's corners share their errors (blur, a bent board), which the formal error alone misses.
        """
        each = np.array([jacobian.T @ jacobian for jacobian in self.jacobians])
        pulls = [
            j.T @ residuals.ravel() for j, residuals in zip(self.jacobians, self.residuals_px, strict=True)
        ]
        try:
            formal = np.abs(np.diag(np.linalg.inv(each.sum(axis=0)))) * self.rms_px**2 / 2
            moves = np.linalg.solve(each.sum(axis=0) - each, np.array(pulls)[..., None])[..., 0]
        except np.linalg.LinAlgError:
            return np.full(4, np.inf)
        return np.sqrt(np.maximum(formal, (len(each) - 1) * moves.var(axis=0)))[:4]


def fit_lens(views: Views, lens_model: LensModel = "pinhole") -> LensFit:
    """Refuses views that cannot fix the lens, and says what to take instead."""
    if len(views.found) < FEWEST_VIEWS:
        repeats = f" ({views.repeats} more only repeat a pose)" if views.repeats else ""
        raise InputError(
            f"The board is seen in only {len(views.found)} distinct pose{'s' * (len(views.found) != 1)}"
            f"{repeats}, and at least {FEWEST_VIEWS} are needed. {HOW_TO_HOLD}"
        )
    diagonal_px = float(np.hypot(*views.size_px))
    kept, outliers = views.found, {}
    while True:
        fit = _fit(kept, views.size_px, lens_model)
        errors_px = fit.view_rms_px
        limit_px = max(OUTLIER_RATIO * float(np.median(errors_px)), HARMLESS_ERROR * diagonal_px)
        if errors_px.max() <= limit_px or len(kept) <= max(FEWEST_VIEWS, 2 * len(views.found) / 3):
            break
        worst = kept[errors_px.argmax()]
        kept, outliers[worst.name] = [view for view in kept if view is not worst], float(errors_px.max())
    _refuse_if_degenerate(fit, diagonal_px)
    fit = _covering_the_frame(fit)
    _refuse_if_fisheye(fit)
    return replace(fit, outliers=outliers)


def _refuse_if_degenerate(fit: LensFit, diagonal_px: float) -> None:
    if fit.tilt_deg < LEAST_TILT_DEG:
        raise InputError(
            f"The board faces the same way in every view, to within {fit.tilt_deg:.0f} degrees, which cannot "
            f"tell the focal length from the distance. {HOW_TO_HOLD}"
        )
    if not fit.rms_px <= WORST_ERROR * diagonal_px:
        other = "Try --lens fisheye for a wide lens. " if fit.intrinsics.lens_model == "pinhole" else ""
        raise InputError(
            f"No {fit.intrinsics.lens_model} lens fits: the corners are off by {fit.rms_px:.1f} px. "
            f"{other}Check that the board is flat and sharp, and that zoom and focus never changed."
        )
    share = (fit.sigmas_px[:2] / np.diag(fit.intrinsics.K)[:2]).max()
    if not share <= WORST_FOCAL_SIGMA:
        raise InputError(f"These views leave the focal length uncertain by {share:.0%}. {HOW_TO_HOLD}")


def _refuse_if_fisheye(fit: LensFit) -> None:
    """A pinhole can follow a fisheye closely in the middle of the frame, and be useless round it."""
    lens = fit.intrinsics
    if lens.lens_model == "fisheye" or (share := lens.share_in_range()) >= LEAST_PINHOLE_SHARE:
        return
    fisheye = _fit(fit.views, lens.size_px, "fisheye")
    if fisheye.rms_px <= SIMPLER_MODEL_COST * fit.rms_px:
        raise InputError(
            f"A pinhole lens covers only {share:.0%} of this frame, and a fisheye fits the views "
            f"too ({fisheye.rms_px:.2f} px against {fit.rms_px:.2f}). Use --lens fisheye."
        )


def _covering_the_frame(fit: LensFit) -> LensFit:
    """The highest terms run wild where no corner was seen, and can fold the image there. Drop them if so."""
    best, lens = fit, fit.intrinsics
    for dropped in (1, 2):
        if best.intrinsics.share_in_range() == 1:
            break
        simpler = _fit(fit.views, lens.size_px, lens.lens_model, dropped)
        wider = simpler.intrinsics.share_in_range() > best.intrinsics.share_in_range()
        if wider and simpler.rms_px <= SIMPLER_MODEL_COST * fit.rms_px:
            best = simpler
    return best


def _fit(views: list[View], size_px: tuple[int, int], lens_model: LensModel, dropped: int = 0) -> LensFit:
    """With this many of the highest radial terms held at zero."""
    fits = []
    for start_deg in FISHEYE_STARTS_DEG if lens_model == "fisheye" else [None]:
        try:
            fits.append(_fit_from(views, size_px, start_deg, dropped))
        except (cv2.error, InputError):  # it diverged
            continue
        if fits[-1].rms_px < HARMLESS_ERROR * np.hypot(*size_px):
            break
    if not fits:
        raise InputError(f"No {lens_model} lens could be fitted to these views. {HOW_TO_HOLD}")
    return min(fits, key=lambda fit: fit.rms_px)


def _fit_from(
    views: list[View], size_px: tuple[int, int], fisheye_deg: float | None, dropped: int
) -> LensFit:
    points, pixels = ([view.corners[part][None] for view in views] for part in (0, 1))
    if fisheye_deg is None:
        flags = sum([cv2.CALIB_FIX_K3, cv2.CALIB_FIX_K2][:dropped])
        single = ([array.astype(np.float32) for array in arrays] for arrays in (points, pixels))
        _, matrix, dist, turns, shifts = cv2.calibrateCamera(*single, size_px, None, None, flags=flags)
        project, pose_columns = cv2.projectPoints, slice(0, 6)
        lens_columns = [6, 7, 8, 9, 10, 12, 13, 11, 14][: 9 - dropped]  # f, c, k1, p1, p2, k2, k3
    else:
        focal = max(size_px) / np.radians(fisheye_deg)
        guess = np.array([[focal, 0, size_px[0] / 2], [0, focal, size_px[1] / 2], [0, 0, 1]])
        names = ["USE_INTRINSIC_GUESS", "RECOMPUTE_EXTRINSIC", "FIX_SKEW", *["FIX_K4", "FIX_K3"][:dropped]]
        flags = sum(getattr(cv2.fisheye, f"CALIB_{name}") for name in names)
        _, matrix, dist, turns, shifts = cv2.fisheye.calibrate(
            points, pixels, size_px, guess, np.zeros(4), flags=flags
        )
        project, pose_columns, lens_columns = cv2.fisheye.projectPoints, slice(8, 14), [*range(8 - dropped)]
    lens = Intrinsics(size_px, matrix, dist, "pinhole" if fisheye_deg is None else "fisheye")
    intrinsics = Intrinsics.of(lens.posed())  # which refuses a fit that has run away
    residuals, jacobians = [], []
    for view, turn, shift in zip(views, turns, shifts, strict=True):
        fitted, jacobian = project(view.corners.points_m[None], turn, shift, matrix, dist)
        residuals.append(view.corners.pixels - fitted.reshape(-1, 2))
        by_pose, by_lens = np.linalg.qr(jacobian[:, pose_columns])[0], jacobian[:, lens_columns]
        jacobians.append(by_lens - by_pose @ (by_pose.T @ by_lens))
    normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
    return LensFit(intrinsics, views, residuals, normals, jacobians)


def _rms(residuals_px: np.ndarray) -> float:
    return float(np.sqrt((residuals_px**2).sum(axis=1).mean()))
