"""State extraction: from the posteriors at one moment to boxes and floor regions. Smoothing shares this."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crbtrack.fusion.boxing import Boxing, Named, chance_near
from crbtrack.fusion.jpda import marginals
from crbtrack.fusion.places import Places
from crbtrack.fusion.registration import Registration
from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.track_bank import XY, TrackBank
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.gaussians import Gaussian
from crbtrack.perception.protocol import LIKELY
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.filtering.placing import Spokes, placed_together
from crbtrack.site import Site
from crbtrack.target import PERSON_HEIGHT_M

LEAST_CHANCE = 0.05  # below this, the radio's own position is a better guess than any one target
OUT_OF_VIEW = 0.7  # with more chance than this of being out of every view, a tag is put on no target
RADIO_BOX = 0.25  # of boxes in the right place, those that have the right size and shape too
ON_TARGET = 0.8  # the chance from which a position in a building is that of the target
LEAST_PART = 1e-3  # of the probability, for a hypothesis to shape a region


class Posterior(NamedTuple):
    """One tag's, before the other tags are heard."""

    tag: str
    targets: list[int]
    weights: np.ndarray
    """On the particles, and then on each target."""
    estimate: Estimate | None
    """Of the particles."""
    in_view: float = 0.0
    """The share of their weight that a camera watches."""
    fits: bool = True
    """If no place fits its readings, they name nobody."""
    height_m: float = PERSON_HEIGHT_M
    was_shown: bool = False

    def weight_on(self, target: int | None) -> float:
        return float(self.weights[0 if target is None else 1 + self.targets.index(target)])


class Recognised(NamedTuple):
    """An enrolled person, and the target that looks most like them."""

    name: str
    target: int
    chance: float


def joint_chances(posteriors: Sequence[Posterior], sharing: np.ndarray) -> list[dict[int, float]]:
    """Each tag's chance of being on each target, given the other tags."""
    if not posteriors:
        return []
    columns, sizes = dict[int, int](), np.array([len(one.weights) for one in posteriors])
    held = [columns.setdefault(id_, len(columns)) for one in posteriors for id_ in one.targets]
    weights, firsts = np.concatenate([one.weights for one in posteriors]), sizes.cumsum() - sizes
    scales = [one.fits for one in posteriors] / np.maximum(weights[firsts], 1e-9)
    odds, rows = np.zeros((len(posteriors), len(columns))), np.arange(len(posteriors)).repeat(sizes - 1)
    odds[rows, held] = weights[np.arange(len(rows)) + rows + 1] * scales[rows]
    chances, ids = marginals(odds, sharing), list(columns)
    likely = (chances > LEAST_PART).nonzero()
    found: list[dict[int, float]] = [{} for _ in posteriors]
    for row, column, chance in zip(*(part.tolist() for part in (*likely, chances[likely])), strict=True):
        found[row][ids[column]] = chance
    return found


def likeliest(posterior: Posterior, chances: Mapping[int, float]) -> int | None:
    """The target whose box is the best guess, unless the tag is out of view or the radio's box is better."""
    best, unseen = max(chances, key=chances.__getitem__, default=None), 1 - sum(chances.values())
    if best is None or chances[best] < LEAST_CHANCE or unseen * (1 - posterior.in_view) > OUT_OF_VIEW:
        return None
    radios = unseen * chance_near(posterior.estimate.likeliest[1]) if posterior.estimate else 0
    return best if chances[best] > RADIO_BOX * radios else None


Extracted = tuple[Posterior, dict[int, float], int | None]
"""A tag's posterior, its chances given the other tags, and its likeliest target."""


def _mixtures(
    tags: Sequence[Extracted], cases: Estimate, rows: Mapping[int, int]
) -> tuple[Estimate, np.ndarray]:
    """The parts of these tags' places, and where each tag's begin and end. `cases` is by the bank's rows."""
    owners, shares, estimates = list[int](), list[float](), list[Estimate]()
    for owner, (posterior, chances, _) in enumerate(tags):
        if (own := posterior.estimate) and (unseen := 1 - sum(chances.values())) > LEAST_PART:
            owners += [owner] * len(own.chances)
            shares += [unseen] * len(own.chances)
            estimates.append(own)
    groups = [list(map(np.concatenate, zip(*estimates, strict=True)))] if estimates else []
    targets, each = list[int](), cases.chances.shape[1]
    for owner, (_, chances, _) in enumerate(tags):
        for id_, chance in chances.items():
            owners += [owner] * each
            shares += [chance] * each
            targets.append(rows[id_])
    groups.append([part[targets].reshape(-1, *part.shape[2:]) for part in cases])
    on_floor = [(chances, means[:, XY], covariances[:, XY, XY]) for chances, means, covariances in groups]
    weights, means, covariances = map(np.concatenate, zip(*on_floor, strict=True))
    weights *= shares
    order, ends = np.argsort(owners, kind="stable"), np.bincount(np.add(owners, 1)).cumsum()
    return Estimate(weights[order], means[order], covariances[order]), ends


class Extraction:
    """A tag that is placed on no target keeps its location from `before`, while its estimate is the same."""

    def __init__(
        self,
        site: Site,
        bank: TrackBank,
        registration: Registration,
        posteriors: Sequence[Posterior],
        chances: Sequence[dict[int, float]],
        before: "Extraction | None" = None,
        recognised: Sequence[Recognised] = (),
    ) -> None:
        self._site, self._bank, self._registration = site, bank, registration
        self._tags = list(zip(posteriors, chances, map(likeliest, posteriors, chances), strict=True))
        self._on_target: dict[int, list[int]] = {}
        self._unseen: list[int] = []
        self._located: dict[str, tuple[Estimate, Location]] = {}
        for index, (posterior, own, target) in enumerate(self._tags):
            if target is not None:
                self._on_target.setdefault(target, []).append(index)
            elif posterior.estimate and posterior.tag not in site.assets:
                self._unseen.append(index)
            known = before and before._located.get(posterior.tag)
            if known and known[0] is posterior.estimate and not self._is_placed_on(target, own):
                self._located[posterior.tag] = known
        self._recognised = [
            one for one in recognised if sum(own.get(one.target, 0) for own in chances) < LIKELY
        ]
        self._places: Places | None = None
        self._sights: dict[tuple[str, Camera], tuple[Estimate, float]] = {}
        self._sights_before = before._sights if before else {}

    def tracks(
        self, time_s: float, rows: Mapping[str, np.ndarray], radio: Mapping[str, Gaussian]
    ) -> list[Track]:
        """By camera, `rows` are the bank's that may be in view. Call this whenever the bank has changed."""
        bank, tracks = self._bank, list[Track]()
        self._places = places = Places(bank, self._registration, self._site)
        for camera, own in rows.items():
            lens = self._site.cameras[camera]
            shown = [index for row in own.tolist() for index in self._on_target.get(bank.targets[row].id, ())]
            recognised = [one for one in self._recognised if bank.rows[one.target] in own]
            if (shown := sorted(shown + self._unseen_in(lens))) or recognised:
                boxing = Boxing(camera, lens, time_s, bank, own, self._registration[camera], places.seen_m)
                tracks += boxing.tracks([self._named(index) for index in shown], radio)
                tracks += [track for one in recognised if (track := boxing.by_looks(*one))]
        return tracks

    def locations(self, time_s: float, level: float) -> list[Location]:
        """A region joins the ellipses of the likeliest hypotheses, drawn to hold `level` between them."""
        found, due = dict[str, Location](), []
        for posterior, chances, best in self._tags:
            if known := self._located.get(posterior.tag):
                found[posterior.tag] = Location(time_s, *known[1][1:])
            elif posterior.estimate or sum(chances.values()) >= 0.5:
                due.append((posterior, chances, best))
        for (posterior, chances, best), at in zip(due, self._placed(due, time_s, level), strict=True):
            found[posterior.tag] = at
            if posterior.estimate and not self._is_placed_on(best, chances):
                self._located[posterior.tag] = posterior.estimate, at
        return [found.get(one.tag) or Location.unknown(time_s, one.tag) for one, _, _ in self._tags]

    def _is_placed_on(self, target: int | None, chances: Mapping[int, float]) -> bool:
        """In a room, the mean of all hypotheses is nearer on average than a target that is in doubt."""
        return target is not None and (chances[target] > ON_TARGET or not self._site.sheet.obstacles)

    def _placed(self, tags: Sequence[Extracted], time_s: float, level: float) -> list[Location]:
        if not tags:
            return []
        self._places = places = self._places or Places(self._bank, self._registration, self._site)
        seen_m = np.full((len(tags), 2), np.nan)
        for index, (_, chances, best) in enumerate(tags):
            if best is not None and self._is_placed_on(best, chances):
                seen_m[index] = places.seen_m[self._bank.rows[best]]
        names = [posterior.tag for posterior, _, _ in tags]
        parts, ends = _mixtures(tags, places.cases, self._bank.rows)
        return placed_together(self._site.sheet, parts, ends, names, time_s, level, seen_m)

    def _named(self, index: int) -> Named:
        posterior, chances, target = self._tags[index]
        unseen = posterior.estimate.likeliest if posterior.estimate else None
        return Named(
            posterior.tag,
            chances,
            target,
            posterior.weight_on(target),
            unseen,
            posterior.height_m,
            posterior.was_shown,
        )

    @cached_property
    def _unseen_m(self) -> np.ndarray:
        estimates = [self._tags[index][0].estimate for index in self._unseen]
        return np.array([estimate.likeliest.mean for estimate in estimates if estimate])[:, XY]

    def _unseen_in(self, camera: Camera) -> list[int]:
        """Those on no target that may have a box in this camera."""
        if camera.clear is None or not self._unseen:
            return self._unseen
        clear = [self._unseen[n] for n in camera.is_clear(self._unseen_m).nonzero()[0].tolist()]
        return [index for index in clear if self._is_in_sight(camera, *self._tags[index][:2])]

    def _is_in_sight(self, camera: Camera, posterior: Posterior, chances: dict[int, float]) -> bool:
        """A door shows a sliver of the corridor, and a tag that is somewhere out there is seldom in that."""
        assert posterior.estimate
        known = self._sights.get(key := (posterior.tag, camera)) or self._sights_before.get(key)
        if not known or known[0] is not posterior.estimate:
            spokes = Spokes.of(posterior.estimate, self._site.sheet)
            is_clear = camera.is_clear(spokes.points_m.reshape(2, -1).T)
            known = posterior.estimate, float(spokes.weights.ravel() @ is_clear)
        self._sights[key], chance = known, (1 - sum(chances.values())) * known[1]
        if chance <= 0.5 < chance + sum(chances.values()):
            places = self._bank.mean[[self._bank.rows[id_] for id_ in chances], XY]
            chance += camera.is_clear(places) @ list(chances.values())
        return chance > 0.5
