"""The usual mistakes in a site, and what it still lacks."""

from collections.abc import Iterator, Mapping

import numpy as np
import shapely

from crbtrack.errors import InputError
from crbtrack.geometry.camera import is_same_shape
from crbtrack.site import Site
from crbtrack_calibration.cameras.intrinsics import Intrinsics, size_text
from crbtrack_calibration.check.camera_checks import HIGHEST_CAMERA_M, lens_findings, pose_findings
from crbtrack_calibration.check.findings import Finding, Level

WIDE_AREA_M = 400.0  # a very large hall, or a small room in centimetres
WIDEST_AREA_M = 1500.0
HIGHEST_TAG_M = 3.0
SAME_PLACE_M = 0.01
IN_LINE = 0.02  # the anchors' width as a share of their length
WRONG_UNIT = "Is it in millimetres or centimetres? It must be metres."


def check_site(site: Site, frame_sizes_px: Mapping[str, tuple[int, int]] | None = None) -> list[Finding]:
    """`frame_sizes_px` has the width and height of each camera's video, where there is one."""
    findings = [*_area_findings(site), *_anchor_findings(site)]
    for camera_id, camera in site.cameras.items():
        own = [*lens_findings(Intrinsics.of(camera)), *pose_findings(camera, site.polygon)]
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
    if site.polygon is None:
        yield Finding("to do", "the site has no [area] polygon_m.")
    elif (extent_m := np.ptp(site.polygon.exterior.coords, axis=0).max()) > WIDE_AREA_M:
        level: Level = "mistake" if extent_m > WIDEST_AREA_M else "doubt"
        yield Finding(level, f"[area] is {extent_m:.0f} m across. {WRONG_UNIT}")


def _anchor_findings(site: Site) -> Iterator[Finding]:
    if not site.anchors:
        yield Finding("to do", "the site has no [[anchor]] tables.")
        return
    try:
        site.model  # noqa: B018 (building it names the first thing that is missing)
    except InputError as error:
        yield Finding("to do", str(error).removeprefix(f"{site.name}: "))
    places = np.array([anchor.position_m for anchor in site.anchors])

    def those(level: Level, chosen: object, text: str) -> Iterator[Finding]:
        if ids := [repr(site.anchors[index].id) for index in np.flatnonzero(np.asarray(chosen))]:
            more = f" and {len(ids) - 4} more" if len(ids) > 4 else ""
            yield Finding(level, f"anchor {', '.join(ids[:4])}{more}: {text}")

    too_high = places[:, 2] > HIGHEST_CAMERA_M
    yield from those("mistake", too_high, f"position_m is over {HIGHEST_CAMERA_M:.0f} m high. {WRONG_UNIT}")
    yield from those("doubt", places[:, 2] < 0, "position_m is under the floor, which is z = 0.")
    if site.polygon is not None:
        sizes_away = shapely.distance(site.polygon, shapely.points(places[:, :2])) / np.sqrt(site.area.area)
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
