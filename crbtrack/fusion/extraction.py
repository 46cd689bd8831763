"""State extraction: from the posteriors at one moment to boxes and floor regions. Smoothing shares this."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from crbtrack.fusion.boxing import Boxing, Named, chance_near
from crbtrack.fusion.jpda import marginals
from crbtrack.fusion.registration import Registration
from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.track_bank import XY, TrackBank
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.gaussians import Gaussian
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.filtering.placing import Spokes, placed
from crbtrack.site import Site
from crbtrack.target import PERSON_HEIGHT_M

LEAST_CHANCE = 0.05  # below this, the radio's own position is a better guess than any one target
OUT_OF_VIEW = 0.7  # with more chance than this of being out of every view, a tag is put on no target
RADIO_BOX = 0.25  # of boxes in the right place, those that have the right size and shape too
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


def joint_chances(posteriors: Sequence[Posterior], sharing: np.ndarray) -> list[dict[int, float]]:
    """Each tag's chance of being on each target, given the other tags."""
    ids = list(dict.fromkeys(id_ for one in posteriors for id_ in one.targets))
    columns, odds = {id_: column for column, id_ in enumerate(ids)}, np.zeros((len(posteriors), len(ids)))
    for own, one in zip(odds, posteriors, strict=True):
        own[[columns[id_] for id_ in one.targets]] = one.fits * one.weights[1:] / max(one.weights[0], 1e-9)
    return [
        {ids[column]: own[column] for column in np.flatnonzero(own > LEAST_PART).tolist()}
        for own in marginals(odds, sharing)
    ]


def likeliest(posterior: Posterior, chances: Mapping[int, float]) -> int | None:
    """The target whose box is the best guess, unless the tag is out of view or the radio's box is better."""
    best, unseen = max(chances, key=chances.__getitem__, default=None), 1 - sum(chances.values())
    if best is None or chances[best] < LEAST_CHANCE or unseen * (1 - posterior.in_view) > OUT_OF_VIEW:
        return None
    radios = unseen * chance_near(posterior.estimate.likeliest[1]) if posterior.estimate else 0
    return best if chances[best] > RADIO_BOX * radios else None


class Extraction:
    def __init__(
        self,
        site: Site,
        bank: TrackBank,
        registration: Registration,
        posteriors: Sequence[Posterior],
        chances: Sequence[dict[int, float]],
    ) -> None:
        self._site, self._bank, self._registration = site, bank, registration
        self._tags = list(zip(posteriors, chances, map(likeliest, posteriors, chances), strict=True))
        self._named = [
            Named(
                posterior.tag,
                own,
                target,
                posterior.weight_on(target),
                posterior.estimate and posterior.estimate.likeliest,
                posterior.height_m,
                posterior.was_shown,
            )
            for posterior, own, target in self._tags
            if target is not None or (posterior.estimate and posterior.tag not in site.assets)
        ]
        self._estimates = {posterior.tag: posterior.estimate for posterior in posteriors}
        self._worn = {one.target for one in self._named}
        self._has_unseen = None in self._worn

    def tracks(
        self, camera: str, time_s: float, rows: np.ndarray, radio: Mapping[str, Gaussian]
    ) -> list[Track]:
        """`rows` are those of the bank that may be in this camera's view."""
        lens = self._site.cameras[camera]
        if not (self._has_unseen or any(self._bank.targets[row].id in self._worn for row in rows.tolist())):
            return []
        named = (
            self._named if lens.clear is None else [one for one in self._named if self._may_show(one, lens)]
        )
        return Boxing(camera, lens, time_s, self._bank, rows, self._registration).tracks(named, radio)

    def _may_show(self, named: Named, camera: Camera) -> bool:
        """A door shows a sliver of the corridor, and a tag that is somewhere out there is seldom in that."""
        if named.target is not None:
            return True
        estimate, bank = self._estimates[named.tag], self._bank
        if not (estimate and camera.is_clear(estimate.likeliest.mean[XY])):
            return False
        spokes, rows = Spokes.of(estimate, self._site.sheet), [bank.rows[id_] for id_ in named.chances]
        chances = np.array([*named.chances.values()])
        unseen = (
            (1 - chances.sum()) * spokes.weights.ravel() @ camera.is_clear(spokes.points_m.reshape(2, -1).T)
        )
        return bool(unseen + chances @ camera.is_clear(bank.mean[rows, XY]) > 0.5)

    def locations(self, time_s: float, level: float) -> list[Location]:
        """A region joins the ellipses of the likeliest hypotheses, drawn to hold `level` between them."""
        bank, locations, cases = self._bank, [], self._registration.cases(self._bank)
        for posterior, chances, best in self._tags:
            parts, unseen = [], 1 - sum(chances.values())
            if posterior.estimate and unseen > LEAST_PART:
                own = posterior.estimate
                parts.append((unseen * own.chances, own.means[:, XY], own.covariances[:, XY, XY]))
            elif unseen > 0.5:
                locations.append(Location.unknown(time_s, posterior.tag))
                continue
            for id_, chance in chances.items():
                row = bank.rows[id_]
                parts.append((chance * cases.chances[row], cases.means[row], cases.covariances[row]))
            mixture = Estimate(*map(np.concatenate, zip(*parts, strict=True)))
            seen_m = None
            if best is not None:
                seen_m = self._registration.place(bank.targets[bank.rows[best]], bank.mean[bank.rows[best]])
            locations.append(placed(self._site, mixture, posterior.tag, time_s, level, seen_m))
        return locations
