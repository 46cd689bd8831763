"""Writing a site file, keeping the user's comments and every part that is not changed."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tomlkit
from tomlkit.items import Table, Whitespace

from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.atomic import write_text
from crbtrack.io.map_file import map_path, write_map
from crbtrack.io.site_file import parse_site, site_keys, site_text
from crbtrack.io.site_schema import FORMAT_VERSION, TagKeys
from crbtrack.io.site_schema_planning import building_tables
from crbtrack.radio.anchors import Anchor
from crbtrack.radio.noise import Gaussian, LosMixture, Noise, StudentT
from crbtrack.radio.radio_map import RadioMap
from crbtrack.site import Site


class SiteEditor:
    """A site file's text, or an empty one if there is none yet. A value of None removes its key."""

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = Path(path or "site.toml")
        text = site_text(path) if path and self.path.exists() else ""
        self.keys = site_keys(text, self.path)
        self.document = tomlkit.parse(text)
        self.document["format_version"] = FORMAT_VERSION
        self._new_map: RadioMap | None = None

    def set(self, title: str, values: Mapping[str, Any]) -> None:
        """Set keys of the table `[title]`."""
        _update(self.document.setdefault(title, tomlkit.table()), values)

    def set_entry(self, title: Literal["anchor", "camera"], id_: str, values: Mapping[str, Any]) -> None:
        """Set keys of the `[[title]]` with this id, adding it if it is new."""
        entries = self.document.setdefault(title, tomlkit.aot())
        entry = next((entry for entry in entries if entry["id"] == id_), None)
        if entry is None:
            entries.append({"id": id_})
            entry = entries[-1]
        _update(entry, values)

    def set_map(self, radio_map: RadioMap | None) -> None:
        """Give the site another radio map, for its anchors in their order, or none."""
        self._new_map = radio_map
        self.document.get("filter", {}).pop("radio_map", None)

    def save(self, path: str | Path | None = None) -> Site:
        """Write atomically, and only what would load again. The radio map goes along, to a file beside it."""
        target = Path(path or self.path).resolve()
        moving = target != self.path.resolve()
        site = parse_site(tomlkit.dumps(self.document), self.path)
        if radio_map := self._new_map or (site.radio_map if moving else None):
            site = replace(site, radio_map=radio_map)
            write_map(map_path(target), radio_map, site.anchors)
            self.set("filter", {"radio_map": map_path(target).name})
        write_text(target, tomlkit.dumps(self.document))
        self.path, self._new_map = Path(path or self.path), None
        return replace(site, name=str(self.path))


def save_site(site: Site, path: str | Path) -> None:
    """Write a site made in Python as a new file."""
    editor = SiteEditor()
    editor.path = Path(path)
    if site.polygon is not None:
        holes = [hole.coords[:-1] for hole in site.polygon.interiors]
        editor.set("area", {"polygon_m": site.polygon.exterior.coords[:-1], "holes_m": holes or None})
    tag = TagKeys(position_sigma_m=site.position_sigma_m, **site.motion._asdict())
    editor.set("tag", {"height_m": site.tag_height_m, **tag.model_dump(exclude_defaults=True)})
    described = [anchor_keys(anchor) for anchor in site.anchors]
    shared = {
        key: value
        for key, value in (described[0] if described else {}).items()
        if key != "position_m" and all(other.get(key) == value for other in described)
    }
    if shared:
        editor.set("radio", shared)
    for anchor, keys in zip(site.anchors, described, strict=True):
        editor.set_entry(
            "anchor", anchor.id, {key: value for key, value in keys.items() if key not in shared}
        )
    for camera_id, camera in site.cameras.items():
        offset_s = site.clock_offsets_s.get(camera_id)
        editor.set_entry("camera", camera_id, camera_keys(camera) | {"clock_offset_s": offset_s})
    if site.region_scale != 1:
        editor.set("filter", {"region_scale": site.region_scale})
    editor.set_map(site.radio_map)
    editor.document.update(building_tables(site.building))
    editor.save(path)


def anchor_keys(anchor: Anchor) -> dict[str, Any]:
    """The keys that differ from their defaults."""
    plain = (field for field in fields(Anchor) if field.name not in ("id", "noise"))
    keys = {field.name: value for field in plain if (value := getattr(anchor, field.name)) != field.default}
    return keys | noise_keys(anchor.noise)


def noise_keys(noise: Noise) -> dict[str, Any]:
    if isinstance(noise, Gaussian):
        return {}
    if isinstance(noise, StudentT):
        return {"noise": "student-t", "dof": noise.dof}
    if isinstance(noise, LosMixture):
        return {
            "noise": "los-mixture",
            "blocked_share": noise.blocked_share,
            "blocked_bias_sigmas": noise.blocked_bias,
            "blocked_spread_sigmas": noise.blocked_spread,
        }
    raise InputError(f"A site file cannot hold {type(noise).__name__} noise.")


def camera_keys(camera: Camera) -> dict[str, Any]:
    lens = None if camera.lens_model == "pinhole" else camera.lens_model
    return {
        "size_px": camera.size_px,
        "lens": lens,
        "K": camera.K,
        "dist": camera.dist,
        "R": camera.R,
        "T_m": camera.T_m,
    }


def _update(table: Any, values: Mapping[str, Any]) -> None:
    body = table.value.body if isinstance(table, Table) else []
    # A blank line and the comments after it belong with the next table, so new keys go before them.
    last_key = max((index for index, (key, _) in enumerate(body) if key), default=-1)
    blanks = (index for index, (_, item) in enumerate(body) if isinstance(item, Whitespace))
    gap = next((index for index in blanks if index > last_key), len(body))
    tail, body[gap:] = body[gap:], []
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        else:
            table[key] = _plain(value)
    body += tail


def _plain(value: Any) -> Any:
    """Python's own types, and floats short enough to read."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return float(f"{value:.10g}") + 0.0 if isinstance(value, float) else value
