"""From the site file's tables to a `Building`, with what can be wrong between them, and back."""

import os
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import Any

import shapely

from crbtrack.errors import InputError, suggest
from crbtrack.geometry.building import Building, Floor, Mounting, Picture, Stairs, Wall, Zone
from crbtrack.geometry.obstacles import HEADROOM_M
from crbtrack.geometry.passages import SLACK_M
from crbtrack.io.site_schema import SiteKeys
from crbtrack.io.site_schema_building import AreaKeys, ShapeKeys, WallKeys

SLAB_DB = 12.0  # of a concrete floor at 2.4 GHz, where the file gives none


def polygon_of(shape: ShapeKeys, place: str) -> shapely.Polygon:
    polygon = shapely.Polygon(shape.polygon_m, shape.holes_m)
    if not polygon.is_valid or polygon.area == 0:
        reason = shapely.is_valid_reason(polygon)
        raise InputError(f"{place} is not a simple polygon ({reason}). List its corners in order.")
    return polygon


def building_of(keys: SiteKeys, area: shapely.Polygon | None, path: Path) -> Building:
    if keys.area and keys.floor:
        raise InputError(f"{path}: it has both [area] and [[floor]]. Make the area one of the floors.")
    floors = _floors(keys, path)
    outlines = {floor.id: floor.polygon for floor in floors}
    walls = [
        wall
        for number, one in enumerate(keys.wall, 1)
        for wall in _walls(one, outlines, area, f"{path}: [[wall]] {number}")
    ]
    zones = []
    for one in keys.zone:
        place = f"{path}: [[zone]] {one.id!r}"
        zone = Zone(one.id, polygon_of(one, place), _floor_id(one.floor, outlines, place))
        if (outline := outlines.get(zone.floor, area)) and not zone.polygon.intersection(outline).area:
            raise InputError(f"{place} is wholly off its floor. Check its floor, its corners and their unit.")
        zones.append(zone)
    stairs = []
    for number, flight in enumerate(keys.stairs, 1):
        place = f"{path}: [[stairs]] {number}"
        stairs.append(Stairs(tuple(flight.floors), polygon := polygon_of(flight, place)))
        if len(set(flight.floors)) < 2:
            raise InputError(f"{place}: floors takes the ids of two or more floors.")
        for id_ in flight.floors:
            if polygon.distance(outlines[_floor_id(id_, outlines, place)]) > SLACK_M:
                raise InputError(f"{place} does not reach floor {id_!r}. Check its corners.")
    for camera in keys.camera:
        if camera.floor is not None:
            _floor_id(camera.floor, outlines, f"{path}: [[camera]] {camera.id}")
    picture = _picture(keys.area, path, "[area]") if keys.area else None
    return Building(
        tuple(walls), Mounting(**dict(keys.mounting)), floors, tuple(stairs), tuple(zones), picture
    )


def building_tables(building: Building, path: Path) -> dict[str, Any]:
    """The building as top-level entries of the site file at `path`, all but its `[area]`."""
    tables: dict[str, Any] = {
        "floor": [
            {"id": one.id, "z_m": one.z_m, **shape_keys(one.polygon), "loss_db": one.loss_db}
            | picture_keys(one.picture, path)
            for one in building.floors
        ],
        "stairs": [{"floors": one.floors, **shape_keys(one.polygon)} for one in building.stairs],
        "wall": [_given(asdict(wall)) for wall in building.walls],
        "zone": [
            _given({"id": one.id, "floor": one.floor, **shape_keys(one.polygon)}) for one in building.zones
        ],
        "mounting": _given(asdict(building.mounting)),
    }
    return {title: table for title, table in tables.items() if table}


def shape_keys(polygon: shapely.Polygon) -> dict[str, Any]:
    holes = [hole.coords[:-1] for hole in polygon.interiors]
    return {"polygon_m": polygon.exterior.coords[:-1]} | ({"holes_m": holes} if holes else {})


def picture_keys(picture: Picture | None, path: Path) -> dict[str, Any]:
    if picture is None:
        return {}
    return {"picture": picture_name(picture.path, path), "picture_m": picture.bounds_m}


def picture_name(picture: Path, site: Path) -> str:
    """As that site file names it."""
    try:
        return Path(os.path.relpath(picture.resolve(), site.resolve().parent)).as_posix()
    except ValueError:  # on another of Windows's drives
        return picture.resolve().as_posix()


def _given(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if not (value is None or value is False or value == ())}


def _floors(keys: SiteKeys, path: Path) -> tuple[Floor, ...]:
    floors, lowest_m = [], min((one.z_m for one in keys.floor), default=0.0)
    for one in keys.floor:
        place, usual_db = f"[[floor]] {one.id!r}", SLAB_DB * (one.z_m >= lowest_m + HEADROOM_M)
        loss_db = usual_db if one.loss_db is None else one.loss_db
        floors.append(
            Floor(one.id, polygon_of(one, f"{path}: {place}"), one.z_m, loss_db, _picture(one, path, place))
        )
    for a, b in combinations(floors, 2):
        shared = a.polygon.intersection(b.polygon)
        if abs(a.z_m - b.z_m) < HEADROOM_M and not shared.buffer(-SLACK_M / 2).is_empty:
            raise InputError(
                f"{path}: the floors {a.id!r} and {b.id!r} overlap by {shared.area:.3g} m2, and their z_m "
                f"are {a.z_m:g} and {b.z_m:g}, which leaves no room between them. Give each floor's z_m."
            )
    return tuple(floors)


def _floor_id(given: str | None, outlines: dict[str | None, shapely.Polygon], place: str) -> str | None:
    names = [str(id_) for id_ in outlines]
    if given is None and len(names) > 1:
        raise InputError(f"{place}: floor is missing. Give one of {', '.join(map(repr, names))}.")
    if given is not None and given not in names:
        hint = suggest(given, names) if names else "The site has no [[floor]] tables."
        raise InputError(f"{place}: there is no floor {given!r}. {hint}")
    return given or next(iter(outlines), None)


def _walls(
    wall: WallKeys, outlines: dict[str | None, shapely.Polygon], area: shapely.Polygon | None, place: str
) -> list[Wall]:
    if wall.outline == (len(wall.line_m) >= 2):
        raise InputError(f"{place}: give line_m, of two corners or more, or outline = true.")
    if wall.loss_db is None and not wall.blocks:
        raise InputError(f"{place}: give its loss_db, or blocks = true.")
    floor = _floor_id(wall.floor, outlines, place)
    outline = outlines.get(floor, area)
    # An [area] may be only a part of a floor, with walls between it and its anchors.
    for x, y in wall.line_m if floor is not None and outline else ():
        if (away_m := shapely.Polygon(outlines[floor].exterior).distance(shapely.Point(x, y))) > SLACK_M:
            raise InputError(
                f"{place}: its corner ({x:.10g}, {y:.10g}) is {away_m:.3g} m off floor {floor!r}. "
                "Check the wall's floor, its corners and their unit."
            )
    lines = [tuple(ring.coords) for ring in shapely.get_rings(outline)] if wall.outline else [wall.line_m]
    return [Wall(line, wall.loss_db or 0.0, wall.blocks, wall.transparent, floor) for line in lines]


def _picture(keys: AreaKeys, path: Path, place: str) -> Picture | None:
    if keys.picture is None and keys.picture_m is None:
        return None
    bounds = keys.picture_m
    if keys.picture is None or bounds is None or bounds[0] >= bounds[2] or bounds[1] >= bounds[3]:
        raise InputError(
            f"{path}: {place}: give picture, a file's name, together with picture_m, "
            "where its edges are: [left, bottom, right, top]."
        )
    return Picture((path.resolve().parent / keys.picture).resolve(), bounds)
