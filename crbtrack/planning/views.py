"""What the cameras see of the floor, and what the radio's region looks like in each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import shapely

from crbtrack.errors import InputError, suggest
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.ellipse import Ellipse
from crbtrack.geometry.floor import inside, random_points
from crbtrack.geometry.person import floor_in_view, person_box, search_region
from crbtrack.planning.links import Links, Spread, floor_points
from crbtrack.site import Site
from crbtrack.target import PERSON_HEIGHT_M

TARGET_POINTS = 100  # places at which a view's search region is worked out
NEIGHBOUR_POINTS = 20_000
LEAST_BLIND_M2 = 1.0  # nobody hides in less
USUAL_CROWD_PER_M2 = 0.01  # of the floor in view: a quiet office or square
DENSEST_PER_M2 = 5.0
# A floor with no camera yet is seen from this far back and up, in its own spans, by a lens that takes it in.
ASSUMED_BACK, ASSUMED_UP, ASSUMED_FOV_DEG = 1.0, 0.7, 60.0
ASSUMED_PX_A_METRE = 100  # of its span


def _siamese_side(width: float, height: float) -> float:
    return math.sqrt((1.5 * width + height / 2) * (1.5 * height + width / 2))


# The area in which each tracker looks by itself, for a box of this width and height, in pixels.
WINDOWS_PX2: dict[str, Callable[[float, float], float]] = {
    "eco": lambda width, height: math.prod(
        side + 1.8 * math.sqrt(width * height) for side in (width, height)
    ),
    "pytracking": lambda width, height: 4.5**2 * width * height,
    "csrt": lambda width, height: ((width + height) / 2 + 3 * math.sqrt(width * height)) ** 2,
    "kcf": lambda width, height: 4 * width * height,
    "mil": lambda width, height: (width + 50) * (height + 50),
    "nano": lambda width, height: (2 * _siamese_side(width, height)) ** 2,
    "dasiamrpn": lambda width, height: (2.13 * _siamese_side(width, height)) ** 2,
    "vit": lambda width, height: 16 * width * height,
}


@dataclass(frozen=True)
class View:
    """One camera. Sizes are medians over the floor that it sees, and NaN if there is none."""

    camera: str
    floor_share: float
    person_height_px: float = math.nan
    region_width_px: float = math.nan
    """Of the patch to be searched: the 95% region of the box's centre, grown by the box."""
    region_height_px: float = math.nan
    region_over_window: float = math.nan
    """That patch's area over the area of the tracker's own window."""
    neighbour_chance: float = math.nan
    """That at least one other person's centre is in the region, in a crowd scattered at random."""
    bound_rmse_m: float = math.nan


@dataclass(frozen=True)
class Coverage:
    seen_share: float
    seen_twice_share: float
    blind_areas: list[shapely.Polygon]
    """On the plan, the largest first."""
    blind_floors: list[str | None]
    """The id of the floor that each of those is on."""
    blind_points_m: list[tuple[float, float]]
    """A place in each that no camera sees, as far from its edge as can be."""


def seen_by(site: Site, camera_id: str, points_m: np.ndarray) -> np.ndarray:
    """Whether the middle of a person at each point (n, 2) is in the frame, with no wall in the way."""
    camera = site.view(camera_id)
    seen = camera.sees(np.column_stack([points_m, np.full(len(points_m), PERSON_HEIGHT_M / 2)]))
    return seen & camera.is_clear(points_m)


def watched(site: Site) -> shapely.Geometry:
    """The part of the sheet in which some camera sees people."""
    seen = [floor_in_view(site.view(camera), site.area, PERSON_HEIGHT_M / 2) for camera in site.cameras]
    return shapely.union_all(seen)


def with_a_view(site: Site) -> Site:
    """If it has no camera yet, with one for each floor that sees all of it, over the walls."""
    if site.cameras:
        return site
    cameras = {}
    for number, (floor, plan) in enumerate(zip(site.floors, site.sheet.plans, strict=True), 1):
        low, high = np.reshape(plan.bounds, (2, 2))
        span_m = math.dist(low, high) + 2 * PERSON_HEIGHT_M
        middle = np.append((low + high) / 2, floor.z_m)
        place = middle + span_m * np.array([0, -ASSUMED_BACK, ASSUMED_UP])
        side_px = min(round(ASSUMED_PX_A_METRE * span_m), 100_000)
        camera = Camera.looking_at(place, middle, (side_px, side_px), ASSUMED_FOV_DEG)
        cameras[f"assumed{number}"] = replace(camera, floor=floor.id)
    walls = tuple(replace(wall, transparent=True) for wall in site.building.walls)
    return replace(site, cameras=cameras, building=site.building._replace(walls=walls))


def coverage(site: Site) -> Coverage:
    points = floor_points(site.area)
    views = sum((seen_by(site, camera, points) for camera in site.cameras), np.zeros(len(points)))
    half_cell_m = 0.55 * math.sqrt(site.area.area / len(points))
    cells = shapely.box(*(points[views == 0] - half_cell_m).T, *(points[views == 0] + half_cell_m).T)
    blind = [
        part for part in shapely.get_parts(shapely.union_all(cells) & site.area) if part.area > LEAST_BLIND_M2
    ]
    blind.sort(key=lambda part: -part.area)
    storeys = site.sheet.storeys(shapely.bounds(blind).reshape(-1, 4)[:, :2]).tolist()
    on_plan = [site.sheet.drawn(part, storey, back=True) for part, storey in zip(blind, storeys, strict=True)]
    floors = [site.floors[storey].id for storey in storeys]
    places = [tuple(site.sheet.plan(_deepest(part, points[views == 0])).tolist()) for part in blind]
    return Coverage(float((views > 0).mean()), float((views > 1).mean()), on_plan, floors, places)


def _deepest(area: shapely.Polygon, points_m: np.ndarray) -> np.ndarray:
    """The centroid of a ring or of an L lies outside it, and its cells overlap the floor that is seen."""
    own = points_m[inside(area, points_m)]
    if not len(own):  # a cell that reaches across a gap in the floor
        return shapely.get_coordinates(area.point_on_surface())[0]
    depths_m = shapely.distance(area.boundary, shapely.points(own))
    return own[np.argmax(depths_m - 1e-3 * np.hypot(*(own - own.mean(axis=0)).T))]  # a tie goes to the middle


def view(
    site: Site,
    camera_id: str,
    tracker: str = "eco",
    crowd_per_m2: float = USUAL_CROWD_PER_M2,
    readings: float | None = None,
) -> View:
    check_tracking(tracker, crowd_per_m2)
    camera, links, floor = (
        site.view(camera_id),
        Links(site, readings),
        random_points(site.area, NEIGHBOUR_POINTS, np.random.default_rng(0)),
    )
    boxes = person_box(camera, floor)
    seen = seen_by(site, camera_id, floor) & np.isfinite(boxes).all(axis=1)
    if not seen.any():
        return View(camera_id, 0.0)
    points, boxes = floor[seen], boxes[seen]
    centres, people_a_point = (boxes[:, :2] + boxes[:, 2:] / 2).T, crowd_per_m2 * site.area.area / len(floor)
    targets, rows = np.arange(len(points))[:TARGET_POINTS], []
    bounds, storey = links.bound_m(points[targets]), site.sheet.areas[site.sheet.storey_of(camera.floor)]
    for at, covariance, bound in zip(targets, links.covariance(points[targets]), bounds, strict=True):
        patch = Ellipse(points[at], covariance).polygon() & storey if math.isfinite(bound) else storey
        if (region := search_region(camera, patch, points[at])) is not None:
            size = boxes[at, 2:]
            corners = region.centres_px[:, None] + size / 2 * [[-1, -1], [1, -1], [1, 1], [-1, 1]]
            grown = shapely.multipoints(corners.reshape(-1, 2)).convex_hull & shapely.box(
                0, 0, *camera.size_px
            )
            within = shapely.contains_xy(shapely.Polygon(region.centres_px), *centres)
            others = people_a_point * (within.sum() - within[at])
            extent = np.ptp(shapely.get_coordinates(grown), axis=0)
            rows.append((size[1], *extent, grown.area / WINDOWS_PX2[tracker](*size), -math.expm1(-others)))
    if not rows:
        return View(camera_id, 0.0)
    figures = np.array(rows)
    person_px, width_px, height_px, ratio = np.median(figures[:, :4], axis=0).tolist()
    chance, bound_m = float(figures[:, 4].mean()), Spread.of(links.bound_m(points[:2000])).rmse_m
    share = float(seen_by(site, camera_id, floor_points(site.area)).mean())
    return View(camera_id, share, person_px, width_px, height_px, ratio, chance, bound_m)


def check_tracking(tracker: str, crowd_per_m2: float) -> None:
    if tracker not in WINDOWS_PX2:
        raise InputError(
            f"The planner does not know the window of {tracker!r}. {suggest(tracker, WINDOWS_PX2)}"
        )
    if not 0 <= crowd_per_m2 <= DENSEST_PER_M2:
        raise InputError(
            f"The crowd is from 0 to {DENSEST_PER_M2:g} people a square metre, not {crowd_per_m2:g}."
        )
