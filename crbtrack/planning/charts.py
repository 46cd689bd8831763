"""The report's pictures. A map is of a `Site.on_floor`."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import shapely
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from crbtrack.geometry.ellipse import Ellipse
from crbtrack.io.floor_plot import CAMERA_COLOURS, draw_region, draw_site, label
from crbtrack.planning.links import Links, floor_points
from crbtrack.planning.maps import BoundMap
from crbtrack.planning.noise_words import UNITS
from crbtrack.planning.plan import Plan
from crbtrack.planning.sweeps import Accuracy
from crbtrack.planning.views import Coverage
from crbtrack.planning.wording import SHOWN_BLIND_AREAS
from crbtrack.site import Site

WIDTH_IN, LARGE_IN = 5.0, 8.0
TITLE: dict = {"fontsize": 10, "parse_math": False}  # a floor's id may hold a dollar sign
ELLIPSE_PLACES = 45
MOST_CURVES = len(CAMERA_COLOURS)
HEAT = ListedColormap(colormaps["YlOrRd"](np.linspace(0, 0.7, 256)))  # its dark end would hide the labels
PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:.3g}")


def shared_scale(maps: list[BoundMap]) -> LogNorm:
    """One colour scale, so that maps compare at a glance."""
    bounds = np.concatenate([each.rmse_m[np.isfinite(each.rmse_m)] for each in maps])
    low, high = np.quantile(bounds, (0.002, 0.998)) if len(bounds) else (1.0, 10.0)
    return LogNorm(low, max(high, 1.2 * low))


def heat_map(site: Site, bounds: BoundMap, scale: LogNorm, width_in: float = WIDTH_IN) -> Figure:
    site = replace(
        site, cameras={}, building=site.building._replace(zones=())
    )  # their names would hide others
    figure, axes = _floor(site, f"Least error of a single fix, with {site.model.size} anchors", width_in)
    left, bottom, right, top = site.area.bounds
    placed: dict = {"origin": "lower", "extent": (left, right, bottom, top), "interpolation": "nearest"}
    limits: dict = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
    image = axes.imshow(bounds.rmse_m, cmap=HEAT, norm=scale, **placed)
    if (no_fix := np.isinf(bounds.rmse_m)).any():
        axes.imshow(np.where(no_fix, 0.55, np.nan), cmap="Greys", vmin=0, vmax=1, **placed)
        axes.set_title(f"{axes.get_title()} (grey: no fix)", **TITLE)
    axes.set(**limits)
    bar = figure.colorbar(image, label="RMSE (m)", shrink=0.8, extend="both")
    _plain_ticks(bar.ax)
    return figure


def main_map(site: Site, bounds: BoundMap, scale: LogNorm, readings: float | None) -> Figure:
    """A large heat map with 95% ellipses at true scale: from the middle outwards, all that do not touch."""
    figure, links = heat_map(site, bounds, scale, LARGE_IN), Links(site, readings)
    points = floor_points(site.area, ELLIPSE_PLACES)
    points = points[np.argsort(np.hypot(*(points - points.mean(axis=0)).T))]
    points, taken = points[np.isfinite(links.bound_m(points))], shapely.Polygon()
    for point, covariance in zip(points, links.covariance(points), strict=True):
        region = Ellipse(point, covariance).polygon() & site.area
        if not region.intersects(taken):
            taken |= region
            draw_region(figure.axes[0], region, facecolor="none", edgecolor=CAMERA_COLOURS[0], zorder=2.5)
            figure.axes[0].plot(*point, "+", color=CAMERA_COLOURS[0], markersize=3)
    return figure


def camera_coverage(site: Site, seen: Coverage) -> Figure:
    """`seen` is that of the whole building."""
    figure, axes = _floor(
        replace(site, anchors=(), radio_map=None), "Where no camera sees a person (hatched)", LARGE_IN
    )
    draw_region(axes, site.area, facecolor="#cfe8dc", edgecolor="none")
    for number, (area, place) in enumerate(zip(seen.blind_areas, seen.blind_points_m, strict=True)):
        if seen.blind_floors[number] == site.floors[0].id:
            draw_region(axes, area, facecolor="white", edgecolor="#bbbbbb", hatch="///")
            if number < SHOWN_BLIND_AREAS:
                axes.plot(*place, "o", color=CAMERA_COLOURS[1], markersize=4, zorder=5)
                label(axes, f"B{number + 1}", place, CAMERA_COLOURS[1], backed=True)
    return figure


def sweep_curves(plan: Plan) -> list[Figure]:
    """A figure for each quantity that was swept, with a curve for each value of the next."""
    names = {
        "anchors": "Anchors",
        "sigma": f"σ ({UNITS[plan.question.sigma_of]})",
        "readings": "Readings a fix",
    }
    rows = [design.accuracy for design in plan.designs]
    swept = [key for key in names if len({getattr(row, key) for row in rows}) > 1]
    figures = []
    for key in swept:
        by, *fixed = [other for other in swept if other != key] or [next(o for o in names if o != key)]
        curves = defaultdict(list)
        for row in rows:
            if all(getattr(row, other) == getattr(rows[0], other) for other in fixed):
                curves[getattr(row, by)].append(row)
        figures.append(Figure((WIDTH_IN, 3.8), layout="constrained"))
        axes = figures[-1].subplots()
        shown = list(curves.items())[:: -(-len(curves) // MOST_CURVES)]
        for (value, curve), colour in zip(shown, CAMERA_COLOURS, strict=False):
            _draw_curve(axes, sorted(curve, key=lambda row: getattr(row, key)), key, colour, f"{value:.3g}")
        held = "".join(f"\n{names[other]}: {getattr(rows[0], other):.3g}" for other in fixed)
        axes.set(xscale="log", yscale="log", xlabel=names[key], ylabel="RMSE (m)")
        axes.set_title(
            f"Single fix (solid), its bound (dashed)\nand the filter's bound (dotted){held}", fontsize=10
        )
        ticks = sorted({getattr(row, key) for row in rows})
        axes.set_xticks(ticks[:: 1 + len(ticks) // 10])
        axes.xaxis.set(major_formatter=PLAIN_NUMBERS, minor_formatter=NullFormatter())
        _plain_ticks(axes)
        axes.grid(alpha=0.3)
        figures[-1].legend(title=names[by], loc="outside right upper", frameon=False)
    return figures


def _draw_curve(axes: Axes, rows: list[Accuracy], key: str, colour: str, name: str) -> None:
    table = np.array(
        [
            (r.achieved.rmse_m, r.achieved.standard_error_m, r.bound.rmse_m, r.filtered_bound_rmse_m)
            for r in rows
        ]
    )
    achieved, error, bound, filtered = np.where(np.isfinite(table), table, np.nan).T
    x = [getattr(row, key) for row in rows]
    axes.errorbar(x, achieved, 2 * error, color=colour, marker="o", markersize=3, label=name)
    axes.plot(x, bound, "--", x, filtered, ":", color=colour, linewidth=1.2)
    axes.update_datalim([(x[0], 1.0)] if np.isnan(achieved).all() else [])  # a log axis needs some value


def _floor(site: Site, title: str, width_in: float = WIDTH_IN) -> tuple[Figure, Axes]:
    width_m, depth_m = np.ptp(np.reshape(site.area.bounds, (2, 2)), axis=0)
    figure = Figure(
        (width_in, np.clip(0.75 * width_in * depth_m / width_m, 1.6, 4.4) + 0.8), layout="constrained"
    )
    axes = figure.subplots()
    draw_site(axes, site, footprints=False)
    axes.set_title(title if site.only_floor is None else f'Floor "{site.only_floor}"\n{title}', **TITLE)
    return figure, axes


def _plain_ticks(axes: Axes) -> None:
    low, high = axes.get_ylim()
    steps = (1, 2, 5) if high > 6 * low else (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8)
    axes.yaxis.set(
        major_locator=LogLocator(subs=steps), major_formatter=PLAIN_NUMBERS, minor_formatter=NullFormatter()
    )
