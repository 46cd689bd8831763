"""A standing person in the image: their box at a point, and their region over a patch of floor."""

from functools import lru_cache

import numpy as np
import shapely
from numpy.typing import ArrayLike

from crbtrack.geometry.camera import NEAREST_DEPTH_M, Camera
from crbtrack.geometry.search_region import SearchRegion
from crbtrack.target import PERSON_HEIGHT_M, PERSON_WIDTH_M

CENTRE_HEIGHTS_M = (0.72, 1.0)  # half the height of a short adult and of a tall one
TALLEST_M = 2.0
DEPTH_SHARES = np.geomspace(0.12, 2.0, 80)  # of the depth at which a whole body would fill a box
CURVE_STEP = 0.1  # on the normalised plane: distortion bends an edge this long by under a pixel


def person_box(
    camera: Camera,
    xy_m: ArrayLike,
    height_m: ArrayLike = PERSON_HEIGHT_M,
    width_m: ArrayLike = PERSON_WIDTH_M,
) -> np.ndarray:
    """Boxes (..., 4) of people standing at (..., 2), uncut by the frame; NaN behind the camera.

    The body is an upright ellipsoid, which is right from eye level to straight overhead.
    """
    from crbtrack.geometry.body import fill_boxes  # numba is slow to import

    xy = np.asarray(xy_m, float)
    boxes = np.empty((*xy.shape[:-1], 4))
    boxes[..., :2], boxes[..., 2], boxes[..., 3] = xy, height_m, width_m
    fill_boxes(camera.optics, boxes.reshape(-1, 4))
    return boxes


def share_in_frame(camera: Camera, boxes: np.ndarray) -> np.ndarray:
    """How much of each box (..., 4) is inside the frame, from 0 to 1."""
    sides = np.minimum(boxes[..., :2] + boxes[..., 2:], camera.size_px) - np.maximum(boxes[..., :2], 0)
    shares = np.fmax(sides / boxes[..., 2:], 0)
    return shares[..., 0] * shares[..., 1]


def places_behind(camera: Camera, box: np.ndarray) -> np.ndarray:
    """Floor points (n, 2) under the ray through a box's centre, at which its person, or a part, could be."""
    centre = np.clip(box[:2] + box[2:] / 2, 0, camera.size_px)
    ray = np.append(np.nan_to_num(camera.normalised_from_pixels(centre)), 1) @ camera.R
    depths_m = camera.K[1, 1] * PERSON_HEIGHT_M / box[3] * DEPTH_SHARES
    places = camera.position_m[:2] + depths_m[:, None] * ray[:2]
    return places[clear] if (clear := camera.is_clear(places)).any() else places


def person_outline(camera: Camera, floor: shapely.Geometry) -> shapely.Geometry:
    """The pixels that a person standing anywhere in a floor region may cover; empty if out of view."""
    grown = shapely.buffer(camera.clear_part(floor), PERSON_WIDTH_M / 2, quad_segs=4)
    return shapely.union_all(
        [_project_prism(camera, part, (0.0, TALLEST_M)) for part in shapely.get_parts(grown)]
    )


def search_region(
    camera: Camera,
    floor: shapely.Geometry,
    likeliest_m: ArrayLike,
    size_px: tuple[float, float] | None = None,
) -> SearchRegion | None:
    """Where the centre of the person's box may be, or None if the camera cannot see their body."""
    if floor.area == 0:  # the prism over a point or a line may have an image with no area
        floor = floor.buffer(0.01, quad_segs=1)
    if (floor := camera.clear_part(floor)).area == 0:
        return None
    centres = _project_prism(camera, floor, CENTRE_HEIGHTS_M)
    if centres.is_empty:  # perhaps only a head or legs
        centres = _project_prism(camera, floor, (0.0, PERSON_HEIGHT_M))
    if centres.is_empty:
        return None
    hull, box = centres.convex_hull, person_box(camera, likeliest_m)
    wanted = shapely.points(box[:2] + box[2:] / 2) if np.isfinite(box).all() else hull.centroid
    x, y = shapely.get_coordinates(shapely.shortest_line(hull, wanted))[0].tolist()
    return SearchRegion(shapely.get_coordinates(hull)[:-1], (x, y), size_px)


def floor_in_view(camera: Camera, floor: shapely.Geometry, height_m: float = 0.0) -> shapely.Geometry:
    """The part of a floor region over which a point at this height is in the frame, and behind no wall."""
    floor = camera.clear_part(floor)
    seen = _prism_in_view(camera, floor, (height_m, height_m))
    if seen.area < 1e-12:  # also a camera at that very height, which sees the plane as a line
        return shapely.Polygon()
    seen = shapely.transform(seen, lambda normalised: camera.floor_from_normalised(normalised, height_m))
    return shapely.intersection(shapely.make_valid(seen, method="structure"), floor)


def _project_prism(
    camera: Camera, floor: shapely.Geometry, heights_m: tuple[float, float]
) -> shapely.Geometry:
    seen = _prism_in_view(camera, floor, heights_m)
    if seen.area == 0:
        return shapely.Polygon()
    pixels = shapely.transform(shapely.segmentize(seen, CURVE_STEP), camera.pixels_from_normalised)
    return shapely.intersection(
        shapely.make_valid(pixels, method="structure"), shapely.box(0, 0, *camera.size_px)
    )


def _prism_in_view(
    camera: Camera, floor: shapely.Geometry, heights_m: tuple[float, float]
) -> shapely.Geometry:
    """On the normalised plane: the prism cut at the camera's plane, and its image at the edge of the view."""
    ring = shapely.get_coordinates(shapely.convex_hull(floor))
    low, high = (camera.camera_from_world(np.column_stack([ring, np.full(len(ring), z)])) for z in heights_m)
    starts, ends = np.vstack([low[:-1], high[:-1], low]), np.vstack([low[1:], high[1:], high])
    crossing = (starts[:, 2] > NEAREST_DEPTH_M) != (ends[:, 2] > NEAREST_DEPTH_M)
    starts, ends = starts[crossing], ends[crossing]
    cuts = starts + (ends - starts) * (NEAREST_DEPTH_M - starts[:, 2:]) / (ends[:, 2:] - starts[:, 2:])
    corners = np.vstack([low, high])
    ahead = np.vstack([corners[corners[:, 2] > NEAREST_DEPTH_M], cuts])
    if len(ahead) < 3:
        return shapely.Polygon()
    return shapely.intersection(
        shapely.linestrings(ahead[:, :2] / ahead[:, 2:]).convex_hull, _field_of_view(camera)
    )


@lru_cache(maxsize=1024)
def _field_of_view(camera: Camera) -> shapely.Geometry:
    """On the normalised plane: the frame, ending at the lens model's range where that comes first."""
    border = shapely.get_coordinates(shapely.box(0, 0, *camera.size_px).segmentize(max(camera.size_px) / 64))
    rays = camera.normalised_from_pixels(border)
    outward = (border - camera.K[:2, 2]) @ np.linalg.inv(camera.K[:2, :2]).T
    widest = outward * camera.lens.max_radius / np.maximum(np.hypot(*outward.T), 1e-12)[:, None]
    view = shapely.Polygon(np.where(np.isnan(rays), widest, rays))
    return shapely.make_valid(view, method="structure").simplify(1e-6)
