"""Points in a floor polygon, which may have holes."""

import numpy as np
import shapely


def grid_points(area: shapely.Geometry, spacing_m: float) -> np.ndarray:
    """The centres (n, 2) of the cells, about this wide, that tile the area's bounds and lie inside it."""
    left, bottom, right, top = area.bounds
    axes = []
    for low, high in ((left, right), (bottom, top)):
        cells = max(round((high - low) / spacing_m), 1)
        axes.append(low + (np.arange(cells) + 0.5) * (high - low) / cells)
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    return points[inside(area, points)]


def inside(area: shapely.Geometry, xy_m: np.ndarray) -> np.ndarray:
    """Whether each point (..., 2) is in the area or on its edge."""
    x, y = xy_m[..., 0], xy_m[..., 1]
    left, bottom, right, top = area.bounds
    if area.area >= (right - left) * (top - bottom) * (1 - 1e-12):  # a rectangle: ten times quicker
        return (x >= left) & (x <= right) & (y >= bottom) & (y <= top)
    shapely.prepare(area)
    return shapely.intersects_xy(area, x, y)


def random_points(area: shapely.Geometry, count: int, rng: np.random.Generator) -> np.ndarray:
    """Points (count, 2), uniform over the area."""
    low, high = np.reshape(area.bounds, (2, 2))
    points = np.zeros((0, 2))
    while len(points) < count:
        drawn = rng.uniform(low, high, (count, 2))
        points = np.vstack([points, drawn[inside(area, drawn)]])
    return points[:count]


def confine(area: shapely.Geometry, xy_m: np.ndarray, metric: np.ndarray | None = None) -> np.ndarray:
    """Move each point (n, 2) outside the area to its edge: the nearest place in the metric (n, 2, 2)."""
    outside = ~inside(area, xy_m)
    if not outside.any():
        return xy_m
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(area))]
    starts = np.vstack([ring[:-1] for ring in rings])
    edges = np.vstack([np.diff(ring, axis=0) for ring in rings])
    weight = np.eye(2) if metric is None else metric[outside]
    offsets, weighted_edges = xy_m[outside, None] - starts, edges @ weight
    along = np.clip(
        np.vecdot(offsets, weighted_edges) / np.maximum(np.vecdot(edges, weighted_edges), 1e-30), 0, 1
    )
    gaps = offsets - along[..., None] * edges
    nearest = np.vecdot(gaps @ weight, gaps).argmin(axis=1)
    confined = xy_m.copy()
    confined[outside] = starts[nearest] + along[np.arange(len(nearest)), nearest, None] * edges[nearest]
    return confined
