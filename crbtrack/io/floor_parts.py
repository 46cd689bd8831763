"""What a map of one storey shows, whether matplotlib or OpenCV draws it."""

from crbtrack.geometry.building import Building
from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site


def anchors_on(site: Site) -> list[Anchor]:
    """The anchors mounted on the site's floor: `on_floor` also keeps those that hear it from others."""
    if site.only_floor is None or not site.anchors:
        return list(site.anchors)
    whole = Sheet(site.building.floors, site.building)
    storey = whole.storey_of(site.only_floor)
    return [anchor for anchor in site.anchors if whole.storey_under(anchor.position_m) == storey]


def building_on(site: Site) -> Building:
    """The stairs, zones and walls of a site's only floor."""
    (floor,), building = site.floors, site.building
    return Building(
        walls=tuple(wall for wall in building.walls if wall.floor in (None, floor.id)),
        stairs=tuple(stairs for stairs in building.stairs if floor.id in stairs.floors),
        zones=tuple(zone for zone in building.zones if zone.floor in (None, floor.id)),
    )
