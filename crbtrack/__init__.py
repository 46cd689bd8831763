"""Wireless-assisted visual tracking. Names are imported on first use, so that importing is quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crbtrack.errors import InputError
    from crbtrack.fusion.naming import TrackNamer
    from crbtrack.fusion.results import Location, Track
    from crbtrack.fusion.site_tracker import SiteTracker
    from crbtrack.fusion.wrap import wrap
    from crbtrack.geometry.boxes import Box
    from crbtrack.geometry.camera import Camera
    from crbtrack.geometry.search_region import SearchRegion
    from crbtrack.io.readings_file import read_readings
    from crbtrack.io.site_file import load_site
    from crbtrack.io.video import Video
    from crbtrack.perception.tracker import Abilities, Candidate, Tracker
    from crbtrack.reid.resolver import Resolver
    from crbtrack.reid.storage import edit_gallery
    from crbtrack.running.events import Event, ZoneEvents
    from crbtrack.site import Site

__all__ = [
    "Abilities",
    "Box",
    "Camera",
    "Candidate",
    "Event",
    "InputError",
    "Location",
    "Resolver",
    "SearchRegion",
    "Site",
    "SiteTracker",
    "Track",
    "TrackNamer",
    "Tracker",
    "Video",
    "ZoneEvents",
    "edit_gallery",
    "load_site",
    "read_readings",
    "wrap",
]

_HOMES = {
    "errors": ["InputError"],
    "perception.tracker": ["Abilities", "Candidate", "Tracker"],
    "fusion.naming": ["TrackNamer"],
    "fusion.results": ["Location", "Track"],
    "fusion.site_tracker": ["SiteTracker"],
    "fusion.wrap": ["wrap"],
    "geometry.boxes": ["Box"],
    "geometry.camera": ["Camera"],
    "geometry.search_region": ["SearchRegion"],
    "io.readings_file": ["read_readings"],
    "io.site_file": ["load_site"],
    "io.video": ["Video"],
    "reid.resolver": ["Resolver"],
    "reid.storage": ["edit_gallery"],
    "running.events": ["Event", "ZoneEvents"],
    "site": ["Site"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"crbtrack.{home}"), name)
    raise AttributeError(f"module 'crbtrack' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
