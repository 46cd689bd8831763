"""The ways that tags keep to, where walks show that they do: corridors, aisles and lanes."""

import numpy as np
import shapely
from scipy.ndimage import gaussian_filter

from crbtrack.geometry.floor import inside
from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.radio_map import Grid
from crbtrack_calibration.radio.samples import SURVEY, Samples

WIDTHS_CELLS = (0.7, 1.0, 1.5, 2.2, 3.3)
ELSEWHERE = 0.02  # the share of a new walk that may be anywhere
LEAST_GAIN = 0.7  # in log density: held-out walks must be twice as well foreseen as by the whole floor


def fit_routes(sheet: Sheet, grid: Grid, samples: Samples) -> list[np.ndarray] | None:
    """A table for each layer, as wide as best foresees the held-out walks. None if they roam."""
    layers, walked = samples.layers, samples[samples.stretch != SURVEY]
    if len(np.unique(sheet.storeys(walked.xy_m))) < len(sheet.floors):
        return None  # a storey with no walk is not one that tags keep off
    storeys = shapely.union_all(shapely.envelope(sheet.areas)).buffer(grid.cell_m)
    drawn = inside(storeys, grid.centres_m)
    cells, size = grid.cells(walked.xy_m), grid.shape[0] * grid.shape[1]
    visited = np.array(
        [np.bincount(cells[walked.fold != fold], minlength=size) > 0 for fold in range(layers)], float
    )
    best, most = None, LEAST_GAIN
    for width in WIDTHS_CELLS:
        routes = gaussian_filter(visited.reshape(-1, *grid.shape), (0, width, width)).reshape(layers, size)
        routes = np.minimum(routes / np.median(routes[-1, cells]), 1)
        density = routes / (routes[:, drawn].mean(axis=1, keepdims=True) + 1e-12)
        if (gain := np.log(density[walked.fold, cells] + ELSEWHERE).mean()) > most:
            best, most = list(routes.astype(np.float32)), gain
    return best
