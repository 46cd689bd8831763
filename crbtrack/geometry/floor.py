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


def confine(area: shapely.Geometry, xy_m: np.ndarray) -> np.ndarray:
    """Move each point (n, 2) outside the area to the nearest place on its edge."""
    outside = ~inside(area, xy_m)
    if not outside.any():
        return xy_m
    starts, ends = np.hsplit(edges_of(area), 2)
    edges = ends - starts
    offsets = xy_m[outside, None] - starts
    along = np.clip(np.vecdot(offsets, edges) / np.maximum(np.vecdot(edges, edges), 1e-30), 0, 1)
    gaps = offsets - along[..., None] * edges
    nearest = np.vecdot(gaps, gaps).argmin(axis=1)
    confined = xy_m.copy()
    confined[outside] = starts[nearest] + along[np.arange(len(nearest)), nearest, None] * edges[nearest]
    return confined


def edges_of(area: shapely.Geometry) -> np.ndarray:
    """Every side of its outlines and holes, as rows of two corners."""
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(area))]
    return np.vstack([np.hstack([ring[:-1], ring[1:]]) for ring in rings])
