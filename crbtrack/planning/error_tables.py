"""The tables that have a row for each design."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from crbtrack.planning.advice import scope, target_words
from crbtrack.planning.inverse import Answer, Judge
from crbtrack.planning.located import LOCATED_KEYS
from crbtrack.planning.naming import NAMING_KEYS
from crbtrack.planning.noise_words import UNITS
from crbtrack.planning.plan import Design, Plan
from crbtrack.planning.section import Column, Section, error_columns

JUDGE_NAMES: dict[Judge, str] = {"filter": "Filter", "achieved": "Single fix", "bound": "Its bound"}


def sweep_section(plan: Plan) -> Section:
    question, rows = plan.question, [design.accuracy for design in plan.everything]
    assert question.trials is not None
    tag = "a moving tag" if question.trials.speed_m_s else "a tag that is still"
    sentences = [
        "A single fix uses only each anchor's latest readings. The Cramér-Rao bound is the least error "
        f"of an unbiased one. Achieved is the error in {question.trials.count:,} simulated fixes of {tag}."
    ]
    if any(row.achieved.rmse_m < 0.95 * row.bound.rmse_m for row in rows):
        sentences[0] += " It can be under the bound, because the floor's edge stops errors."
    columns = [
        *_design_columns(plan),
        Column("readings", "Readings", ".3g"),
        *error_columns("Bound", "bound"),
    ]
    if not question.at_m:
        columns += [
            Column("bound_p95_m", "95% (m)", group="Bound"),
            Column("bound_worst_m", "Worst (m)", group="Bound"),
        ]
        sentences.append(
            "The 95% column is the RMSE that 95% of the floor meets, and Worst is that of the worst spot."
        )
    rmse, mse = error_columns("Achieved", "achieved")
    columns += [rmse, Column("achieved_standard_error_m", "± (m)", ".1g", "Achieved"), mse]
    if any(row.achieved.fix_share < 0.995 for row in rows):
        columns.append(Column("fix_share", "Fixes", ".0%", "Achieved"))
        sentences.append("Fixes is the share of trials that gave one, and the errors are of those.")
    if len(plan.site.floors) > 1:
        columns.append(Column("right_floor_share", "Right floor", ".0%", "Achieved"))
        sentences.append(
            "Errors are horizontal. The bound takes the floor as known, and a fix has to find it."
        )
    title, swept = f"Error of a single fix, {scope(plan)}", len(plan.designs)
    section = _section(plan, "sweep", title, sentences, columns, plan.everything)
    return replace(section, rows=section.rows[:swept], unfiled=section.rows[swept:])


def filter_section(plan: Plan) -> Section:
    sentences = [
        "A filter follows a moving tag from all of its readings so far, and is what runs on a site. "
        "RMSE is the root of the mean squared error (MSE). The bound is the least error of a filter "
        "that makes no use of walls or of the floor's edge, so the real one can do better."
    ]
    columns, designs = [*_design_columns(plan), *error_columns("Bound", "filtered_bound")], _distinct(plan)
    if any(design.located for design in designs):
        rmse, mse = error_columns("Achieved", "located")
        columns += [rmse, Column("located_standard_error_m", "± (m)", ".1g", "Achieved"), mse]
        columns += [Column("located_p95_m", "On 95% of floor (m)", group="Achieved")] * (
            not plan.question.at_m
        )
        sentences[0] += " Achieved is the real filter's error on simulated walks, ± its standard error."
        sentences[0] += " A dash is a design that was not simulated." * (not all(d.located for d in designs))
    keys = ["layout", "anchors", "sigma", "filtered_bound_rmse_m", "filtered_bound_mse_m2", *LOCATED_KEYS]
    return _section(plan, "filter", f"Error of the filter, {scope(plan)}", sentences, columns, designs, keys)


def naming_section(plan: Plan) -> Section | None:
    if not (designs := [design for design in _distinct(plan) if design.naming]):
        return None
    stay_s, timed = plan.question.crowd.stay_s, min(d.naming.waits.arrivals for d in designs if d.naming)
    never, time = f"over {stay_s:g}", "Half are named within"
    columns = [
        *_design_columns(plan),
        Column("naming_s", "Time (s)", ".1f", time, never),
        Column("naming_low_s", "From (s)", ".1f", time, never),
        Column("naming_high_s", "To (s)", ".1f", time, never),
        Column("ever_named_share", f"Named in {stay_s:g} s", ".0%"),
        Column("named_share", "Time named", ".0%"),
        Column("wrong_name_share", "Wrong names", ".0%"),
    ]
    sentence = (
        f"The tracking software itself was run on {timed} simulated arrivals. It gives a name once it is "
        "95% sure. From and To give the time's 95% confidence interval. "
        "Time named is the share of a stay for which a wearer bears their name."
    )
    keys = ["layout", "anchors", "sigma", *NAMING_KEYS]
    return _section(plan, "naming", "Naming a wearer", [sentence], columns, designs, keys)


def target_section(plan: Plan) -> Section | None:
    if plan.question.target is None:
        return None
    unit, laid = UNITS[plan.question.sigma_of], "placed" if plan.question.place else "on a regular grid"
    rows, failures = {}, {}
    for design in plan.everything:
        row = design.accuracy
        each = f" (readings a fix: {row.readings:g})" if len(plan.question.readings) > 1 else ""
        which = f" {plan.row(design)['layout']}" * _has_both(plan)
        for asked, answers in (
            (f"Fewest anchors at σ = {row.sigma:.3g} {unit}{each}", design.fewest),
            (f"Largest σ ({unit}) with {row.anchors}{which} anchors{each}", design.largest),
        ):
            rows[asked] = {"question": asked} | {by: _answer(answers[by]) for by in JUDGE_NAMES}
            if answers is design.fewest and not answers["filter"].met:
                failures[asked] = _failure(answers["filter"], row.sigma, unit)
    own = ", or are the site's own if those are enough" * (
        bool(plan.site.anchors) and not plan.question.place
    )
    assert plan.question.trials is not None
    still = " of a still tag" * (not plan.question.trials.speed_m_s)
    sentence = (
        f"Go by the filter's column: that is how a site runs. The others are for single fixes{still}. "
        f"The anchors are {laid}{own}. The filter's answers come from simulated walks, "
        "and may be a fifth off."
    )
    columns = [Column("question", "", "s"), *(Column(by, name) for by, name in JUDGE_NAMES.items())]
    title = f"For an RMSE of {target_words(plan)}"
    return Section(
        "target",
        title,
        [sentence, *failures.values()],
        columns,
        [rows[k] for k in sorted(rows, key=lambda k: k[0])],
    )


def _answer(answer: Answer) -> str:
    if not answer.met:
        return "none can"
    return f"{answer.value:.3g}" if math.isfinite(answer.value) else "any"


def _failure(answer: Answer, sigma: float, unit: str) -> str:
    reached = f"{answer.rmse_m:.3g} m" if math.isfinite(answer.rmse_m) else "no fix on too much of the floor"
    return f"At σ = {sigma:.3g} {unit}, even {answer.value:.0f} anchors give {reached}."


def _design_columns(plan: Plan) -> list[Column]:
    columns = [Column("layout", "Layout", "s")] * _has_both(plan) + [Column("anchors", "Anchors", "d")]
    return [*columns, Column("sigma", f"σ ({UNITS[plan.question.sigma_of]})", ".3g")]


def _has_both(plan: Plan) -> bool:
    """The present layout and a new one, which may have as many anchors."""
    return len(set(map(plan.is_new, plan.everything))) > 1


def _distinct(plan: Plan) -> list[Design]:
    """A filter takes every reading, so designs that differ only in the readings a fix are one to it."""
    by_site: dict[object, Design] = {}
    for design in plan.everything:
        by_site.setdefault(design.accuracy.site, design)
    return list(by_site.values())


def _section(
    plan: Plan,
    name: str,
    title: str,
    sentences: list[str],
    columns: list[Column],
    designs: Sequence[Design],
    keys: Sequence[str] = (),
) -> Section:
    """With `keys`, files get only those."""
    rows: list[dict[str, Any]] = list(map(plan.row, designs))
    marked = next((n for n, design in enumerate(designs) if plan.is_chosen(design) and len(rows) > 1), None)
    return Section(
        name, title, sentences, columns, [{k: row[k] for k in keys or row} for row in rows], marked
    )
