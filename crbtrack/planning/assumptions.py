"""What a plan rests on."""

from collections.abc import Iterator, Sequence

import numpy as np

from crbtrack.planning.mounting import mounts_of
from crbtrack.planning.noise_words import noise_words
from crbtrack.planning.plan import Plan
from crbtrack.planning.posterior import USUAL_RATE_HZ
from crbtrack.planning.section import Column, Section
from crbtrack.planning.traffic import BODY_DB, STRENGTH_DB, USUAL_SHADOWING, Hearing
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site

MEASURES = {"rss": "signal strength", "range": "range", "tdoa": "time of arrival", "aoa": "bearing"}

Item = tuple[str, str]


def assumptions(plan: Plan, notes: Sequence[str] = ()) -> Section:
    site, trials = plan.chosen.accuracy.site, plan.question.trials
    assert trials is not None
    items = [("Floor", _floor(site)), *(("Radio", note) for note in notes)]
    for kind in dict.fromkeys(anchor.kind for anchor in site.anchors if site.own_model is None):
        items += _radio(site, [anchor for anchor in site.anchors if anchor.kind == kind], trials.hearing)
    items += [*_calibration(plan), *_people(plan)]
    rows = [{"subject": subject, "assumption": text} for subject, text in items]
    sentence = "Every figure in this plan is calculated or simulated from these assumptions."
    return Section("assumptions", "Assumptions", [sentence], [Column(key, "", "s") for key in rows[0]], rows)


def _floor(site: Site) -> str:
    text = f"{site.area.area:,.0f} m²" + f" on {len(site.floors)} floors" * (len(site.floors) > 1)
    walls = len(site.building.walls)
    return text + (f", with {walls} wall{'s' * (walls > 1)}." if walls else ", with no walls.")


def _radio(site: Site, alike: list[Anchor], hearing: Hearing) -> Iterator[Item]:
    def usual(key: str) -> float | None:
        values = [value for anchor in alike if (value := getattr(anchor, key)) is not None]
        return float(np.median(values)) if values else None

    height_m, rate_hz = float(np.median(mounts_of(site, alike)[1])), usual("rate_hz")
    text = (
        f"{len(alike)} that measure {MEASURES[str(alike[0].kind)]}, about {height_m:.1f} m above the floor. "
    )
    text += f"Each hears a tag {_how_often(rate_hz or USUAL_RATE_HZ)}{' (assumed)' * (not rate_hz)}, "
    text += f"up to {range_m:.3g} m away." if (range_m := usual("range_m")) else "at any distance."
    if alike[0].kind == "rss":
        text += f" The path-loss exponent is {usual('path_loss_exponent'):.2g}."
    yield "Anchors", text + f" {hearing.loss:.0%} of the readings are lost." * bool(hearing.loss)
    text = noise_words(alike)
    if share := usual("persistent_share"):
        text += f" {share:.0%} of the variance belongs to the place, so more readings do not remove it."
    elif hearing.adds_shadowing(alike[0]):
        text += (
            f" For the filter and for naming, {USUAL_SHADOWING:.0%} of the variance is taken to belong "
            "to the place, as is usual indoors. Bounds and single fixes take readings as independent."
        )
    else:
        text += " Readings are taken as independent. Real ones are not, and gain less from averaging."
    yield "Noise", text
    if alike[0].kind == "rss" and hearing.tags == "badge":
        yield (
            "Tags",
            (
                f"Badges on the chest, {BODY_DB:g} dB weaker behind the wearer than in front. "
                f"Their strengths differ by about {STRENGTH_DB:g} dB."
            ),
        )


def _how_often(rate_hz: float) -> str:
    return f"{rate_hz:.3g} times a second" if rate_hz > 1.05 else f"every {1 / rate_hz:.3g} s"


def _calibration(plan: Plan) -> Iterator[Item]:
    site, texts = plan.chosen.accuracy.site, []
    if site.radio_map:
        texts.append("The filter and naming use the site's radio map. The bounds and single fixes do not.")
    elif plan.site.radio_map:
        texts.append("The site's radio map is for its present anchors, and is not counted for new ones.")
    if site.anchors and (scale := float(np.median([a.planning_scale for a in site.anchors]))) != 1:
        texts.append(f"Without a map, σ counts {scale:g} times, to match the calibration walks.")
    if texts:
        yield "Calibration", " ".join(texts)


def _people(plan: Plan) -> Iterator[Item]:
    site, crowd = plan.site, plan.question.crowd
    text = f"They walk at about {site.motion.speed_m_s:.2g} m/s, with the tag {site.tag_height_m:.1f} m up."
    if plan.chosen.naming:
        text += (
            f" In view at once: {crowd.people}, of whom {crowd.wearers} with a tag. Each comes in at "
            f"the edge of the view, unheard until then, and stays for {crowd.stay_s:g} s."
        )
        if crowd.company:
            text += f" {crowd.company:.0%} of the wearers also have a companion at their side."
    yield "People", text
    text = f"{len(site.cameras)}, as on the map of blind areas."
    if not site.cameras:
        text = "None is planned yet, so all of the floor is taken to be in view, from above at a slant."
    if plan.chosen.naming:
        text += f" Everyone in view is followed without fault, at {crowd.fps:g} frames a second."
    yield "Cameras", text
