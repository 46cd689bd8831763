"""The picture that goes with each camera calibration."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crbtrack.io.floor_plot import draw_site, label
from crbtrack.site import Site
from crbtrack_calibration.cameras.intrinsics import Intrinsics, frame_grid
from crbtrack_calibration.cameras.lens_fit import LensFit
from crbtrack_calibration.cameras.pose_fit import PoseFit
from crbtrack_calibration.cameras.reports import floor_errors
from crbtrack_calibration.check.grid_overlay import draw_frame, draw_grid

GOOD, BAD = "#0072b2", "#d00000"
MOST_LABELS = 20


def lens_picture(lens: Intrinsics) -> Figure:
    figure = Figure(figsize=(7, 5.5), layout="constrained")
    _draw_distortion(figure.subplots(), lens)
    return figure


def lens_fit_picture(fit: LensFit) -> Figure:
    figure = Figure(figsize=(15, 4.6), layout="constrained")
    corners, views, distortion = figure.subplots(1, 3)
    draw_frame(corners, fit.intrinsics.size_px)
    pixels = np.vstack([view.corners.pixels for view in fit.views])
    dots = corners.scatter(*pixels.T, s=9, c=np.linalg.norm(np.vstack(fit.residuals_px), axis=1), vmin=0)
    figure.colorbar(dots, label="residual (px)", shrink=0.8)
    corners.set_title("Where corners were seen")

    names = [Path(name).name[-24:] for name in [*(view.name for view in fit.views), *fit.outliers]]
    colours = [GOOD] * len(fit.views) + [BAD] * len(fit.outliers)
    views.barh(range(len(names)), [*fit.view_rms_px, *fit.outliers.values()], color=colours)
    views.set_yticks(range(len(names)), names, fontsize=min(8, 250 / len(names)), parse_math=False)
    views.set(title="Each view (red: left out)", xlabel="RMS residual (px)", ylim=(len(names), -1))
    _draw_distortion(distortion, fit.intrinsics)
    return figure


def _draw_distortion(axes: Axes, lens: Intrinsics) -> None:
    draw_frame(axes, lens.size_px)
    camera, pixels = lens.posed(), frame_grid(lens.size_px, 65)
    rays = camera.normalised_from_pixels(pixels)
    axes.plot(*pixels[np.isnan(rays[:, 0])].T, ".", color=BAD, markersize=3)
    angles = np.minimum(np.arctan(np.nanmax(np.abs(rays), initial=0.01)), np.radians(85))
    across, along = np.tan(np.linspace(-angles, angles, 17)), np.tan(np.linspace(-1.5, 1.5, 2000))
    lines = np.stack([*np.meshgrid(across, along), np.ones((len(along), len(across)))], axis=-1)
    for order in ([0, 1, 2], [1, 0, 2]):
        axes.plot(*np.moveaxis(camera.project(lines[..., order]), -1, 0), color=GOOD, linewidth=0.7)
    axes.plot(*lens.K[:2, 2], "k+", markersize=12)
    axes.set_title("Straight lines (red: past the lens's range)")


def pose_picture(fit: PoseFit, camera_id: str, site: Site, frame: np.ndarray | None = None) -> Figure:
    figure = Figure(figsize=(14, 6), layout="constrained")
    image, plan = figure.subplots(1, 2)
    draw_grid(image, fit.camera, site, frame, poles=False)
    image.set_title("Given pixels (rings, red if left out), and where the pose puts them (crosses)")
    places, sigmas_m, _ = floor_errors(fit, site.polygon)
    if np.isfinite(sigmas_m).any():
        top_m = np.quantile(sigmas_m[np.isfinite(sigmas_m)], 0.98)
        cells = plan.scatter(*places.T, s=45, c=sigmas_m, marker="s", cmap="YlOrBr", vmin=0, vmax=top_m, lw=0)
        figure.colorbar(cells, label="error of a position, from the calibration (m, one sigma)", shrink=0.8)
    draw_site(plan, replace(site, cameras={camera_id: fit.camera}), footprints=False)

    points, fitted = fit.points, fit.camera.project(fit.points.points_m)
    colours = np.where(fit.kept, GOOD, BAD)
    image.scatter(*points.pixels.T, s=70, facecolors="none", edgecolors=colours, linewidths=1.5, zorder=6)
    image.scatter(*fitted.T, s=40, c=colours, marker="+", zorder=6)
    image.plot(*np.stack([points.pixels, fitted])[:, ~fit.kept].transpose(2, 0, 1), color=BAD, linestyle=":")
    plan.scatter(*points.points_m[fit.kept, :2].T, s=20, c=GOOD, zorder=6)
    for index in np.flatnonzero(~fit.kept | (len(colours) <= MOST_LABELS))[:MOST_LABELS]:
        label(image, points.names[index], points.pixels[index], colours[index], backed=True)
        if fit.kept[index]:
            label(plan, points.names[index], points.points_m[index, :2], GOOD)
    return figure


def site_picture(camera_id: str, site: Site, frame: np.ndarray | None = None) -> Figure:
    """One camera's floor grid, beside its place on the plan."""
    figure = Figure(figsize=(14, 6), layout="constrained")
    image, plan = figure.subplots(1, 2)
    draw_grid(image, site.camera(camera_id), site, frame)
    draw_site(plan, site)
    return figure
