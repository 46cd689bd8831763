"""Writing a calibration into the site file, with its map and its picture beside it."""

import statistics
from dataclasses import asdict
from pathlib import Path
from typing import Any

from crbtrack.geometry.building import Building
from crbtrack.io.floor_plot import save_figure
from crbtrack.io.map_file import map_path
from crbtrack.io.site_editor import SiteEditor, noise_keys
from crbtrack.io.site_file import parse_site, site_text
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site
from crbtrack_calibration.cameras.storing import picture_path
from crbtrack_calibration.radio.fitting import RadioCalibration
from crbtrack_calibration.radio.picture import draw_calibration

MODEL_KEYS = {
    "rss": ("rss_at_1m_dbm", "path_loss_exponent"),
    "range": ("bias_m",),
    "tdoa": ("bias_m",),
    "aoa": ("heading_deg",),
}
ERROR_KEYS = ("sigma", "persistent_share", "correlation_m", "rate_hz", "range_m", "planning_scale")
FITTED_FROM = ("area", "tag", "radio", "anchor")
LAW_KEYS = ("dof", "blocked_share", "blocked_bias_sigmas", "blocked_spread_sigmas")


def site_to_calibrate(path: str | Path) -> Site:
    """Without its map, which is about to be replaced and so may be lost or broken."""
    return parse_site(site_text(path), Path(path), with_map=False)


def save_calibration(
    calibration: RadioCalibration, path: str | Path, out: str | Path | None = None
) -> list[Path]:
    """Change what was fitted in the site file, or in a copy at `out`. Returns the files written.

    What else has changed in the file since the site was read is kept, unless the fit rested on it.
    """
    site, target = calibration.site, Path(out or path)
    editor = SiteEditor(path, site.origin)
    for title in FITTED_FROM:
        editor.depend_on(title)
    kinds = {anchor.kind for anchor in site.anchors}
    usual_kind = kinds.pop() if len(kinds) == 1 else editor.keys.radio.kind
    defaults = _medians([_fitted_keys(anchor) for anchor in site.anchors if anchor.kind == usual_kind])
    if defaults:  # these also serve an anchor that is added later
        editor.set("radio", defaults)
    for anchor in site.anchors:
        own = {
            key: None if value == defaults.get(key) else value for key, value in _fitted_keys(anchor).items()
        }
        editor.set_entry("anchor", anchor.id, own)
    if calibration.losses:
        _set_losses(editor, calibration.losses.partitions.site.building, site.building)
    if site.motion != (editor.keys.tag.speed_m_s, editor.keys.tag.heading_memory_s):
        editor.set("tag", {key: _rounded(value) for key, value in site.motion._asdict().items()})
    editor.set("filter", {"region_scale": round(site.region_scale, 2)})
    editor.set_map(site.radio_map)
    for camera in editor.keys.camera:
        if (offset_s := site.clock_offsets_s.get(camera.id, 0.0)) != camera.clock_offset_s:
            editor.set_entry("camera", camera.id, {"clock_offset_s": round(offset_s, 3)})
            editor.depend_on("camera", camera.id)  # the walk was measured by it
    picture = picture_path(target, "radio")
    editor.save(target)
    save_figure(draw_calibration(calibration), picture)
    return [target, *[map_path(target)] * bool(site.radio_map), picture]


def _set_losses(editor: SiteEditor, stated: Building, building: Building) -> None:
    """Only those that have changed, so that the others stay as the user wrote them."""
    keys, first = editor.keys, 0
    holes = {floor.id: len(floor.holes_m) for floor in keys.floor}
    for index, table in enumerate(keys.wall):
        wall = building.walls[first]
        first += 1 + table.outline * (len(keys.area.holes_m) if keys.area else holes[str(wall.floor)])
        if not wall.blocks and wall.loss_db != table.loss_db:
            editor.set_numbered("wall", index, {"loss_db": wall.loss_db})
    for index, (floor, was) in enumerate(zip(building.floors, stated.floors, strict=True)):
        if floor.loss_db != was.loss_db:
            editor.set_numbered("floor", index, {"loss_db": floor.loss_db})


def _fitted_keys(anchor: Anchor) -> dict[str, Any]:
    values = asdict(anchor)
    keys = {key: _rounded(values[key]) for key in (*MODEL_KEYS[str(anchor.kind)], *ERROR_KEYS)}
    return keys | {"noise": "gaussian", **dict.fromkeys(LAW_KEYS), **noise_keys(anchor.noise)}


def _medians(anchors: list[dict[str, Any]]) -> dict[str, Any]:
    columns = {
        key: [keys[key] for keys in anchors if keys[key] is not None] for keys in anchors for key in keys
    }
    columns.pop("heading_deg", None)  # one anchor's says nothing of another's
    return {key: statistics.median_low(values) if values else None for key, values in columns.items()}


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 2) if abs(value) >= 10 else float(f"{value:.4g}")
