"""A plan in words and tables, written once for the terminal, the report and the files."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from crbtrack.planning.advice import recommendation, where
from crbtrack.planning.assumptions import assumptions
from crbtrack.planning.error_tables import filter_section, naming_section, sweep_section, target_section
from crbtrack.planning.floors import floors_section
from crbtrack.planning.mounting import mounts_of
from crbtrack.planning.placement import anchor_losses
from crbtrack.planning.plan import Plan
from crbtrack.planning.section import Column, Section, error_columns

SHOWN_BLIND_AREAS = 5
SMALLEST_PERSON_PX = 40  # below this, there is too little of a person to tell them from another


def sections(plan: Plan, notes: Sequence[str] = ()) -> list[Section]:
    """`notes` say where the radio's figures come from."""
    parts = (target_section, naming_section, filter_section, sweep_section, floors_section)
    details = [
        section for part in (*parts, _cameras, _placement, _losses, _anchors) if (section := part(plan))
    ]
    return [recommendation(plan), assumptions(plan, notes), *details]


def shortened(section: Section, losses: int) -> Section:
    """For a reader, who needs only the anchors whose loss costs most."""
    if section.name != "losses" or len(section.rows) <= losses:
        return section
    return replace(
        section, title=f"{section.title}: the {losses} that matter most", rows=section.rows[:losses]
    )


def _placement(plan: Plan) -> Section | None:
    if not plan.question.place:
        return None
    columns = [Column("anchors", "Anchors", "d")]
    for group, key, covered in (("Placed", "bound", ""), ("Best regular grid", "grid_bound", "grid_bound_")):
        columns += [*error_columns(group, key), Column(f"{key}_worst_m", "Worst (m)", group=group)]
        columns.append(Column(f"{covered}covered_share", "Covered", ".1%", group))
    rows = [design.as_row() for design in plan.layouts]
    rows = [row | {"grid_bound_mse_m2": row["grid_bound_rmse_m"] ** 2} for row in rows]
    rows = [{column.key: row[column.key] for column in columns} for row in rows]
    sentence = "The bound for a single fix, over the floor that is covered."
    return Section("placement", f"Placed for the {plan.question.place} error", [sentence], columns, rows)


def _anchors(plan: Plan) -> Section | None:
    if not plan.is_new(plan.chosen):
        return None
    site, question = plan.site, plan.question
    anchors = plan.chosen.accuracy.site.anchors[
        len(site.anchors) * (bool(question.place) and question.keep) :
    ]
    rows: list[dict[str, Any]] = [
        {"anchor": a.id, "kind": a.kind, **dict(zip(("x_m", "y_m", "z_m"), a.position_m, strict=True))}
        for a in anchors
    ]
    columns = [Column("anchor", "Anchor", "s")] + [Column("kind", "Kind", "s")] * (
        len({a.kind for a in anchors}) > 1
    )
    columns += [Column(f"{axis}_m", f"{axis} (m)", ".2f") for axis in "xyz"]
    if len(site.floors) > 1:
        places_m, heights_m = mounts_of(site, anchors)
        for row, storey, height_m in zip(rows, site.sheet.storeys(places_m), heights_m.tolist(), strict=True):
            row |= {"floor": site.floors[storey].id, "height_m": round(height_m, 3)}
        columns += [Column("floor", "Floor", "s"), Column("height_m", "Above it (m)", ".2f")]
    return Section("anchors", f"Where to mount the {len(rows)} new anchors", [], columns, rows)


def _losses(plan: Plan) -> Section | None:
    row = plan.chosen.accuracy
    if plan.question.at_m or row.site.own_model is not None or not row.bound.covered_share:
        return None
    rows = [
        {"lost_anchor": loss.anchor, "rise": loss.bound.rmse_m / row.bound.rmse_m - 1}
        | {f"bound_{key}": value for key, value in asdict(loss.bound).items()}
        | {"bound_mse_m2": loss.bound.rmse_m**2}
        for loss in anchor_losses(row.site, plan.readings)
    ]
    group = "Bound for a single fix"
    columns = [Column("lost_anchor", "Without", "s"), *error_columns(group, "bound")]
    columns += [
        Column("rise", "Rise in RMSE", "+.0%", group),
        Column("bound_worst_m", "Worst (m)", group=group),
    ]
    columns.append(Column("bound_covered_share", "Floor covered", ".1%"))
    return Section("losses", f"If one of the {row.anchors} anchors fails", [], columns, rows)


def _cameras(plan: Plan) -> Section | None:
    if (seen := plan.coverage) is None:
        return None
    twice = f", and {seen.seen_twice_share:.0%} twice or more" * bool(seen.seen_twice_share)
    sentences = [f"The cameras see {seen.seen_share:.0%} of the floor{twice}."]
    blind = list(zip(seen.blind_areas, seen.blind_points_m, seen.blind_floors, strict=True))
    sentences += [
        f"Blind area B{number} has {area.area:.0f} m², and includes {where(place, floor, '.1f')}."
        for number, (area, place, floor) in enumerate(blind[:SHOWN_BLIND_AREAS], 1)
    ]
    if smaller := [area.area for area, _, _ in blind[SHOWN_BLIND_AREAS:]]:
        sentences.append(f"Smaller blind areas have {math.fsum(smaller):.0f} m² together.")
    sentences += [
        f"People are only {each.person_height_px:.0f} px tall in {each.camera}: too small to track well."
        for each in plan.views
        if each.person_height_px < SMALLEST_PERSON_PX
    ]
    sentences.append(
        "The search region is the part of the picture that holds the wearer in 95% of single fixes. "
        f"The window is where a visual tracker ({plan.question.tracker.upper()}) would look by itself. "
        "Shared is the chance that someone else is in the region too."
    )
    group = "Search region"
    columns = [
        Column("camera", "Camera", "s"),
        Column("floor_share", "Floor seen", ".0%"),
        Column("person_height_px", "Person (px)", ".0f"),
        Column("region_width_px", "Width (px)", ".0f", group),
        Column("region_height_px", "Height (px)", ".0f", group),
        Column("region_over_window", "Area (windows)", "#.3g", group),
        Column("neighbour_chance", "Shared", ".0%", group),
    ]
    return Section("cameras", "Cameras", sentences, columns, list(map(asdict, plan.views)))
