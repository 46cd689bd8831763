"""Working a plan out, and choosing the design to recommend."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, get_args

from crbtrack.errors import InputError
from crbtrack.planning import layouts
from crbtrack.planning.inverse import Answer, Judge, fewest_anchors, largest_sigma
from crbtrack.planning.layouts import on_grid, room_for, with_sigma, without_anchors
from crbtrack.planning.links import Links
from crbtrack.planning.located import Located, located
from crbtrack.planning.naming import Naming, naming
from crbtrack.planning.placement import MAX_PLACED, place_anchors
from crbtrack.planning.plan import Design, Plan, Question
from crbtrack.planning.sweeps import Accuracy, accuracy, own_trials, sweep, typical_sigma
from crbtrack.planning.views import DENSEST_PER_M2, check_tracking, watched
from crbtrack.planning.visits import MOST_IN_VIEW
from crbtrack.site import Site

USUAL_COUNTS = (4, 8, 16, 32)  # for a site that has no anchors yet
JUDGES: tuple[Judge, ...] = get_args(Judge)

Progress = Callable[[Iterable[Any], int], Iterable[Any]]


def make_plan(site: Site, question: Question, progress: Progress | None = None) -> Plan:
    """`progress` is given the steps of each stage, and their number, and passes them on."""
    study, progress = _Study(site, question), progress or (lambda steps, _: steps)
    counts, question = study.counts(), study.question
    asked = {"sigma_of": question.sigma_of, "layout": study.layout, "at_m": question.at_m}

    def swept(sigmas: Sequence[float], readings: Sequence[float]) -> list[Design]:
        rows = sweep(study.site, sigmas, counts, readings, trials=question.trials, **asked)  # type: ignore[arg-type]
        rows = progress(rows, math.prod(max(len(values), 1) for values in (counts, sigmas, readings)))  # type: ignore[assignment]
        each = readings or (None,)
        return [study.design(row, each[n % len(each)], bool(sigmas)) for n, row in enumerate(rows)]

    designs = swept(question.sigmas if len(question.sigmas) > 1 else (), question.readings)
    own = designs[:: max(len(question.readings), 1)]
    if len(question.sigmas) > 1:  # a swept sigma may be the site's own
        alike = {_errors(design): design for design in own}
        own = [alike.get(_errors(design), design) for design in swept((), question.readings[:1])]
    chosen = study.choose(own, progress)
    own = own + [chosen] * all(design is not chosen for design in own)
    designs, own, [chosen] = ([study.finished(one) for one in each] for each in (designs, own, [chosen]))
    return Plan(site, question, designs, own, chosen)


def _errors(design: Design) -> tuple:
    return design.accuracy.site.anchors, design.accuracy.readings


class _Study:
    """Layouts, answers and simulations are dear, and each is worked out once."""

    def __init__(self, site: Site, question: Question) -> None:
        check_tracking(question.tracker, question.crowd_per_m2 or 0.0)
        self._keep = bool(question.place) and question.keep
        self._kept = len(site.anchors) if self._keep else 0
        self._like = list(question.like)
        if site.own_model is None:
            self._like = self._like or layouts.typical_anchors(site)
            kind = question.sigma_of or layouts.main_kind(site.anchors or self._like)
            question = replace(question, sigma_of=kind)
        lacks_sigma = any(anchor.sigma is None for anchor in (*site.anchors, *self._like))
        if len(question.sigmas) == 1 or (question.sigmas and lacks_sigma):
            like = Site(anchors=tuple(self._like), name=site.name)
            self._like = list(with_sigma(like, question.sigmas[0], question.sigma_of).anchors)
            site = with_sigma(site, question.sigmas[0], question.sigma_of)
        self.site = site
        self.question = replace(_with_crowd(site, question), trials=question.trials or own_trials(site))
        self._readings = next(iter(question.readings), None)
        self._laid_out, self._fewest = cache(self._lay_out), cache(self._find_fewest)
        self._fewest_by = cache(self._find_fewest_by)
        self._largest: dict[tuple, dict[Judge, Answer]] = {}
        self._located: dict[Site, Located] = {}
        self._named: dict[Site, Naming | None] = {}

    def counts(self) -> Sequence[int]:
        site, question = self.site, self.question
        for count in question.anchors:
            layouts.check_count(site if self._keep else without_anchors(site), count)
        if question.anchors or (site.anchors and not question.place) or site.own_model is not None:
            return question.anchors
        if question.target:
            return [int(self._fewest(None, self._readings)["filter"].value)]
        if self._kept:
            raise InputError(
                "--place keeps the site's anchors. Give the new total with --anchors, or --replace."
            )
        return [len(site.anchors)] if site.anchors else sorted({min(n, room_for(site)) for n in USUAL_COUNTS})

    def layout(self, _: Site, count: int) -> Site:
        return self._laid_out(count)

    def design(self, row: Accuracy, readings: float | None, is_swept: bool = False) -> Design:
        question, sigma = self.question, row.sigma if is_swept else None
        fewest, largest, grid = {}, {}, None
        if question.target:
            if (key := (*(anchor.position_m for anchor in row.site.anchors), readings)) not in self._largest:
                asked = {"sigma_of": question.sigma_of, "readings": readings, "trials": question.trials}
                answers = {by: largest_sigma(row.site, question.target, by, **asked) for by in JUDGES}  # type: ignore[arg-type]
                self._largest[key] = answers
            fewest, largest = self._fewest(sigma, readings), self._largest[key]
        if question.place:
            regular = self._at(on_grid(self.site, row.anchors, self._like, self._keep, question.place), sigma)
            grid = Links(regular, readings).spread(question.at_m)
        if question.target or question.simulate == "all":
            self._locate(row.site)
        if question.simulate == "all":
            self._name(row.site)
        return Design(row, fewest, largest, grid)

    def finished(self, design: Design) -> Design:
        """With what has been simulated of it."""
        site = design.accuracy.site
        return replace(design, located=self._located.get(site), naming=self._named.get(site))

    def choose(self, designs: list[Design], progress: Progress) -> Design:
        """The fewest anchors that meet the target or, with none, that name promptly. Else the most."""
        designs = sorted(designs, key=lambda design: design.accuracy.anchors)
        question, chosen = self.question, designs[-1]
        if target := question.target:
            is_present = bool(self.site.anchors) and not (question.anchors or question.place)
            if enough := [design for design in designs if self.finished(design).meets(target)]:
                chosen = enough[0]
            elif is_present and self.finished(chosen).is_borderline(target):
                pass  # nobody should take anchors down for a miss that may be the simulation's own error
            elif (fewest := chosen.fewest["filter"]).met:
                row = accuracy(fewest.site, self._readings, at_m=question.at_m, trials=question.trials)
                row = replace(row, sigma=typical_sigma(fewest.site, question.sigma_of))
                chosen = self.design(row, self._readings)
        if question.simulate == "none":
            return chosen
        is_open = not (question.target or question.at_m)
        fewer = [one for one in designs[:-1] if is_open and one.is_covered]
        for tried in progress([*fewer, chosen], len(fewer) + 1):
            self._name(tried.accuracy.site)
            if self.finished(tried).is_prompt:
                break
        self._locate(tried.accuracy.site)
        return tried

    def _locate(self, site: Site) -> None:
        self._located[site] = located(site, at_m=self.question.at_m, trials=self.question.trials)

    def _name(self, site: Site) -> None:
        question = self.question
        assert question.trials is not None
        if site not in self._named and not question.at_m:
            self._named[site] = naming(site, question.crowd, question.trials.hearing, question.trials.seed)

    def _lay_out(self, count: int) -> Site:
        if goal := self.question.place:
            return place_anchors(
                self.site, count, goal, keep=self._keep, like=self._like, readings=self._readings
            )
        return on_grid(self.site, count, self._like)

    def _find_fewest(self, sigma: float | None, readings: float | None) -> dict[Judge, Answer]:
        return {by: self._fewest_by(by, sigma, None if by == "filter" else readings) for by in JUDGES}

    def _find_fewest_by(self, by: Judge, sigma: float | None, readings: float | None) -> Answer:
        """If the site's own anchors meet the target, the answer is no more than those."""
        question, base = self.question, self.site if self._keep else without_anchors(self.site)
        target, trials, own = question.target, question.trials, None
        assert target is not None
        placed = self._kept + MAX_PLACED if question.place else math.inf
        least = max(self._kept, 1)
        most = int(max(min(question.most_anchors, room_for(base), placed), least))
        if self.site.anchors and not question.place:
            site = self._at(self.site, sigma)
            if (error_m := target.error_m(site, by, readings, trials)) <= target.rmse_m:
                own = Answer(True, len(site.anchors), error_m, site)
                most = max(min(most, len(site.anchors) - 1), 1)

        def layout(_: Site, count: int) -> Site:
            return self._at(self._laid_out(count), sigma)

        found = fewest_anchors(
            self.site, target, by, layout=layout, least=least, most=most, readings=readings, trials=trials
        )
        return found if found.met else own or found

    def _at(self, site: Site, sigma: float | None) -> Site:
        kind = self.question.sigma_of  # the fewest anchors of a mix may hold none of it
        return with_sigma(site, sigma, kind) if sigma and any(a.kind == kind for a in site.anchors) else site


def _with_crowd(site: Site, question: Question) -> Question:
    """With both the number of people in view and their density, of which either may have been given."""
    crowd, per_m2 = question.crowd, question.crowd_per_m2
    watched_m2 = max((watched(site) if site.cameras else site.area).area, 1.0)
    if per_m2 is not None:
        if crowd.people:
            raise InputError("Give --people or --crowd, not both: each says how many people there are.")
        crowd = replace(crowd, people=min(1 + round(per_m2 * watched_m2), MOST_IN_VIEW))
    people, wearers = crowd.counts(watched_m2)
    per_m2 = min((people - 1) / watched_m2, DENSEST_PER_M2) if per_m2 is None else per_m2
    return replace(question, crowd=replace(crowd, people=people, wearers=wearers), crowd_per_m2=per_m2)
