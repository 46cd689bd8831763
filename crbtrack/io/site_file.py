"""Reading a site file."""

import tomllib
from collections import Counter
from dataclasses import fields, replace
from pathlib import Path

from pydantic import ValidationError

from crbtrack.errors import InputError, file_path
from crbtrack.io.live.decoding import mappings_of
from crbtrack.io.map_file import read_map
from crbtrack.io.site_building import building_of, polygon_of
from crbtrack.io.site_cameras import camera_of, lacks
from crbtrack.io.site_messages import explain, quote_line
from crbtrack.io.site_schema import FORMAT_VERSION, AnchorKeys, RadioKeys, SiteKeys
from crbtrack.io.text import read_text
from crbtrack.radio.anchors import Anchor
from crbtrack.radio.ids import ById
from crbtrack.radio.motion import Motion
from crbtrack.radio.noise import GAUSSIAN, LosMixture, Noise, StudentT
from crbtrack.site import Origin, Site

MAX_SITE_BYTES = 4_000_000


def load_site(path: str | Path) -> Site:
    site = parse_site(text := site_text(path), Path(path))
    # A calibration that ended just now would have paired the old text with its new map.
    return load_site(path) if site.radio_map and Path(path).is_file() and site_text(path) != text else site


def site_text(path: str | Path) -> str:
    if file_path(path).stat().st_size > MAX_SITE_BYTES:
        raise InputError(f"{path}: over {MAX_SITE_BYTES // 10**6} MB, too large for a site file.")
    return read_text(path)


def parse_site(text: str, path: Path, with_map: bool = True) -> Site:
    """The site that this text describes. `path` names it in messages, and locates its radio map."""
    keys = site_keys(text, path)
    finished = [camera for camera in keys.camera if not lacks(camera)]
    polygon = polygon_of(keys.area, f"{path}: [area]") if keys.area else None
    anchors = tuple(_anchor(keys.radio, anchor) for anchor in keys.anchor)
    map_name = keys.filter.radio_map if with_map else None
    site = Site(
        polygon=polygon,
        anchors=anchors,
        cameras={camera.id: camera_of(camera, path) for camera in finished},
        tag_height_m=keys.tag.height_m,
        unfinished_cameras={camera.id: lack for camera in keys.camera if (lack := lacks(camera))},
        name=str(path),
        motion=Motion(keys.tag.speed_m_s, keys.tag.heading_memory_s),
        position_sigma_m=keys.tag.position_sigma_m,
        region_scale=keys.filter.region_scale,
        clock_offsets_s={camera.id: camera.clock_offset_s for camera in keys.camera if camera.clock_offset_s},
        assets=ById((a.id, keys.tag.height_m if a.height_m is None else a.height_m) for a in keys.asset),
        building=building_of(keys, polygon, path),
        default_anchor=_anchor(keys.radio, AnchorKeys(id="new", position_m=(0.0, 0.0, 0.0))),
        origin=Origin(path.resolve(), text),
        sources=tuple(source.model_dump(exclude_unset=True) for source in keys.source),
    )
    mappings_of(site)  # so that a mistake in one shows now, not when the run has begun
    return replace(site, radio_map=read_map(path.resolve().parent / map_name, site)) if map_name else site


def site_keys(text: str, path: Path) -> SiteKeys:
    """The file's keys, checked but not yet made into a site."""
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}.{quote_line(text, str(error))}") from None
    if (version := tables.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        if type(version) is not int or version < FORMAT_VERSION:
            raise InputError(
                f"{path}: format_version is {version!r}. Write format_version = {FORMAT_VERSION}, "
                "a whole number with no quotes."
            )
        raise InputError(
            f"{path}: format_version is {version!r}, but this crbtrack reads {FORMAT_VERSION}. Upgrade it."
        )
    try:
        keys = SiteKeys.model_validate(tables)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, tables)}") from None
    for title in ("anchor", "camera", "asset", "floor", "zone"):
        entries = getattr(keys, title)
        if repeated := [id_ for id_, count in Counter(entry.id for entry in entries).items() if count > 1]:
            raise InputError(f"{path}: two [[{title}]] tables have the id {repeated[0]!r}.")
    return keys


def _anchor(defaults: RadioKeys, own: AnchorKeys) -> Anchor:
    keys = own.model_copy(update=defaults.model_dump(exclude=own.model_fields_set))
    plain = {field.name: getattr(keys, field.name) for field in fields(Anchor) if field.name != "noise"}
    return Anchor(**plain, noise=_noise(keys))


def _noise(keys: RadioKeys) -> Noise:
    if keys.noise == "student-t":
        return StudentT(keys.dof)
    if keys.noise == "los-mixture":
        return LosMixture(keys.blocked_share, keys.blocked_bias_sigmas, keys.blocked_spread_sigmas)
    return GAUSSIAN
