"""A plan in words and tables, written once for the terminal, the report and the files."""

import math
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from crbtrack.planning.floors import floors_section
from crbtrack.planning.inverse import Answer, Judge
from crbtrack.planning.links import Links
from crbtrack.planning.mounting import mounts_of
from crbtrack.planning.placement import anchor_losses
from crbtrack.planning.plan import Plan
from crbtrack.planning.posterior import USUAL_RATE_HZ
from crbtrack.planning.section import Column, Section
from crbtrack.planning.verdict import CLEAR_CHANGE, VISION_AUC, Verdict
from crbtrack.planning.views import USUAL_CROWD_PER_M2, coverage, view

UNITS = {"rss": "dB", "range": "m", "tdoa": "m", "aoa": "degrees", None: "units"}
SHOWN_BLIND_AREAS = 3
SMALLEST_PERSON_PX = 40  # below this, there is too little of a person to tell them from another


def sections(plan: Plan) -> list[Section]:
    parts = (_sweep, floors_section, _target, _placement, _anchors, _losses, _cameras, _verdict)
    return [section for part in parts if (section := part(plan))]


def _where(xy_m: Sequence[float], floor: str | None = None, form: str = "g") -> str:
    return f"({xy_m[0]:{form}}, {xy_m[1]:{form}})" + ("" if floor is None else f" on {floor}")


def _sweep(plan: Plan) -> Section:
    question, links = plan.question, Links(plan.chosen.accuracy.site)
    assert question.trials is not None
    where = "over the floor" if len(plan.site.floors) == 1 else "over all floors"
    where = f"at {_where(question.at_m[:2], *question.at_m[2:])}" if question.at_m else where
    rate_hz = np.median(np.nan_to_num(links.rate_hz, nan=USUAL_RATE_HZ))
    sentences = [
        "Errors are RMSE in metres, the root of the MSE. The bound is Cramer-Rao's, for one unbiased fix. "
        f"Achieved is the solver's in {question.trials.count:,} simulated fixes, ± its standard error, "
        + (
            "lag behind the moving tag included. "
            if question.trials.speed_m_s
            else "of a tag that is still. "
        )
        + f"Filtered is the bound for following one that moves at {plan.site.motion.speed_m_s:.2g} m/s "
        f"and is read {rate_hz:.2g} times a second."
    ]
    if (share := float(np.median(links.each("persistent_share", 0.0)))) > 0:
        sentences.append(
            f"{share:.0%} of the noise's variance belongs to the place: more readings do not remove it."
        )
    else:
        sentences.append(
            "The noise is taken as independent. Real radio's is not, and gains less from more readings."
        )
    if (scale := float(np.median(links.each("planning_scale", 1.0)))) != 1:
        sentences.append(
            f"The noise counts {scale:g} times, to match the error on the site's calibration walks."
        )
    if any(design.accuracy.achieved.rmse_m < 0.95 * design.accuracy.bound.rmse_m for design in plan.designs):
        sentences.append(
            "Achieved can be under the bound where errors reach the floor's edge, which stops them."
        )
    columns = [
        Column("anchors", "Anchors", "d"),
        Column("sigma", f"σ ({UNITS[question.sigma_of]})", ".3g"),
        Column("readings", "Readings", ".3g"),
        Column("bound_rmse_m", "Bound"),
        *([] if question.at_m else [Column("bound_p95_m", "95% of floor"), Column("bound_worst_m", "Worst")]),
        Column("achieved_rmse_m", "Achieved"),
        Column("achieved_standard_error_m", "±", ".1g"),
        Column("filtered_bound_rmse_m", "Filtered"),
    ]
    if any(design.accuracy.achieved.fix_share < 0.995 for design in plan.designs):
        columns.append(Column("fix_share", "Fixes", ".0%"))
        sentences.append("Not every trial gives a fix, and the errors are of those that do: see Fixes.")
    if len(plan.site.floors) > 1:
        columns.append(Column("right_floor_share", "Right floor", ".0%"))
        sentences.append(
            "Errors are on the plan. The bounds take the floor as known, and the solver finds it."
        )
    return Section("sweep", f"Position error {where}", sentences, columns, [d.as_row() for d in plan.designs])


def _target(plan: Plan) -> Section | None:
    if (target := plan.question.target) is None:
        return None
    unit, laid = UNITS[plan.question.sigma_of], "placed" if plan.question.place else "on a regular grid"

    def said(answers: dict[Judge, Answer], form: str, furthest: str) -> str:
        def one(answer: Answer) -> str:
            if answer.met:
                return form.format(answer.value) if math.isfinite(answer.value) else "any"
            reached = (
                f"{answer.rmse_m:.3g} m"
                if math.isfinite(answer.rmse_m)
                else "no fix on too much of the floor"
            )
            return f"none can ({furthest.format(answer.value)} {reached})"

        return f"{one(answers['achieved'])}. By the bound alone: {one(answers['bound'])}."

    fewest, largest = {}, {}
    for design in plan.designs:
        row = design.accuracy
        each = f" and {row.readings:g} readings a fix" if len(plan.question.readings) > 1 else ""
        fewest[f"Fewest anchors {laid}, at σ = {row.sigma:.3g} {unit}{each}"] = said(
            design.fewest, "{}", "{} give"
        )
        largest[f"Largest σ with {row.anchors} anchors{each}"] = said(
            design.largest, "{:.3g} " + unit, "even σ = {:.1g} gives"
        )
    where = "at that point" if plan.question.at_m else f"over {target.share:.0%} of the floor"
    sentences = [f"{asked}: {answer}" for asked, answer in (fewest | largest).items()]
    return Section("target", f"To be within {target.rmse_m:g} m {where}", sentences)


def _placement(plan: Plan) -> Section | None:
    if not plan.question.place:
        return None
    columns = [Column("anchors", "Anchors", "d")]
    for key, heading, form in (("rmse_m", "Mean", "#.3g"), ("worst_m", "Worst", "#.3g")):
        columns += [Column(f"bound_{key}", heading, form), Column(f"grid_bound_{key}", "on a grid", form)]
    columns += [
        Column("covered_share", "Covered", ".1%"),
        Column("grid_bound_covered_share", "on a grid", ".1%"),
    ]
    rows = [{column.key: design.as_row()[column.key] for column in columns} for design in plan.layouts]
    sentence = "The bound's RMSE in metres over the covered floor, beside the best regular grid of as many."
    return Section("placement", f"Placed for the {plan.question.place} error", [sentence], columns, rows)


def _anchors(plan: Plan) -> Section | None:
    if not plan.question.place:
        return None
    anchors, kept = plan.chosen.accuracy.site.anchors, len(plan.site.anchors) * plan.question.keep
    rows = [
        {"anchor": a.id, "kind": a.kind, **dict(zip(("x_m", "y_m", "z_m"), a.position_m, strict=True))}
        for a in anchors[kept:]
    ]
    columns = [Column("anchor", "Anchor"), Column("kind", "Kind")]
    columns += [Column(f"{axis}_m", f"{axis} (m)", ".2f") for axis in "xyz"]
    if len((site := plan.site).floors) > 1:
        for row, storey in zip(rows, site.sheet.storeys(mounts_of(site, anchors[kept:])[0]), strict=True):
            row["floor"] = site.floors[storey].id
        columns.append(Column("floor", "Floor"))
    return Section("anchors", f"Where to mount the {len(rows)} new anchors", [], columns, rows)


def _losses(plan: Plan) -> Section | None:
    row = plan.chosen.accuracy
    if plan.question.at_m or row.site.own_model is not None or not row.bound.covered_share:
        return None
    rows = [
        {"lost_anchor": loss.anchor, "rise": loss.bound.rmse_m / row.bound.rmse_m - 1}
        | {f"bound_{key}": value for key, value in asdict(loss.bound).items()}
        for loss in anchor_losses(row.site, plan.readings)
    ]
    columns = [Column("lost_anchor", "Lost"), Column("bound_rmse_m", "Bound"), Column("rise", "Rise", "+.0%")]
    columns += [Column("bound_worst_m", "Worst"), Column("bound_covered_share", "Covered", ".1%")]
    return Section("losses", f"If one of the {row.anchors} anchors fails", [], columns, rows)


def _cameras(plan: Plan) -> Section | None:
    site, question = plan.chosen.accuracy.site, plan.question
    if not site.cameras:
        return None
    seen = coverage(site)
    views = [
        view(site, camera, question.tracker, question.crowd_per_m2, plan.readings) for camera in site.cameras
    ]
    sentences = [
        f"They see {seen.seen_share:.0%} of the floor, and {seen.seen_twice_share:.0%} of it twice or more."
    ]
    if blind := list(zip(seen.blind_areas, seen.blind_floors, strict=True)):
        shown = ", ".join(
            f"{area.area:.0f} m² round {_where(area.representative_point().coords[0], floor, '.1f')}"
            for area, floor in blind[:SHOWN_BLIND_AREAS]
        )
        more = len(blind) - SHOWN_BLIND_AREAS
        sentences.append(f"Blind: {shown}{f', and {more} smaller' if more > 0 else ''}.")
    sentences += [
        f"People are only {each.person_height_px:.0f} px tall in {each.camera}: too small to track well."
        for each in views
        if each.person_height_px < SMALLEST_PERSON_PX
    ]
    sentences.append(
        f"The region is a fix's 95% ellipse, grown by the person, beside {question.tracker}'s own window. "
        f"Neighbour is the chance of someone else in it, at {question.crowd_per_m2:g} people a square metre."
    )
    columns = [
        Column("camera", "Camera"),
        Column("floor_share", "Sees", ".0%"),
        Column("person_height_px", "Person (px)", ".0f"),
        Column("region_width_px", "Region: wide", ".0f"),
        Column("region_height_px", "tall", ".0f"),
        Column("region_over_window", "× window", ".2f"),
        Column("neighbour_chance", "Neighbour", ".0%"),
    ]
    return Section(
        "cameras", f"Cameras, with {len(site.anchors)} anchors", sentences, columns, list(map(asdict, views))
    )


def _picks(found: Verdict) -> str:
    if found.no_first_box_auc > found.fused_auc - CLEAR_CHANGE:
        return "is good enough to pick the wearer out"
    return (
        "is slow to pick the wearer out"
        if found.no_first_box_auc > VISION_AUC
        else "is too weak to pick the wearer out"
    )


def _verdict(plan: Plan) -> Section:
    title, row, found = "Will it help the tracker?", plan.chosen.accuracy, plan.chosen.verdict
    if found.paper is None:
        return Section("verdict", title, ["There is no verdict: no camera sees any of the floor."])
    sentences = [
        f"AUC is the mean overlap with the true box; the tracker alone scores {VISION_AUC:.2f}. The figures "
        f"are for eco on footage like PETS09: long walks past others, {USUAL_CROWD_PER_M2:g} people a square "
        "metre. Expect to be 0.1 off on yours, and less gain where the tracker alone seldom loses anyone.",
        f"With {row.anchors} anchors at σ = {row.sigma:.3g} {UNITS[plan.question.sigma_of]}, "
        f"the paper's mode {found.paper} (AUC about {found.paper_auc:.2f}) "
        f"and the fused mode {found.fused} (about {found.fused_auc:.2f}), given a first box. "
        f"With none, the radio {_picks(found)} (about {found.no_first_box_auc:.2f}).",
    ]
    rows = {
        (design.accuracy.anchors, design.accuracy.sigma): {
            "anchors": design.accuracy.anchors,
            "sigma": design.accuracy.sigma,
        }
        | design.verdict.as_row()
        for design in plan.designs
    }
    columns = [Column("anchors", "Anchors", "d"), Column("sigma", "σ", ".3g")]
    for mode, name in (("paper", "Paper's mode"), ("fused", "Fused mode")):
        columns += [Column(f"{mode}_verdict", name), Column(f"{mode}_auc", "AUC", ".2f")]
    columns.append(Column("no_first_box_auc", "No first box", ".2f"))
    return Section("verdict", title, sentences, columns, list(rows.values()) if len(rows) > 1 else [])
