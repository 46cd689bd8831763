"""The floor of a position that comes in a message."""

from collections.abc import Iterable

import numpy as np

from crbtrack.io.floor_column import NO_STOREY, storey_named, storeys_under
from crbtrack.io.live.mapping import LeftOut
from crbtrack.io.live.reports import Report
from crbtrack.site import Site

FLOORLESS = "positions that match no floor"


def report_storey(report: Report, site: Site) -> int | None:
    """By its floor's id or, if it names none, by its height. None if it needs no storey."""
    if not report.position_m or len(site.floors) < 2:
        return None
    if report.floor or report.z_m is None:
        return storey_named(report.floor, [str(floor.id) for floor in site.floors])
    return int(storeys_under(site.sheet, np.array([report.position_m[:2]]), np.array([report.z_m]))[0])


def on_floors(reports: Iterable[Report], site: Site, left_out: list[LeftOut]) -> list[Report]:
    """In a building, each position with the id of its floor. Those on none are added to `left_out`."""
    kept = []
    for report in reports:
        if (storey := report_storey(report, site)) is None:
            kept.append(report._replace(floor="") if report.floor else report)
        elif storey != NO_STOREY:
            kept.append(report._replace(floor=str(site.floors[storey].id)))
        else:
            left_out.append(floorless(report, site))
    return kept


def floorless(report: Report, site: Site) -> LeftOut:
    if not report.floor:
        return LeftOut(FLOORLESS, "it gives neither a floor nor a height, and the site has several floors")
    ids = [str(floor.id) for floor in site.floors]
    fix = f'A [[source]] can translate it, with floors = {{ "ITS NAME" = "{ids[0]}" }}'
    return LeftOut(FLOORLESS, f"its floor is not {' or '.join(map(repr, ids[:8]))}. {fix}")
