"""Scores of several runs side by side, as a table and as plots."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from crbtrack.evaluation.positioning import PositionScores
from crbtrack.evaluation.tracking import PRECISION_PX, TrackScores

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curves = Mapping[str, tuple[np.ndarray, np.ndarray]]
LINE_STYLES = ("-", "--", "-.", ":")


def score_table(summaries: Mapping[str, Mapping[str, float]], title: str = "run") -> str:
    """A row for each run, and a column for each score that any of them has."""

    def cell(value: float) -> str:
        return "-" if math.isnan(value) else str(value) if isinstance(value, int) else f"{value:.3f}"

    keys = list(dict.fromkeys(key for summary in summaries.values() for key in summary))
    rows = [[title, *keys]]
    rows += [[name, *(cell(scores.get(key, math.nan)) for key in keys)] for name, scores in summaries.items()]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)


def plot_tracks(scores: Mapping[str, TrackScores], path: str | Path, title: str = "") -> None:
    """The success plot (the paper's Figure 3), the precision plot, and each run's recall."""
    from matplotlib.figure import Figure  # slow to import

    from crbtrack.io.floor_plot import save_figure

    figure = Figure((14, 4.6), layout="constrained")
    success, precision, recall = figure.subplots(1, 3, width_ratios=(3, 3, 2))
    overlaps, errors_px = np.linspace(0, 1, 101), np.linspace(0, 50, 101)
    summaries = {name: score.summary() for name, score in scores.items()}
    _draw(success, {f"{n} [{s.auc:.3f}]": (overlaps, s.success(overlaps)) for n, s in scores.items()})
    success.set(title="Success [AUC]", xlabel="Overlap threshold (IoU)", ylabel="Share of labelled boxes")
    _draw(
        precision,
        {
            f"{n} [{summaries[n]['precision']:.3f}]": (errors_px, s.precision(errors_px))
            for n, s in scores.items()
        },
    )
    precision.set(title=f"Precision [at {PRECISION_PX:g} px]", xlabel="Centre error threshold (px)")
    places = range(len(scores))
    bars = recall.barh(places, [s["recall"] for s in summaries.values()], color=[f"C{i}" for i in places])
    recall.bar_label(bars, fmt="%.3f", padding=3)
    recall.set_yticks(places, list(scores), parse_math=False)
    recall.set(title="Recall", xlabel="Share with a box on the person", xlim=(0, 1.2), xticks=(0, 0.5, 1))
    recall.invert_yaxis()
    figure.suptitle(title, parse_math=False)
    save_figure(figure, path)


def plot_positions(scores: Mapping[str, PositionScores], path: str | Path) -> None:
    """The distribution of each run's error."""
    from matplotlib.figure import Figure

    from crbtrack.io.floor_plot import save_figure

    figure, shares = Figure((6, 4.6), layout="constrained"), np.linspace(0, 0.99, 100)
    axes = figure.subplots()
    curves = {
        f"{name} [{score.summary()['rmse_m']:.2f} m]": (np.quantile(score.error_m, shares), shares)
        for name, score in scores.items()
        if len(score.error_m)
    }
    _draw(axes, curves)
    axes.set(title="Position error [RMSE]", xlabel="Error (m)", ylabel="Share of positions within it")
    save_figure(figure, path)


def _draw(axes: "Axes", curves: Curves) -> None:
    lines = [
        axes.plot(*curve, linestyle=LINE_STYLES[index // 10 % len(LINE_STYLES)])[0]
        for index, curve in enumerate(curves.values())
    ]
    for text in axes.legend(lines, list(curves), fontsize=8).get_texts():
        text.set_parse_math(False)
    axes.margins(x=0)
    axes.set_ylim(0, 1.02)
    axes.grid(alpha=0.3)
