"""The usual mistakes in a site file: another unit of length, or heights from another datum."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from crbtrack.errors import InputError
from crbtrack.geometry.building import scaled
from crbtrack.radio.filtering.snapshots import FRESH_S, Snapshot, fixes

if TYPE_CHECKING:
    from crbtrack.site import Site

FOOT_M = 0.3048
UNITS = {"feet": FOOT_M, "decimetres": 0.1, "centimetres": 0.01}
USUAL_HEIGHTS_M = np.arange(0.5, 4.1, 0.5)  # of anchors
SMALLEST_M, HIGHEST_M, DEEPEST_M, FARTHEST_M = 0.1, 50.0, 3.0, 300.0  # no site is past these
MOST_SQUARED_SIGMAS = 16.0  # that one reading, or a tag's odd offset, can cost
GOOD_FIT = 2.5  # squared sigmas for each reading that a position does not use up
BETTER_BY, BETTER_SHARE = 12.0, 0.8  # a mistake must cut the squared sigmas by this much, and to this share


class Mistake(NamedTuple):
    cause: str
    site: "Site"
    """As it would be, put right."""
    factor: np.ndarray | float = 1.0
    """Puts the readings right."""


def refuse_impossible(site: "Site") -> None:
    """The mistakes that show with no readings."""
    degrees = "Give x and y in metres on a flat plan, not as latitude and longitude."
    if np.ptp(np.reshape(site.area.bounds, (2, 2)), axis=0).max() < SMALLEST_M:
        raise InputError(f"{site.name}: the area is under {SMALLEST_M:g} m across. {degrees}")
    if site.own_model or not site.anchors:
        return
    places = np.array([anchor.position_m for anchor in site.anchors])
    if len(places) > 2 and np.ptp(places[:, :2], axis=0).max() < SMALLEST_M:
        raise InputError(f"{site.name}: all anchors are within {SMALLEST_M:g} m of each other. {degrees}")
    if (away_m := shapely.distance(site.sheet.plans, shapely.multipoints(places[:, :2])).min()) > FARTHEST_M:
        raise InputError(
            f"{site.name}: the nearest anchor is {away_m:.0f} m from the area. "
            "Give both on one plan, in metres."
        )
    z_m = site.sheet.z_m
    if (lowest_m := places[:, 2].min()) > z_m.max() + HIGHEST_M or places[:, 2].max() < z_m.min() - DEEPEST_M:
        raise InputError(
            f"{site.name}: the lowest anchor is at a height of {lowest_m:g} m. "
            "Give heights in metres above the floor, not above the sea or the street."
        )


class Mistakes:
    def __init__(self, site: "Site") -> None:
        self._site = site

    def likely_cause(self, snapshots: Sequence[Snapshot]) -> str | None:
        """The mistake that explains these readings well, and clearly better than the site as written."""
        values, age_s, offset = np.array(snapshots).transpose(1, 0, 2)
        usable = (fresh := age_s < FRESH_S).sum(axis=1) > 2
        if not (self._candidates and usable.any()):
            return None
        values, age_s = np.where(fresh, values, np.nan)[usable], np.where(fresh, age_s, 0)[usable]
        written = _cost(self._site, values, age_s)
        if offset.any():
            written = min(written, _cost(self._site, values - offset[usable], age_s) + MOST_SQUARED_SIGMAS)
        enough = min(
            written - BETTER_BY, written * BETTER_SHARE, GOOD_FIT * (fresh[usable].sum() - 2 * len(values))
        )
        if enough <= 0:
            return None
        cost, cause = min(
            (_cost(one.site, values * one.factor, age_s), one.cause) for one in self._candidates
        )
        return cause if cost < enough else None

    @cached_property
    def _candidates(self) -> list[Mistake]:
        return [*self._units(), *self._heights()]

    def _units(self) -> Iterator[Mistake]:
        site = self._site
        if (lengths := np.array([anchor.kind in ("range", "tdoa") for anchor in site.anchors])).any():
            for unit, size_m in UNITS.items():
                yield Mistake(
                    f"They would fit if the ranges were in {unit}: give them in metres.",
                    site,
                    np.where(lengths, size_m, 1),
                )
            anchors = tuple(
                replace(a, position_m=tuple(FOOT_M * np.array(a.position_m))) for a in site.anchors
            )
            in_metres = replace(
                site,
                polygon=site.polygon and scaled(site.polygon, FOOT_M),
                building=site.building.scaled(FOOT_M),
                anchors=anchors,
                radio_map=None,
            )
            for height_m in {site.tag_height_m, FOOT_M * site.tag_height_m}:
                yield Mistake(
                    "They would fit if its lengths were in feet: give them in metres.",
                    replace(in_metres, tag_height_m=height_m),
                )

    def _heights(self) -> Iterator[Mistake]:
        site = self._site
        listed_m = float(
            np.median(
                [
                    a.position_m[2] - site.sheet.z_m[site.sheet.storey_under(a.position_m)]
                    for a in site.anchors
                ]
            )
        )
        # A map shows that the site was calibrated with the heights that it has.
        if site.radio_map is None and not 0 <= listed_m <= USUAL_HEIGHTS_M[-1]:
            for true_m in USUAL_HEIGHTS_M[site.tag_height_m <= USUAL_HEIGHTS_M].tolist():
                cause = f"They would fit anchors {true_m:g} m up, not {listed_m:g}: measure from the floor."
                yield Mistake(cause, replace(site, tag_height_m=site.tag_height_m + listed_m - true_m))


def _cost(site: "Site", values: np.ndarray, age_s: np.ndarray) -> float:
    return float(np.fmin(fixes(site, values, age_s)[1] ** 2, MOST_SQUARED_SIGMAS).sum())
