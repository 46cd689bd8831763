"""A calibration as a picture: where the data is, how the model fits it, and how the regions held."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from crbtrack.io.floor_plot import anchors_on, draw_anchors, draw_site, floor_panels
from crbtrack.radio.radio_map import Grid
from crbtrack.site import Site
from crbtrack_calibration.radio.fitting import RadioCalibration
from crbtrack_calibration.radio.held_out import LEVEL
from crbtrack_calibration.radio.report import UNITS
from crbtrack_calibration.radio.samples import SURVEY

BLUE, RED, GREY = "#0072b2", "#d55e00", "#999999"
MOST_DOTS = 6000


def draw_calibration(calibration: RadioCalibration) -> Figure:
    figure = Figure(figsize=(12, 8), layout="constrained")
    plans, charts = figure.subfigures(1, 2, width_ratios=(2, 1), squeeze=False)[0]
    _floors(plans, calibration)
    by_distance, law, coverage = charts.subplots(3)
    kinds = np.array([anchor.kind for anchor in calibration.site.anchors])[calibration.samples.anchor]
    names, counts = np.unique(kinds, return_counts=True)
    rows = np.flatnonzero((kinds == names[counts.argmax()]) & (calibration.samples.fold >= 0))
    unit = UNITS[names[counts.argmax()]]
    _by_distance(by_distance, calibration, rows[:: len(rows) // MOST_DOTS + 1], unit)
    _law(law, calibration, rows)
    _coverage(coverage, calibration)
    return figure


def _floors(figure: SubFigure, calibration: RadioCalibration) -> None:
    site, trial, panels = calibration.site, calibration.trial, floor_panels(figure, calibration.site)
    for storey, (axes, own) in enumerate(panels):
        _floor(axes, calibration, storey, own)
        if trial:
            rows = site.sheet.storeys(trial.truth_m) == storey
            x, y = site.sheet.plan(trial.truth_m[rows]).T
            colours = {"c": trial.distance_m[rows], "vmin": 0, "vmax": trial.distance_m.max()}
            dots = axes.scatter(x, y, s=14, cmap="plasma", zorder=3, **colours)
    if trial:
        label = "error on held-out walks (m)"
        figure.colorbar(dots, ax=[axes for axes, _ in panels], label=label, location="bottom", shrink=0.5)
    notes = [
        "grey: the data",
        *["green: the map"] * bool(site.radio_map),
        *["red: to check"] * bool(calibration.faults),
    ]
    figure.suptitle("; ".join(notes).capitalize())


def _floor(axes: Axes, calibration: RadioCalibration, storey: int, own: Site) -> None:
    site, sheet = calibration.site, calibration.site.sheet
    if radio_map := site.radio_map:
        left, bottom, right, top = bounds = sheet.plans[storey].bounds
        grid = Grid.over(bounds, radio_map.grid.cell_m)
        known = 1 - radio_map.unmapped.mean(axis=1)[radio_map.cells(sheet.place(grid.centres_m, storey))]
        extent = (left, right, bottom, top)
        axes.imshow(known.reshape(grid.shape), "Greens", origin="lower", extent=extent, vmin=0, vmax=4)
        axes.use_sticky_edges = False
    draw_site(axes, own, footprints=False)
    samples = calibration.samples[sheet.storeys(calibration.samples.xy_m) == storey]
    plan_m, surveyed = sheet.plan(samples.xy_m), samples.stretch == SURVEY
    axes.plot(*plan_m[~surveyed][:: len(samples) // MOST_DOTS + 1].T, ".", color=GREY, markersize=2)
    axes.plot(*np.unique(plan_m[surveyed], axis=0).T, "+", color=GREY)
    for fault in calibration.faults:
        if (anchor := site.anchors[fault.channel]) in anchors_on(own):
            draw_anchors(axes, [anchor], RED)
            if fault.better_m and fault.better_storey == storey:
                arrow = {"arrowstyle": "->", "color": RED}
                axes.annotate("", fault.better_m, anchor.position_m[:2], arrowprops=arrow)


def _by_distance(axes: Axes, calibration: RadioCalibration, rows: np.ndarray, unit: str) -> None:
    samples = calibration.samples[rows]
    places = np.array([anchor.position_m[:2] for anchor in calibration.site.anchors])[samples.anchor]
    distance_m = np.hypot(*(calibration.site.sheet.plan(samples.xy_m) - places).T)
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
