"""A whole plan, as `crbtrack plan` makes it: the sweep, the answers to a target, and one design in detail."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from crbtrack.errors import InputError
from crbtrack.planning.inverse import MOST_ANCHORS, Answer, Judge, Target, fewest_anchors, largest_sigma
from crbtrack.planning.layouts import (
    check_count,
    main_kind,
    on_grid,
    room_for,
    typical_anchors,
    with_sigma,
    without_anchors,
)
from crbtrack.planning.links import Goal, Links, Spread
from crbtrack.planning.monte_carlo import Trials
from crbtrack.planning.placement import MAX_PLACED, place_anchors
from crbtrack.planning.sweeps import Accuracy, own_trials, sweep
from crbtrack.planning.verdict import Verdict, verdict
from crbtrack.planning.views import USUAL_CROWD_PER_M2, check_tracking
from crbtrack.radio.anchors import Anchor, Kind
from crbtrack.site import Site

USUAL_COUNTS = (4, 8, 16, 32)  # for a site that has no anchors yet
JUDGES: tuple[Judge, ...] = ("achieved", "bound")


@dataclass(frozen=True)
class Question:
    """The options of `crbtrack plan`. What is left empty is the site's own."""

    sigmas: Sequence[float] = ()
    anchors: Sequence[int] = ()
    readings: Sequence[float] = ()
    sigma_of: Kind | None = None
    like: Sequence[Anchor] = ()
    """What new anchors are like, in turn."""
    at_m: tuple[float, float] | tuple[float, float, str] | None = None
    """In a building, with the id of its floor."""
    target: Target | None = None
    most_anchors: int = MOST_ANCHORS
    place: Goal | None = None
    keep: bool = True
    """When placing, the site's anchors stay and are counted."""
    trials: Trials | None = None
    tracker: str = "eco"
    crowd_per_m2: float = USUAL_CROWD_PER_M2


@dataclass(frozen=True)
class Design:
    """A row of the sweep."""

    accuracy: Accuracy
    verdict: Verdict
    fewest: dict[Judge, Answer]
    """For this sigma and these readings. Empty with no target."""
    largest: dict[Judge, Answer]
    """The sigma, for these anchors and readings."""
    grid: Spread | None
    """The bound of the regular grid that placement was measured against."""

    def as_row(self) -> dict[str, Any]:
        row: dict[str, Any] = self.accuracy.as_row() | self.verdict.as_row()
        for name, answers in (("fewest_anchors", self.fewest), ("largest_sigma", self.largest)):
            row |= {f"{name}_{by}": answer.value if answer.met else None for by, answer in answers.items()}
        return row | {
            f"grid_bound_{key}": value for key, value in (vars(self.grid) if self.grid else {}).items()
        }


@dataclass(frozen=True)
class Plan:
    site: Site
    question: Question
    """With the trials and `sigma_of` that were used."""
    designs: list[Design]

    @property
    def layouts(self) -> list[Design]:
        """One design for each number of anchors: that of the first sigma and readings."""
        return list({design.accuracy.anchors: design for design in self.designs[::-1]}.values())[::-1]

    @property
    def chosen(self) -> Design:
        """The design that is looked at in detail: the last of `layouts`."""
        return self.layouts[-1]

    @property
    def readings(self) -> float | None:
        return next(iter(self.question.readings), None)

    def rows(self) -> list[dict[str, Any]]:
        """What `--json` prints. An error that has no bound is None."""
        return [without_infinities(design.as_row()) for design in self.designs]


def without_infinities(row: dict[str, Any]) -> dict[str, Any]:
    return {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in row.items()}


def make_plan(
    site: Site,
    question: Question,
    progress: Callable[[Iterable[Accuracy], int], Iterable[Accuracy]] | None = None,
) -> Plan:
    """`progress` is given the designs as they are worked out, and their number, and passes them on."""
    check_tracking(question.tracker, question.crowd_per_m2)
    study = _Study(site, question)
    counts, question = study.counts(), study.question
    found: Iterable[Accuracy] = sweep(
        study.site,
        question.sigmas,
        counts,
        question.readings,
        sigma_of=question.sigma_of,
        layout=study.layout,
        at_m=question.at_m,
        trials=question.trials,
    )
    if progress:
        found = progress(
            found, math.prod(max(len(v), 1) for v in (counts, question.sigmas, question.readings))
        )
    readings = question.readings or (None,)
    return Plan(
        site, question, [study.design(row, readings[n % len(readings)]) for n, row in enumerate(found)]
    )


class _Study:
    """Layouts and answers are dear, and each is worked out once."""

    def __init__(self, site: Site, question: Question) -> None:
        self._keep = bool(question.place) and question.keep
        self._kept = len(site.anchors) if self._keep else 0
        self._like = list(question.like)
        if site.own_model is None:
            self._like = self._like or typical_anchors(site)
            question = replace(question, sigma_of=question.sigma_of or main_kind(site.anchors or self._like))
        if question.sigmas:  # so that a site which states no sigma can be laid out
            like = with_sigma(
                Site(anchors=tuple(self._like), name=site.name), question.sigmas[0], question.sigma_of
            )
            self._like = list(like.anchors)
            site = with_sigma(site, question.sigmas[0], question.sigma_of)
        self.site, self.question = site, replace(question, trials=question.trials or own_trials(site))
        self._readings = next(iter(question.readings), None)
        self._laid_out, self._fewest = cache(self._lay_out), cache(self._find_fewest)
        self._largest: dict[tuple[int, float | None], dict[Judge, Answer]] = {}

    def counts(self) -> Sequence[int]:
        site, question = self.site, self.question
        for count in question.anchors:
            check_count(site if self._keep else without_anchors(site), count)
        if question.anchors or (site.anchors and not question.place) or site.own_model is not None:
            return question.anchors
        if question.target:
            return [int(self._fewest(next(iter(question.sigmas), None), self._readings)["achieved"].value)]
        if self._kept:
            raise InputError(
                "--place keeps the site's anchors. Give the new total with --anchors, or --replace."
            )
        return [len(site.anchors)] if site.anchors else sorted({min(n, room_for(site)) for n in USUAL_COUNTS})

    def layout(self, _: Site, count: int) -> Site:
        return self._laid_out(count)

    def _lay_out(self, count: int) -> Site:
        if goal := self.question.place:
            return place_anchors(
                self.site, count, goal, keep=self._keep, like=self._like, readings=self._readings
            )
        return on_grid(self.site, count, self._like)

    def design(self, accuracy: Accuracy, readings: float | None) -> Design:
        question, site, sigma = self.question, accuracy.site, accuracy.sigma if self.question.sigmas else None
        fewest, largest, grid = {}, {}, None
        if question.target:
            if (accuracy.anchors, readings) not in self._largest:
                asked = {"sigma_of": question.sigma_of, "readings": readings, "trials": question.trials}
                answers = {by: largest_sigma(site, question.target, by, **asked) for by in JUDGES}  # type: ignore[arg-type]
                self._largest[accuracy.anchors, readings] = answers
            fewest, largest = self._fewest(sigma, readings), self._largest[accuracy.anchors, readings]
        if question.place:
            regular = self._at(
                on_grid(self.site, accuracy.anchors, self._like, self._keep, question.place), sigma
            )
            grid = Links(regular, readings).spread(question.at_m)
        return Design(accuracy, verdict(site, question.at_m, question.crowd_per_m2), fewest, largest, grid)

    def _find_fewest(self, sigma: float | None, readings: float | None) -> dict[Judge, Answer]:
        question, base = self.question, self.site if self._keep else without_anchors(self.site)
        assert question.target is not None
        most = min(
            question.most_anchors, room_for(base), self._kept + MAX_PLACED if question.place else math.inf
        )
        return {
            by: fewest_anchors(
                self.site,
                question.target,
                by,
                layout=lambda _, count: self._at(self._laid_out(count), sigma),
                least=max(self._kept, 1),
                most=int(max(most, self._kept, 1)),
                readings=readings,
                trials=question.trials,
            )
            for by in JUDGES
        }

    def _at(self, site: Site, sigma: float | None) -> Site:
        kind = self.question.sigma_of  # the fewest anchors of a mix may hold none of it
        return with_sigma(site, sigma, kind) if sigma and any(a.kind == kind for a in site.anchors) else site
