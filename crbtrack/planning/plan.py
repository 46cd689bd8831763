"""A whole plan, as `crbtrack plan` makes it: the sweep, the answers to a target, and one design in detail."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from crbtrack.planning.inverse import MOST_ANCHORS, Answer, Judge, Target
from crbtrack.planning.links import Goal, Spread
from crbtrack.planning.located import LOCATED_KEYS, Located
from crbtrack.planning.monte_carlo import Trials
from crbtrack.planning.naming import NAMING_KEYS, Naming
from crbtrack.planning.sweeps import Accuracy
from crbtrack.planning.views import Coverage, View, coverage, view, with_a_view
from crbtrack.planning.visits import Crowd
from crbtrack.radio.anchors import Anchor, Kind
from crbtrack.site import Site

PROMPT_S = 5.0  # a walker crosses a small room in this time, so half of the wearers should be named by then
ENOUGH_COVERED = 0.95  # of the floor
AMBIGUOUS = 4.0  # times the bounds: lag and heavy tails do not take both a fix and the filter so far


@dataclass(frozen=True)
class Question:
    """The options of `crbtrack plan`. What is left empty is the site's own."""

    sigmas: Sequence[float] = ()
    """One replaces the site's own. Several are compared, and the plan's details stay at the site's own."""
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
    crowd_per_m2: float | None = None
    """Other people on the floor in view: another way to give `crowd.people`."""
    crowd: Crowd = field(default_factory=Crowd)
    simulate: Literal["chosen", "all", "none"] = "chosen"
    """The designs on which the real filter and association are run, for some seconds each."""


@dataclass(frozen=True)
class Design:
    """A row of the sweep."""

    accuracy: Accuracy
    fewest: dict[Judge, Answer]
    """For this sigma and these readings. Empty with no target."""
    largest: dict[Judge, Answer]
    """The sigma, for these anchors and readings."""
    grid: Spread | None
    """The bound of the regular grid that placement was measured against."""
    located: Located | None = None
    naming: Naming | None = None

    @property
    def is_prompt(self) -> bool:
        return self.naming is not None and self.naming.waits.median_s <= PROMPT_S

    @property
    def is_covered(self) -> bool:
        return self.accuracy.bound.covered_share >= ENOUGH_COVERED

    @property
    def is_ambiguous(self) -> bool:
        """The bounds are local, and blind to a distant place that fits as well. The real errors are not."""
        row = self.accuracy
        ratios = [row.achieved.rmse_m / row.bound.rmse_m]
        ratios += [self.located.rmse_m / row.filtered_bound_rmse_m] if self.located else [0.0]
        return all(AMBIGUOUS < ratio < math.inf for ratio in ratios)

    def meets(self, target: Target) -> bool:
        return self.located is not None and self.located.met_over(target.share) <= target.rmse_m

    def is_borderline(self, target: Target) -> bool:
        """Whether the filter's error is within two standard errors of the target, on either side."""
        if (found := self.located) is None:
            return False
        miss = abs(target.rmse_m / found.met_over(target.share) - 1)
        return miss < 1 and miss < 2 * found.standard_error_m / found.rmse_m

    def as_row(self) -> dict[str, Any]:
        row: dict[str, Any] = self.accuracy.as_row()
        row |= self.located.as_row() if self.located else dict.fromkeys(LOCATED_KEYS)
        row |= self.naming.as_row() if self.naming else dict.fromkeys(NAMING_KEYS)
        for name, answers in (("fewest_anchors", self.fewest), ("largest_sigma", self.largest)):
            row |= {f"{name}_{by}": answer.value if answer.met else None for by, answer in answers.items()}
        return row | {
            f"grid_bound_{key}": value for key, value in (vars(self.grid) if self.grid else {}).items()
        }


@dataclass(frozen=True)
class Plan:
    site: Site
    question: Question
    """With the trials, `sigma_of` and crowd that were used."""
    designs: list[Design]
    layouts: list[Design]
    """One design for each layout, at the site's own sigma and the first readings."""
    chosen: Design
    """The layout that is recommended, and looked at in detail."""

    @property
    def readings(self) -> float | None:
        return next(iter(self.question.readings), None)

    @property
    def everything(self) -> list[Design]:
        """The sweep, and the chosen design if that is not in it."""
        return self.designs + [self.chosen] * (not any(map(self.is_chosen, self.designs)))

    def is_chosen(self, design: Design) -> bool:
        return design.accuracy is self.chosen.accuracy

    @cached_property
    def views(self) -> list[View]:
        """Of the chosen design: its cameras', or else the assumed ones'."""
        site, question = with_a_view(self.chosen.accuracy.site), self.question
        assert question.crowd_per_m2 is not None
        return [
            view(site, id_, question.tracker, question.crowd_per_m2, self.readings) for id_ in site.cameras
        ]

    @cached_property
    def coverage(self) -> Coverage | None:
        return coverage(self.site) if self.site.cameras else None

    def is_new(self, design: Design) -> bool:
        """Whether its anchors are not where the site's own are."""
        places = [
            [anchor.position_m for anchor in site.anchors] for site in (design.accuracy.site, self.site)
        ]
        return places[0] != places[1]

    def rows(self) -> list[dict[str, Any]]:
        """What `--json` prints. An error that has no bound is None."""
        return [without_infinities(self.row(design)) for design in self.designs]

    def row(self, design: Design) -> dict[str, Any]:
        return design.as_row() | {"layout": "new" if self.is_new(design) else "present"}


def without_infinities(row: dict[str, Any]) -> dict[str, Any]:
    return {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in row.items()}
