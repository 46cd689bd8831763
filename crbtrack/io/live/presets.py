"""Makers' formats, as the keys of a `[[source]]` table.

They were checked against the source of ESPresense Companion (95cb8ea) and OpenMQTTGateway (02e9675), and
Pozyx's MQTT pages. Minew's follows users' code and barnowl-minew. omlox's follows the Open Location Hub and
omlox-client-go, which name no unit. The places of Pozyx's `success` and `coordinates` are from users' code.
"""

from collections.abc import Mapping
from typing import Any

from crbtrack.errors import InputError, suggest

PRESETS: Mapping[str, Mapping[str, Any]] = {
    "espresense": {
        "topic": "#/espresense/devices/{device}/{node}",
        "tag": "{device}",
        "anchor": "{node}",
        "value": "rssi",
        "unit": "dBm",
        # Messages name no version. Only 4 sends rxAdj, with a trimmed mean; 3 sends raw, and a fresh rssi.
        "window_s": {"rxAdj": 15, "raw": 0},
    },
    "espresense-companion": {
        "topic": "espresense/companion/{device}/attributes",
        # With fewer nodes, or when its solver fails, it sends a node's own place or a midpoint.
        "where": {"fixes": {"min": 3}, "confidence": {"min": 2}},
        "tag": "{device}",
        "x": "x",
        "y": "y",
        # A scenario has its floor's name, but for the one that spans them all, which leaves it to z.
        "floor": "best_scenario",
        "floors": {"MultiFloor": ""},
        "z": "z",
        "unit": "m",
        "time": "last_seen",
    },
    "minew": {
        "topic": "/gw/{gateway}/status",
        "where": {"rssi": {"not": ""}},  # the first entry is the gateway itself
        "tag": "mac",
        "anchor": "{gateway}",
        "value": "rssi",
        "unit": "dBm",
        "time": "timestamp",  # a message is a batch, so its arrival would make old readings new
    },
    "omlox": {
        # Hubs differ on the first slash.
        "topic": ["/omlox/json/location_updates/local/+", "omlox/json/location_updates/local/+"],
        "where": {"crs": ["local", ""]},  # degrees of longitude would pass for metres
        "tag": "provider_id",
        "x": "position.coordinates[0]",
        "y": "position.coordinates[1]",
        "floor": "floor",  # its z counts from that floor, so it cannot tell them apart
        "sigma": "accuracy",  # a radius at no stated level; any usual one is at least a sigma
        "unit": "m",
        "time": "timestamp_generated",
    },
    "openmqttgateway": {
        "topic": "+/{gateway}/BTtoMQTT/+",
        "where": {"rssi": {"not": ""}},  # answers to commands share these topics
        "tag": "id",
        "anchor": "{gateway}",
        "value": "rssi",
        "unit": "dBm",
    },
    "pozyx": {
        "topic": "tags",
        "where": {"success": True},
        "tag": "tagId",
        "x": "data.coordinates.x",
        "y": "data.coordinates.y",
        "z": "data.coordinates.z",
        "unit": "mm",
        "time": "timestamp",
    },
}


def with_preset(own: Mapping[str, Any]) -> dict[str, Any]:
    """The preset's keys, overridden one by one. So are the entries of its `where` and its `floors`."""
    name = own.get("preset", "").strip().lower()
    if name and name not in PRESETS:
        raise InputError(f"there is no preset {name[:60]!r}. {suggest(name, PRESETS)}".rstrip("."))
    preset = PRESETS.get(name, {})
    tables = {key: {**preset.get(key, {}), **own.get(key, {})} for key in ("where", "floors")}
    return {**preset, **own, **tables}
