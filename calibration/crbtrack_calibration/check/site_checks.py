"""The usual mistakes in a site, and what it still lacks."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise

import numpy as np
import shapely

from crbtrack.errors import InputError
from crbtrack.geometry.camera import is_same_shape
from crbtrack.geometry.obstacles import ON_OUTLINE_M
from crbtrack.geometry.sheet import MOUNTED_NEAR_M
from crbtrack.site import Site
from crbtrack_calibration.cameras.intrinsics import Intrinsics, size_text
from crbtrack_calibration.check.building_checks import building_findings, wall_lines
from crbtrack_calibration.check.camera_checks import HIGHEST_CAMERA_M, lens_findings, pose_findings
from crbtrack_calibration.check.findings import Finding, Level, some

WIDE_AREA_M = 400.0  # a very large hall, or a small room in centimetres
WIDEST_AREA_M = 1500.0
HIGHEST_TAG_M = 3.0
SAME_PLACE_M = 0.01
IN_LINE = 0.02  # the anchors' width as a share of their length
WRONG_UNIT = "Is it in millimetres or centimetres? It must be metres."
COMMON_ZERO = "An anchor's height is above the building's z = 0, not above its own floor."


def check_site(site: Site, frame_sizes_px: Mapping[str, tuple[int, int]] | None = None) -> list[Finding]:
    """`frame_sizes_px` has the width and height of each camera's video, where there is one."""
    findings = [*_area_findings(site), *building_findings(site), *_anchor_findings(site)]
    area, sheet = (site.area, site.sheet) if site.floors else (None, None)
    for camera_id, camera in site.cameras.items():
        own = [*lens_findings(Intrinsics.of(camera)), *pose_findings(camera, area, sheet)]
        size_px = (frame_sizes_px or {}).get(camera_id, camera.size_px)
        if not is_same_shape(size_px, camera.size_px):
            text = (
                f"its video is {size_text(size_px)}, but it was calibrated at {size_text(camera.size_px)} "
                "(size_px), which is another shape. Calibrate at the video's size or, if it is the same "
                "picture stretched, use `calibrate import --resize`."
            )
            own.append(Finding("mistake", text))
        findings += [finding.about(f"camera {camera_id!r}") for finding in own]
    lacking = site.unfinished_cameras.items()
    return findings + [Finding("to do", f"camera {id_!r} lacks {lack}.") for id_, lack in lacking]


def _area_findings(site: Site) -> Iterator[Finding]:
    if not 0 <= site.tag_height_m <= HIGHEST_TAG_M:
        yield Finding("mistake", f"[tag] height_m is {site.tag_height_m:g}. {WRONG_UNIT}")
    if not site.floors:
        yield Finding("to do", "the site has no [area] polygon_m.")
    for floor in site.floors:
        if (extent_m := np.ptp(floor.polygon.exterior.coords, axis=0).max()) > WIDE_AREA_M:
            level: Level = "mistake" if extent_m > WIDEST_AREA_M else "doubt"
            name = "[area]" if floor.id is None else f"floor {floor.id!r}"
            yield Finding(level, f"{name} is {extent_m:.0f} m across. {WRONG_UNIT}")
    for low, high in pairwise(sorted(site.floors, key=lambda floor: floor.z_m)):
        if (rise_m := high.z_m - low.z_m) > HIGHEST_CAMERA_M:
            yield Finding("mistake", f"floor {high.id!r}: z_m is {rise_m:g} above {low.id!r}. {WRONG_UNIT}")


def _anchor_findings(site: Site) -> Iterator[Finding]:
    if not site.anchors:
        yield Finding("to do", "the site has no [[anchor]] tables.")
        return
    try:
        site.model  # noqa: B018 (building it names the first thing that is missing)
    except InputError as error:
        yield Finding("to do", str(error).removeprefix(f"{site.name}: "))
    places = np.array([anchor.position_m for anchor in site.anchors])
    those = partial(_those, site)
    too_high = places[:, 2] > HIGHEST_CAMERA_M + max((floor.z_m for floor in site.floors), default=0)
    yield from those("mistake", too_high, f"position_m is over {HIGHEST_CAMERA_M:.0f} m high. {WRONG_UNIT}")
    if not site.building.floors:
        yield from those("doubt", places[:, 2] < 0, "position_m is under the floor, which is z = 0.")
    if site.floors:
        yield from _mounting_findings(site, places)
        plan = shapely.union_all(site.sheet.plans)
        sizes_away = shapely.distance(plan, shapely.points(places[:, :2])) / np.sqrt(plan.area)
        far, astray = (sizes_away > 20) & ~too_high, (sizes_away > 1) & (sizes_away <= 20)
        yield from those("mistake", far, f"position_m is very far from the area. {WRONG_UNIT}")
        yield from those("doubt", astray, "position_m is well outside the area. Is it mistyped?")
    kinds = np.array([anchor.kind or "" for anchor in site.anchors])
    twins = (np.linalg.norm(places[:, None] - places, axis=-1) < SAME_PLACE_M) & (kinds[:, None] == kinds)
    yield from those(
        "doubt", twins.sum(axis=1) > 1, "they share a position_m. Was one copied and not changed?"
    )
    loud = [anchor.kind == "rss" and (anchor.rss_at_1m_dbm or 0) > 0 for anchor in site.anchors]
    yield from those("doubt", loud, "rss_at_1m_dbm is above 0. Is its minus sign missing?")
    spreads = np.linalg.svd(places[:, :2] - places[:, :2].mean(axis=0), compute_uv=False)
    if "aoa" not in kinds and (len(places) < 3 or spreads[1] <= IN_LINE * spreads[0]):
        yield Finding(
            "doubt", "radio needs three anchors that are not in line, or it confuses left and right."
        )


def _mounting_findings(site: Site, places_m: np.ndarray) -> Iterator[Finding]:
    """Anchors whose storey, or whose side of a wall, is in doubt."""
    sheet, points, z_m = site.sheet, shapely.points(places_m[:, :2]), places_m[:, 2]
    storeys = np.array([sheet.storey_under(place_m) for place_m in places_m])
    away_m = shapely.distance(np.array(sheet.plans)[:, None], points)
    is_over = away_m <= away_m.min(axis=0) + MOUNTED_NEAR_M
    lowest_m = np.where(is_over, sheet.z_m[:, None], np.inf).min(axis=0)
    for storey, floor in enumerate(site.floors):
        if floor.id is not None:
            own = is_over[storey]
            text = f"position_m is under floor {floor.id!r}, which is z = {floor.z_m:g}. {COMMON_ZERO}"
            yield from _those(site, "doubt", own & (z_m < lowest_m) & (lowest_m == floor.z_m), text)
            text = f"position_m is in the slab of floor {floor.id!r}. Put it 0.1 m below or above that."
            in_slab = own & (lowest_m < floor.z_m) & (np.abs(z_m - floor.z_m) < SAME_PLACE_M)
            yield from _those(site, "doubt", in_slab, text)
        if storey not in storeys:
            text = f"floor {floor.id!r} has no anchors, so tags on it are placed badly. {COMMON_ZERO}"
            yield Finding("doubt", text)
        on_wall = shapely.dwithin(wall_lines(site, storey), points, ON_OUTLINE_M) & (storeys == storey)
        on_wall &= ~shapely.dwithin(floor.polygon.boundary, points, ON_OUTLINE_M)
        text = "position_m is on a wall's line, so its side is unknown. Move it 0.1 m into its room."
        yield from _those(site, "doubt", on_wall, text)


def _those(site: Site, level: Level, chosen: object, text: str) -> Iterator[Finding]:
    if ids := [site.anchors[index].id for index in np.flatnonzero(np.asarray(chosen))]:
        yield Finding(level, f"anchor {some(ids)}: {text}")
