"""What the page reads, as JSON values. Places are on the plan, and a shape is a list of flat rings."""

import math
from collections.abc import Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from crbtrack.fusion.results import Track
from crbtrack.geometry.person import floor_in_view
from crbtrack.io.floor_parts import anchors_on, building_on
from crbtrack.serving.board import Board, Posted
from crbtrack.site import Site

OUTLINE_M = 0.05  # how closely a region's outline is followed
EVENTS_SENT = 100


def site_document(site: Site, cameras: Sequence[str]) -> dict[str, Any]:
    """All that stays the same during a run. `cameras` are those in use."""
    path = Path(site.name).resolve()
    name = path.parent.name if path.name == "site.toml" else path.stem
    return {"name": name, "floors": [_floor(site.on_floor(floor.id), cameras) for floor in site.sheet.floors]}


def state_document(board: Board) -> dict[str, Any]:
    (status, age_s), posted = board.status(), board.posted
    placed = [at for at in posted.locations if not math.isnan(at.xy_m[0])]
    regions = _shapes(shapely.simplify([at.region for at in placed], OUTLINE_M, preserve_topology=False))
    places, seen = np.round([at.xy_m for at in placed], 2).tolist(), sightings(posted)
    tags: dict[str, dict[str, Any]] = {
        at.tag: {
            "id": at.tag,
            "xy_m": xy_m,
            "region": region or _shapes([at.region.envelope])[0],  # a tiny one is simplified away
            "floor": at.floor,
            "floor_probability": at.floor_probability,
            "zone": at.zone,
            "zone_probability": at.zone_probability,
        }
        for at, xy_m, region in zip(placed, places, regions, strict=True)
    }
    for tag, (run_s, at) in posted.last_known.items():
        if tag not in tags:
            last = {"xy_m": [round(one, 2) for one in at.xy_m], "floor": at.floor, "zone": at.zone}
            tags[tag] = {"id": tag, "last": last | {"ago_s": round(posted.run_s - run_s)}}
    for tag in [*(at.tag for at in posted.locations), *seen]:
        if tag not in tags:
            tags[tag] = {"id": tag}
    for tag, entry in tags.items():
        entry["seen"] = [[track.camera, track.state] for track in seen.get(tag, ())]
    return {
        "source": board.source,
        "status": status,
        "age_s": age_s and round(age_s, 1),
        "time_s": posted.time_s,
        "radio_silence_s": round(posted.radio_silence_s),
        "events": board.event_counts.total(),
        "tags": list(tags.values()),
        "cameras": [one._asdict() for one in posted.cameras],
        "anchors": [one._asdict() for one in posted.anchors],
    }


def events_document(board: Board, tag: str | None, text: str) -> list[dict[str, Any]]:
    """The latest first: of one tag, or with this text in the tag or the zone."""
    text = text.casefold()
    found = (
        event
        for event in reversed(board.events.copy())
        if tag in (None, event.tag) and (text in event.tag.casefold() or text in event.zone.casefold())
    )
    return [event._asdict() for event in islice(found, EVENTS_SENT)]


def sightings(posted: Posted) -> dict[str, list[Track]]:
    """Each tag's boxes in the latest frames, the best first: tracked ones, then large ones."""
    tracks = [track for view in posted.fresh_views().values() for track in view.tracks]
    seen: dict[str, list[Track]] = {}
    for track in sorted(tracks, key=lambda one: (one.state != "tracked", -one.box[3])):
        seen.setdefault(track.tag, []).append(track)
    return seen


def _floor(site: Site, cameras: Sequence[str]) -> dict[str, Any]:
    (floor,), parts = site.floors, building_on(site)
    return {
        "id": floor.id,
        "z_m": floor.z_m,
        "bounds_m": site.area.bounds,
        "shape": _shapes([site.area])[0],
        "picture_m": floor.picture and floor.picture.bounds_m,
        "walls": [{"line_m": wall.line_m, "transparent": wall.transparent} for wall in parts.walls],
        "stairs": _shapes([stairs.polygon for stairs in parts.stairs]),
        "zones": [
            {"id": zone.id, "shape": _shapes([zone.polygon])[0], "label": _label_place(zone.polygon)}
            for zone in parts.zones
        ],
        "anchors": [{"id": anchor.id, "xy_m": anchor.position_m[:2]} for anchor in anchors_on(site)],
        "cameras": [
            {
                "id": id_,
                "xy_m": camera.position_m[:2].tolist(),
                "heading": camera.R[2, :2].tolist(),
                "view": _shapes([floor_in_view(camera, site.area)])[0],
            }
            for id_, camera in site.cameras.items()
            if id_ in cameras
        ],
    }


def _label_place(polygon: shapely.Polygon) -> list[float]:
    """The middle of the widest part, and the width there."""
    middle = polygon.centroid
    circle = shapely.maximum_inscribed_circle(polygon)
    if not polygon.contains(middle) or polygon.boundary.distance(middle) < 0.9 * circle.length:
        middle = shapely.get_point(circle, 0)
    left, _, right, _ = polygon.bounds
    across = shapely.LineString([(left, middle.y), (right, middle.y)]).intersection(polygon)
    return [middle.x, middle.y, across.length]


def _shapes(geometries: Any) -> list[list[list[float]]]:
    shapes: list[list[list[float]]] = [[] for _ in geometries]
    if not shapes:
        return shapes
    parts, owners = shapely.get_parts(geometries, return_index=True)
    rings, of_part = shapely.get_rings(parts, return_index=True)
    numbers = shapely.get_coordinates(rings).round(2).ravel().tolist()
    ends = np.cumsum(np.append(0, 2 * shapely.get_num_coordinates(rings))).tolist()
    for owner, (first, end) in zip(owners[of_part].tolist(), pairwise(ends), strict=True):
        shapes[owner].append(numbers[first : end - 2])  # the last corner is the first again
    return shapes
