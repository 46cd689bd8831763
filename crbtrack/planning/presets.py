"""Radios to plan with before any is bought. `benchmarks/presets.py` fits the measured ones."""

from dataclasses import dataclass, replace

import shapely

from crbtrack.errors import InputError, suggest
from crbtrack.planning.layouts import MOUNT_HEIGHT_M
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site

MAX_SIDE_M = 10_000.0


@dataclass(frozen=True)
class Preset:
    anchor: Anchor
    source: str
    measured_to_m: float | None = None
    """The recordings say nothing of longer links."""


def _preset(source: str, measured_to_m: float | None = None, **keys: str | float) -> Preset:
    return Preset(Anchor("new", (0.0, 0.0, MOUNT_HEIGHT_M), **keys), source, measured_to_m)  # type: ignore[arg-type]


PRESETS = {
    "ble": _preset(
        "BLE signal strength, as recorded in a hall (Daniş, Naskali, Cemgil and Ersoy) "
        "and a flat (Kolakowski)",
        kind="rss",
        rss_at_1m_dbm=-53.1,
        path_loss_exponent=1.89,
        sigma=5.97,
        persistent_share=0.475,
        correlation_m=1.42,
        rate_hz=2.33,
        measured_to_m=18.0,
    ),
    "ftm": _preset(
        "WiFi FTM ranges, as recorded in an office (Banin, Bar-Shalom, Dvorecki and Amizur, Intel)",
        kind="range",
        sigma=5.0,
        persistent_share=0.95,
        correlation_m=6.98,
        rate_hz=0.725,
        range_m=44.7,
        measured_to_m=44.9,
    ),
    "uwb": _preset(
        "UWB ranges, as recorded in a small maze (Pfeifer, TU Chemnitz)",
        kind="range",
        sigma=0.108,
        persistent_share=0.249,
        correlation_m=0.445,
        rate_hz=1.97,
        measured_to_m=3.07,
    ),
    "paper": _preset(
        "idealised signal strength, with an assumed, independent 3 dB of noise",
        kind="rss",
        rss_at_1m_dbm=-50.0,
        path_loss_exponent=3.0,
        sigma=3.0,
        persistent_share=0.0,
    ),
    "tdoa": _preset(
        "arrival-time differences with an assumed, independent 0.15 m of noise", kind="tdoa", sigma=0.15
    ),
    "aoa": _preset("bearings with an assumed, independent 5 degrees of noise", kind="aoa", sigma=5.0),
}


def preset(name: str) -> Preset:
    if name.lower() not in PRESETS:
        raise InputError(f"No preset {name!r}. {suggest(name, PRESETS)}")
    return PRESETS[name.lower()]


def with_radio(site: Site, like: list[Anchor]) -> Site:
    """The site with other hardware, `like` in turn, at its anchors' places."""
    anchors = tuple(
        replace(like[turn % len(like)], id=anchor.id, position_m=anchor.position_m)
        for turn, anchor in enumerate(site.anchors)
    )
    return replace(site, anchors=anchors, default_anchor=like[0], radio_map=None, own_model=None)


def room(width_m: float, depth_m: float, radio: str | None = None) -> Site:
    """An empty rectangular floor, whose anchors will be of this preset."""
    if not all(0.1 <= side <= MAX_SIDE_M for side in (width_m, depth_m)):
        raise InputError(
            f"A room's sides are from 0.1 to {MAX_SIDE_M:,.0f} m, not {width_m:g} x {depth_m:g}."
        )
    floor = Site(shapely.box(0, 0, width_m, depth_m), name="the room")
    return with_radio(floor, [preset(radio).anchor]) if radio else floor
