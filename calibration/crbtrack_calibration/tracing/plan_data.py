"""What a page is told of a site: its pictures, and an item for each table that can be drawn or changed."""

import base64
import io
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.obstacles import HEADROOM_M
from crbtrack.geometry.passages import SLACK_M
from crbtrack.io import site_schema_building as schema
from crbtrack.io.plan_picture import read_plan
from crbtrack.io.site_building import picture_name
from crbtrack.io.site_file import parse_site, site_text
from crbtrack.io.site_schema import MAX_ANCHORS
from crbtrack.site import Site
from crbtrack_calibration.tracing.merging import Table, tables_of

PAGE_SIDE_PX = 5000  # 2 cm a pixel over 100 m, and within every browser's limit for a picture
AREA_ID = "ground"  # what an [area] is called once it has a storey over it
UNPLACED_M = 20.0  # how wide a picture is shown until its scale is set
MOST = {
    "floor": schema.MAX_FLOORS,
    "stairs": schema.MAX_STAIRS,
    "wall": schema.MAX_WALLS,
    "zone": schema.MAX_ZONES,
    "anchor": MAX_ANCHORS,
    "corner": schema.MAX_CORNERS,
}

Item = dict[str, Any]
"""A table's `title` and `values`, its index as `table`, and the id of the floor that it is `on`."""

logger = logging.getLogger(__name__)


def plan_data(path: Path, pictures: Sequence[Path] = ()) -> dict[str, Any]:
    """The site need not exist. Each new picture goes to the next floor that has none, or to a new one."""
    if len(pictures) > schema.MAX_FLOORS:
        raise InputError(f"{len(pictures)} pictures, over the limit of {schema.MAX_FLOORS} floors.")
    text = site_text(path) if path.exists() else ""
    site, tables, folder = parse_site(text, path, with_map=False), tables_of(text), path.resolve().parent
    items = [_item(site, table, index) for index, table in enumerate(tables)]
    floors = [item for item in items if item["title"] == "floor"]
    shown: dict[str, Any] = {}
    for name in dict.fromkeys(floor["values"].get("picture") for floor in floors):
        try:
            shown |= {name: _embedded(folder / name)} if name else {}
        except InputError as error:
            logger.warning("%s The page is made without it.", error)
    bare = [floor for floor in floors if floor["values"].get("picture") not in shown]
    known = {(folder / name).resolve() for name in shown}
    for picture in (one for one in pictures if one.resolve() not in known):
        embedded = _embedded(picture)
        shown[name := picture_name(picture, path)] = embedded
        if not bare:
            bare.append(_new_floor(picture.stem[:100], floors, is_area=not floors and len(pictures) == 1))
            floors.append(bare[0])
            items.append(bare[0])
        floor, (width, height) = bare.pop(0), embedded["size_px"]
        floor["values"] |= {"picture": name, "picture_m": [0, 0, UNPLACED_M, UNPLACED_M * height / width]}
        floor["needs"] = ["scale", "origin"]
    if not floors:
        raise InputError(f"{path} has no floor yet. Trace one with `crbtrack calibrate trace PICTURE`.")
    for item in items:
        if item["title"] != "radio":
            item["on"] = item["on"] or floors[0]["values"]["id"]
    named = sorted({id_ for source in site.sources for id_ in source.get("floors", {}).values() if id_})
    return {
        "stem": path.stem,
        "path": str(path.resolve()),
        "tables": dict(enumerate(tables)),
        "items": items,
        "pictures": shown,
        "limits": {"most": MOST, "slack_m": SLACK_M, "headroom_m": HEADROOM_M, "sourceFloors": named},
    }


def _item(site: Site, table: Table, index: int) -> Item:
    title, values = table[0], dict(table[1])
    item: Item = {"title": title, "table": index, "values": values, "on": values.get("floor")}
    if title == "area":
        item |= {"title": "floor", "isArea": True, "values": {"id": AREA_ID, **values}}
    place_m = values.get("position_m")
    if title == "camera" and values["id"] in site.cameras:
        item["place_m"] = place_m = np.round(site.cameras[values["id"]].position_m, 3).tolist()
    if item["title"] == "floor":
        item["on"] = item["values"]["id"]
    elif title == "stairs":
        item["on"] = values["floors"][0]
    elif place_m and site.floors and not item["on"]:
        item["on"] = site.floors[site.sheet.storey_under(place_m)].id
    return item


def _new_floor(id_: str, floors: Sequence[Item], is_area: bool) -> Item:
    while any(id_ == floor["values"]["id"] for floor in floors):
        id_ += "+"
    values = {"id": AREA_ID if is_area else id_, "z_m": None if floors else 0}
    return {"title": "floor", "values": values, "on": values["id"], "isArea": is_area, "isNew": True}


def _embedded(path: Path) -> dict[str, Any]:
    image, size_px = read_plan(path, PAGE_SIDE_PX)
    image.save(file := io.BytesIO(), "JPEG", quality=88)
    return {"src": "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode(), "size_px": size_px}
