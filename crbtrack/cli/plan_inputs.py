"""From the text of `crbtrack plan`'s options to a site and numbers."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.site_file import load_site
from crbtrack.planning.presets import preset, room, with_radio
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site

CAMERA_SIZE_PX = (1920, 1080)
CAMERA_FOV_DEG = 80.0
AIM_HEIGHT_M = 1.0
SLOWEST_M_S = 0.01  # a filter on a tag that never moves has no steady state


def numbers(option: str, text: str, separators: str = ",") -> list[float]:
    try:
        values = [float(part) for part in re.split(f"[{separators}]", text)] if text else []
    except ValueError:
        values = [math.nan]
    if not all(map(math.isfinite, values)):
        raise InputError(f"{option} takes numbers with {separators[0]!r} between them, not {text!r}.")
    return values


def swept(option: str, text: str) -> list[float]:
    values = list(dict.fromkeys(numbers(option, text)))
    if min(values, default=1) <= 0:
        raise InputError(f"{option} takes numbers above 0, not {text!r}.")
    return values


def whole_numbers(option: str, text: str) -> list[int]:
    if not all(value.is_integer() for value in swept(option, text)):
        raise InputError(f"{option} takes whole numbers, not {text!r}.")
    return [int(value) for value in swept(option, text)]


def point(site: Site, text: str, floor: str | None) -> tuple[float, float] | tuple[float, float, str] | None:
    if len(values := numbers("--at", text)) not in (0, 2):
        raise InputError(f"--at takes X,Y in metres, not {text!r}.")
    if not values:
        if floor is not None:
            raise InputError(
                "--floor goes with --at. Without either, the plan gives the error on each floor."
            )
        return None
    sheet = site.sheet
    try:
        sheet.storey_of(floor)
    except InputError as error:
        raise InputError(f"{site.name}: --floor: {error}") from None
    return (values[0], values[1]) if floor is None else (values[0], values[1], floor)


def site_or_room(site: Path | None, size: str | None) -> Site:
    if (site is None) == (size is None):
        raise InputError(
            "Give a site file or --room, one of the two: crbtrack plan --room 20x12 --preset ble"
        )
    if site is not None:
        return load_site(site)
    if len(sides := numbers("--room", str(size), "xX×")) != 2:
        raise InputError(f"--room takes a width and a depth in metres, such as 20x12, not {size!r}.")
    return room(sides[0], sides[1])


def with_cameras(site: Site, texts: list[str]) -> Site:
    cameras = dict(site.cameras)
    for text in texts:
        place, aim, fov, *extra = [numbers("--camera", part) for part in f"{text}::".split(":")]
        floor_m = site.sheet.z_m[site.sheet.storey_under(place)] if len(place) == 3 else 0.0
        fov_deg, target = fov[0] if fov else CAMERA_FOV_DEG, [*aim, floor_m + AIM_HEIGHT_M]
        if (
            (len(place), len(aim)) != (3, 2)
            or fov[1:]
            or any(extra)
            or not 1 <= fov_deg <= 170
            or place == target
        ):
            raise InputError(
                "--camera takes its X,Y,Z, the X,Y it is aimed at, and perhaps a field of view "
                f"of 1 to 170 degrees, such as 0,0,3:10,6:80, not {text!r}."
            )
        taken = [*cameras, *site.unfinished_cameras]
        name = next(name for n in range(1, len(taken) + 2) if (name := f"camera{n}") not in taken)
        cameras[name] = Camera.looking_at(place, target, CAMERA_SIZE_PX, fov_deg)
    return replace(site, cameras=cameras)


def with_hardware(
    site: Site, names: str | None, range_m: float | None, rate_hz: float | None
) -> tuple[Site, list[Anchor], list[str]]:
    """The site with the presets and overrides, what new anchors are like, and notes on their source."""
    presets = [(name.strip(), preset(name.strip())) for name in names.split("+")] if names else []
    given = {"range_m": range_m, "rate_hz": rate_hz}
    changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    for key, value in changes.items():
        if not 1e-3 <= value <= 1e4:
            raise InputError(f"--{key.replace('_', '-')} is from 0.001 to 10,000, not {value:g}.")
    like, notes = [replace(each.anchor, **changes) for _, each in presets], []
    site = with_radio(site, like) if like else site
    default = site.default_anchor and replace(site.default_anchor, **changes)
    site = replace(site, anchors=tuple(replace(a, **changes) for a in site.anchors), default_anchor=default)
    for each in dict(presets).values():
        notes.append(f"{each.source[0].upper()}{each.source[1:]}.")
        if (
            each.measured_to_m
            and not (range_m or each.anchor.range_m)
            and max(plan.length for plan in site.sheet.plans) / 3 > each.measured_to_m
        ):
            notes[-1] += (
                f" It was measured only to {each.measured_to_m:.0f} m, and is taken to hold at any distance."
            )
    return site, like, notes


def moving_at(site: Site, speed_m_s: float | None) -> Site:
    if speed_m_s is None:
        return site
    return replace(site, motion=site.motion._replace(speed_m_s=max(speed_m_s, SLOWEST_M_S)))
