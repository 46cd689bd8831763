"""State extraction: from the posteriors at one moment to boxes and floor regions. Smoothing shares this."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from crbtrack.fusion.jpda import marginals
from crbtrack.fusion.registration import Registration
from crbtrack.fusion.results import Location, State, Track
from crbtrack.fusion.track_bank import XY, InCamera, TrackBank
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.floor import confine
from crbtrack.geometry.person import person_box
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.site import Site

SURE = 0.95  # the chance of being the wearer from which someone in sight is `tracked`
CONFIRMED = 1.9  # log odds that a target is a person, before which its box may be on half of one
LEAST_CHANCE = 0.05  # below this, the radio's own position is a better guess than any one target
OUT_OF_VIEW = 0.7  # with more chance than this of being out of every view, a tag is put on no target
RADIO_BOX = 0.25  # of boxes in the right place, those that have the right size and shape too
LEAST_PART = 1e-3  # of the probability, for a hypothesis to shape a region
SLIVER = 0.1  # a box with less than this inside the frame is out of view
NEAR_MISS_M = 0.4  # a box that stands about this far off no longer overlaps the person by half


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
    radios = unseen * _chance_near(posterior.estimate.likeliest[1]) if posterior.estimate else 0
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
        self._by_target: dict[int, list[tuple[str, float]]] = {}
        self._unseen: list[tuple[str, np.ndarray, float]] = []
        for posterior, own, target in self._tags:
            if target is not None:
                self._by_target.setdefault(target, []).append((posterior.tag, float(own[target])))
            elif posterior.estimate and posterior.tag not in site.assets:
                mean, covariance = posterior.estimate.likeliest
                self._unseen.append((posterior.tag, mean, (1 - sum(own.values())) * _chance_near(covariance)))

    def tracks(self, camera: str, time_s: float, rows: np.ndarray) -> list[Track]:
        """`rows` are those of the bank that may be in this camera's view."""
        bank, lens, tracks = self._bank, self._site.cameras[camera], []

        def add(tag: str, whole: Box, state: State, confidence: float, xy: np.ndarray) -> None:
            box, (x, y) = whole.clipped(lens.size_px), xy.tolist()
            if box.w * box.h > SLIVER * whole.w * whole.h:
                tracks.append(Track(time_s, camera, tag, box, state, confidence, (x, y)))

        rows = np.array([row for row in rows.tolist() if bank.targets[row].id in self._by_target], int)
        for row, (x, y, w, h) in zip(
            rows.tolist(), bank.boxes(camera, rows, time_s).tolist() if len(rows) else (), strict=True
        ):
            target = bank.targets[row]
            own = target.cameras.get(camera) or InCamera()
            xy = self._registration.place(target, bank.mean[row])
            across, down, width, height = own.shape
            for tag, chance in self._by_target[target.id]:
                state: State = (
                    "tracked"
                    if own.is_seen and chance > SURE and target.existence > CONFIRMED
                    else "coasting"
                )
                if own.box and own.boxed_s == time_s:
                    tracks.append(
                        Track(time_s, camera, tag, own.box, state, chance, (xy[0], xy[1]), own.source_id)
                    )
                else:
                    whole = Box.around(
                        (x + w * (0.5 + across), y + h * (0.5 + down)), (w * width, h * height)
                    )
                    add(
                        tag,
                        whole,
                        state,
                        chance * (1 if own.is_seen else _chance_near(bank.covariance[row])),
                        xy,
                    )
        if self._unseen:
            states = np.array([state for _, state, _ in self._unseen])
            boxes = person_box(lens, states[:, XY] - self._registration[camera].shifts_m(states))
            for (tag, mean, confidence), box in zip(self._unseen, boxes.tolist(), strict=True):
                add(tag, Box(*box), "coasting", confidence, mean[XY])
        return tracks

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
            if best is None:
                xy = confine(self._site.area, (posterior.estimate or mixture).likeliest[0][None, XY])[0]
            else:
                xy = self._registration.place(bank.targets[bank.rows[best]], bank.mean[bank.rows[best]])
            region = mixture.region(level)
            region = region.intersection(self._site.area) if best is None else region
            locations.append(Location(time_s, posterior.tag, (float(xy[0]), float(xy[1])), region))
        return locations


def _chance_near(covariance: np.ndarray) -> float:
    """That a box at the mean of this floor covariance overlaps the person by half."""
    return float(-np.expm1(-(NEAR_MISS_M**2) / (2 * np.sqrt(np.linalg.det(covariance[XY, XY])))))
