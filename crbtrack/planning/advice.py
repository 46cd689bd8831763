"""The recommendation with which a plan opens."""

import math
from collections.abc import Sequence

from crbtrack.planning.naming import Naming
from crbtrack.planning.plan import PROMPT_S, Plan
from crbtrack.planning.section import Section

NOTABLE_SHARE = 0.01
CLEARLY_FEWER = 0.75  # of the anchors: a smaller saving is within the doubt of the search


def where(xy_m: Sequence[float], floor: str | None = None, form: str = "g") -> str:
    return f"x = {xy_m[0]:{form}} m, y = {xy_m[1]:{form}} m" + (
        "" if floor is None else f' on floor "{floor}"'
    )


def rounded(value: float) -> str:
    """To two figures, or to a whole number."""
    return f"{value:#.2g}" if value < 9.95 else f"{value:.0f}"


def scope(plan: Plan) -> str:
    if at_m := plan.question.at_m:
        return f"at {where(at_m[:2], *at_m[2:])}"
    return "over the floor" if len(plan.site.floors) == 1 else "over all floors"


def target_words(plan: Plan) -> str:
    target = plan.question.target
    assert target is not None
    return f"{target.rmse_m:g} m " + (
        scope(plan) if plan.question.at_m else f"on {target.share:.0%} of the floor"
    )


def recommendation(plan: Plan) -> Section:
    parts = (_decision, _position, _naming, _search, _blind)
    return Section("recommendation", "Recommendation", [text for part in parts if (text := part(plan))])


def _decision(plan: Plan) -> str:
    chosen, question = plan.chosen, plan.question
    count, is_new = chosen.accuracy.anchors, plan.is_new(chosen)
    laid = "placed as on the map" if question.place else "on a regular grid"
    anchors = f"{count} anchor{'s' * (count > 1)}"
    these = f"{anchors} {laid}" if is_new else f"the site's {anchors}"
    use = f"Use {these}." if is_new else f"Keep {these}."
    if question.target:
        if chosen.meets(question.target):
            return f"{use} {_margin(plan)}"
        if not is_new and chosen.is_borderline(question.target):
            return f"{use} {_too_close(plan)}"
        return (
            f"No layout of up to {chosen.fewest['filter'].value:.0f} anchors meets the target of "
            f"{target_words(plan)}. It takes better radio, or a looser target. The figures are for {these}."
        )
    if not (chosen.is_covered or question.at_m):
        return f"Add anchors. With {these}, part of the floor gets no position."
    if chosen.is_ambiguous:
        return f"Add anchors, or move them out of line. With {these}, a place is taken for its mirror image."
    if chosen.naming is None:
        return f"The figures are for {these}."
    if not chosen.is_prompt:
        return (
            f"With {these}, naming is slow: most wearers wait over {PROMPT_S:g} s. "
            "Add anchors, have the tags heard more often, or use a more precise radio."
        )
    text = f"{use} They let the cameras name most tag wearers within {PROMPT_S:g} s"
    if len(counts := sorted(design.accuracy.anchors for design in plan.layouts)) > 1:
        return f"{text}, and are the fewest that do among the layouts tried ({', '.join(map(str, counts))})."
    return f"{text}."


def _margin(plan: Plan) -> str:
    chosen, question, found = plan.chosen, plan.question, plan.chosen.located
    assert found and question.target
    error_m, fewest = found.met_over(question.target.share), chosen.fewest["filter"]
    text = f"They meet the target of {target_words(plan)}, with about {rounded(error_m)} m."
    if chosen.is_borderline(question.target):
        text += " That margin is within the simulation's doubt, so allow for a few more."
    elif fewest.met and fewest.value <= CLEARLY_FEWER * chosen.accuracy.anchors:
        text += f" About {fewest.value:.0f} would do, if laid out anew."
    if plan.is_new(chosen) and plan.site.anchors and not (question.anchors or question.place):
        text += f" The site's present {len(plan.site.anchors)} miss it."
    return text


def _too_close(plan: Plan) -> str:
    found, target = plan.chosen.located, plan.question.target
    assert found and target
    return (
        f"They give about {rounded(found.met_over(target.share))} m, which the simulation cannot tell from "
        f"the target of {target_words(plan)}. Measure on site, and add a few if that limit is strict."
    )


def _position(plan: Plan) -> str:
    row, found = plan.chosen.accuracy, plan.chosen.located
    if not math.isfinite(row.bound.rmse_m):
        return f"These anchors give no position {'there' if plan.question.at_m else 'anywhere on the floor'}."
    assert plan.question.trials is not None
    errors, still = [], " of a still tag" * (not plan.question.trials.speed_m_s)
    if found and math.isfinite(found.rmse_m):
        errors.append(f"{rounded(found.rmse_m)} m for a tag that is followed as it moves")
    if math.isfinite(row.achieved.rmse_m):
        errors.append(
            f"{rounded(row.achieved.rmse_m)} m for a single fix{still}, from its latest readings alone"
        )
    text = f"By radio alone, the root-mean-square error (RMSE) {scope(plan)} is {', and '.join(errors)}."
    if not errors:
        text = "The readings seldom give a position."
    if (uncovered := 1 - row.bound.covered_share) >= NOTABLE_SHARE:
        text += f" On {uncovered:.0%} of the floor, the anchors give no fix."
    return text


def _naming(plan: Plan) -> str | None:
    if (found := plan.chosen.naming) is None:
        return None
    waits, stay_s = found.waits, plan.question.crowd.stay_s
    among = "A wearer is named once it is clear which person in the picture carries their tag. "
    among += f"Among {found.people} people in view" if found.people > 1 else "With nobody else in view"
    if not waits.ever_share:
        return (
            f"{among}, a wearer is never named within {stay_s:g} s: none of {waits.arrivals} simulated was."
        )
    if math.isinf(waits.median_s):
        text = f"{among}, most wearers are never named within {stay_s:g} s: only {waits.ever_share:.0%} are."
    else:
        time = f"within {waits.median_s:.1f} s of coming in" if waits.median_s else "as soon as they come in"
        text = f"{among}, half of the wearers are named {time}{_doubt(found, stay_s)}."
        if waits.ever_share < 1:
            text += f" About {1 - waits.ever_share:.0%} are never named within {stay_s:g} s."
    text += (
        f" A wearer bears their name for {min(found.named_share, 0.99):.0%} of their {stay_s:g} s in view."
    )
    if found.wrong_share >= NOTABLE_SHARE:
        text += f" Of the names that are given, {found.wrong_share:.0%} are wrong."
    return text + " People who walk side by side can take much longer." * (not plan.question.crowd.company)


def _doubt(found: Naming, stay_s: float) -> str:
    low_s, high_s = found.waits.low_s, found.waits.high_s
    high = f"{high_s:.1f} s" if math.isfinite(high_s) else f"over {stay_s:g} s"
    return f" (the simulation puts that between {low_s:.1f} s and {high})" * (low_s < high_s)


def _search(plan: Plan) -> str | None:
    """The paper's test: the radio's region helps a tracker if it is smaller than the tracker's own window."""
    ratios = [view.region_over_window for view in plan.views if view.floor_share]
    if not ratios:
        return "No camera sees any of the floor, so nobody can be named."
    if plan.question.at_m or plan.chosen.is_ambiguous or not plan.chosen.is_covered:
        return None
    low, high = rounded(min(ratios)), rounded(max(ratios))
    text = (
        f"In a camera's picture, the region of a single fix is {low if low == high else f'{low} to {high}'} "
    )
    text += "times the size of a visual tracker's own search window. "
    if max(ratios) <= 1:
        return text + "So the radio narrows the search."
    narrow = sum(ratio <= 1 for ratio in ratios)
    if narrow:
        return text + f"So the radio narrows the search in {narrow} of {len(ratios)} views."
    return text + "So the radio says who is who, but does not narrow the search."


def _blind(plan: Plan) -> str | None:
    if (seen := plan.coverage) is None or not (seen.blind_areas and seen.seen_share):
        return None
    place = where(seen.blind_points_m[0], seen.blind_floors[0], ".1f")
    return (
        f"The cameras miss {1 - seen.seen_share:.0%} of the floor, where only the radio follows people. "
        f"The largest blind area has {seen.blind_areas[0].area:.0f} m², and includes {place}."
    )
