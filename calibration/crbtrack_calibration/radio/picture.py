"""A calibration as a picture: where the data is, how the model fits it, and how the regions held."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crbtrack.io.floor_plot import draw_anchors, draw_site
from crbtrack_calibration.radio.fitting import RadioCalibration
from crbtrack_calibration.radio.held_out import LEVEL
from crbtrack_calibration.radio.report import UNITS
from crbtrack_calibration.radio.samples import SURVEY

BLUE, RED, GREY = "#0072b2", "#d55e00", "#999999"
MOST_DOTS = 6000


def draw_calibration(calibration: RadioCalibration) -> Figure:
    figure = Figure(figsize=(12, 8), layout="constrained")
    panels = figure.subplot_mosaic("aab;aac;aad")
    _floor(panels["a"], calibration)
    kinds = np.array([anchor.kind for anchor in calibration.site.anchors])[calibration.samples.anchor]
    names, counts = np.unique(kinds, return_counts=True)
    rows = np.flatnonzero((kinds == names[counts.argmax()]) & (calibration.samples.fold >= 0))
    unit = UNITS[names[counts.argmax()]]
    _by_distance(panels["b"], calibration, rows[:: len(rows) // MOST_DOTS + 1], unit)
    _law(panels["c"], calibration, rows)
    _coverage(panels["d"], calibration)
    return figure


def _floor(axes: Axes, calibration: RadioCalibration) -> None:
    site, samples, trial = calibration.site, calibration.samples, calibration.trial
    if radio_map := site.radio_map:
        grid = radio_map.grid
        (left, bottom), (rows, columns) = grid.corner_m, grid.shape
        extent = (left, left + columns * grid.cell_m, bottom, bottom + rows * grid.cell_m)
        known = 1 - radio_map.unmapped.mean(axis=1).reshape(grid.shape)
        axes.imshow(known, "Greens", origin="lower", extent=extent, vmin=0, vmax=4)
        axes.use_sticky_edges = False
    draw_site(axes, site, footprints=False)
    surveyed = samples.stretch == SURVEY
    walked = samples.xy_m[~surveyed][:: len(samples) // MOST_DOTS + 1]
    axes.plot(*walked.T, ".", color=GREY, markersize=2)
    axes.plot(*np.unique(samples.xy_m[surveyed], axis=0).T, "+", color=GREY)
    if trial:
        dots = axes.scatter(
            trial.truth_m[:, 0],
            trial.truth_m[:, 1],
            s=14,
            c=np.hypot(*trial.error_m.T),
            cmap="plasma",
            vmin=0,
            zorder=3,
        )
        axes.figure.colorbar(
            dots, ax=axes, label="error on held-out walks (m)", location="bottom", shrink=0.5
        )
    draw_anchors(axes, [site.anchors[fault.channel] for fault in calibration.faults], RED)
    for fault in calibration.faults:
        if fault.better_m:
            listed = site.anchors[fault.channel].position_m[:2]
            axes.annotate("", fault.better_m, listed, arrowprops={"arrowstyle": "->", "color": RED})
    notes = [
        "grey: the data",
        *["green: the map"] * bool(radio_map),
        *["red: to check"] * bool(calibration.faults),
    ]
    axes.set_title("; ".join(notes).capitalize())


def _by_distance(axes: Axes, calibration: RadioCalibration, rows: np.ndarray, unit: str) -> None:
    samples = calibration.samples[rows]
    places = np.array([anchor.position_m[:2] for anchor in calibration.site.anchors])[samples.anchor]
    distance_m = np.hypot(*(samples.xy_m - places).T)
    axes.scatter(distance_m, calibration.plain_errors[rows], 2, GREY, label="model")
    if calibration.map_errors is not None:
        axes.scatter(distance_m, calibration.map_errors[rows], 2, BLUE, alpha=0.4, label="with the map")
    axes.set(xlabel="distance from the anchor (m)", ylabel=f"held-out error ({unit})")
    axes.legend(fontsize=8, markerscale=3, loc="upper left")


def _law(axes: Axes, calibration: RadioCalibration, rows: np.ndarray) -> None:
    if not len(rows):
        return
    anchors, channels = calibration.site.anchors, calibration.samples.anchor[rows]
    z = (calibration.plain_errors[rows] - calibration.noise.shift[channels]) / calibration.noise.scale[
        channels
    ]
    edges = np.linspace(np.quantile(z, 0.001) - 1, np.quantile(z, 0.999) + 1, 60)
    heights, *_ = axes.hist(z, edges.tolist(), density=True, color=GREY, log=True)
    axes.plot(edges, np.exp(anchors[channels[0]].noise.log_density(edges)), BLUE, label="fitted law")
    axes.set(xlabel="the model's error (sigmas)", ylabel="density", ylim=(np.max(heights) / 3000, 1))
    axes.legend(fontsize=8, loc="lower center")


def _coverage(axes: Axes, calibration: RadioCalibration) -> None:
    axes.plot([0, 100], [0, 100], GREY, linewidth=1)
    axes.set(xlabel="a region's stated level (%)", ylabel="held-out positions in it (%)")
    if trial := calibration.trial:
        levels = -np.expm1(np.sort(trial.misses) / calibration.site.region_scale**2 * np.log1p(-LEVEL))
        axes.plot(100 * levels, np.linspace(0, 100, len(levels)), BLUE)
    else:
        axes.text(50, 20, "no walk to try them on", ha="center")
