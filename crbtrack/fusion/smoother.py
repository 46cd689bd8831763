"""Going back over a whole recording, so that each moment also has the evidence that came after it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from crbtrack.fusion.extraction import Extraction, Posterior, Recognised, joint_chances
from crbtrack.fusion.registration import Registration
from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.track_bank import MOTION, OFFSETS, XY, Target, TrackBank
from crbtrack.geometry.gaussians import Gaussian
from crbtrack.geometry.sheet import Sheet
from crbtrack.io.spool import Spool
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.motion import AGILE
from crbtrack.site import Site


class Round(NamedTuple):
    """One round of association."""

    time_s: float
    posteriors: list[Posterior]
    joints: list[np.ndarray]
    """For each tag: the chance of each hypothesis of the round before, together with each of this one."""
    sharing: np.ndarray
    recognised: Sequence[Recognised] = ()


class Moment(NamedTuple):
    time_s: float
    cameras: list[str]
    bank_s: float
    targets: list[Target]
    mean: np.ndarray
    covariance: np.ndarray
    registration: Registration
    round: Round | None
    radio: dict[str, Gaussian]


class Smoother:
    """Rauch-Tung-Striebel for each target and for each tag's particles, and the backward pass of a hidden
    Markov model for who wears each tag."""

    def __init__(self, site: Site) -> None:
        self._site, self._bank, self._moments = site, TrackBank(site.cameras), Spool[Moment]()
        self._round: Round | None = None

    def note(self, latest: Round) -> None:
        self._round = latest

    def keep(
        self,
        time_s: float,
        cameras: list[str],
        bank: TrackBank,
        registration: Registration,
        radio: Mapping[str, Gaussian] | None = None,
    ) -> None:
        moment = Moment(
            time_s,
            cameras,
            bank.time_s,
            bank.targets,
            bank.mean,
            bank.covariance,
            registration,
            self._round,
            dict(radio or {}),
        )
        self._moments.append(moment)
        self._round = None

    def results(self, level: float) -> Iterator[tuple[list[Track], list[Location]]]:
        revised, bank = Spool[Moment](), self._bank
        later = last_round = None
        for moment in reversed(self._moments):
            if later:
                self._revise_targets(moment, later)
                motion = self._site.motion.on_floor(later.time_s - moment.time_s)
                for tag in moment.radio.keys() & later.radio.keys():
                    now, then = moment.radio[tag], later.radio[tag]
                    if np.ptp(self._site.sheet.storeys(np.array([now.mean[XY], then.mean[XY]]))) == 0:
                        moment.radio[tag] = Gaussian(*step_back(*now, *motion, *then))
            if moment.round and last_round:
                moment = moment._replace(round=_revise_round(moment.round, last_round, self._site.sheet))
            later, last_round = moment, moment if moment.round else last_round
            revised.append(moment)
        latest, chances = Round(0.0, [], [], np.zeros((0, 0))), list[dict[int, float]]()
        for moment in reversed(revised):
            bank.time_s, bank.targets, bank.mean, bank.covariance = moment[2:6]
            bank.keep(np.ones(len(bank.targets), bool))
            if moment.round:
                latest, chances = moment.round, joint_chances(moment.round.posteriors, moment.round.sharing)
            extraction = Extraction(
                self._site,
                bank,
                moment.registration,
                latest.posteriors,
                chances,
                recognised=latest.recognised,
            )
            rows = dict.fromkeys(moment.cameras, np.arange(len(bank.targets)))
            tracks = extraction.tracks(moment.time_s, rows, moment.radio)
            yield tracks, extraction.locations(moment.time_s, level)

    def _revise_targets(self, moment: Moment, later: Moment) -> None:
        later_rows = {target.id: row for row, target in enumerate(later.targets)}
        rows = [row for row, target in enumerate(moment.targets) if target.id in later_rows]
        after = [later_rows[moment.targets[row].id] for row in rows]
        transition, noise = (
            np.repeat([part], len(rows), axis=0) for part in self._bank.motion(later.bank_s - moment.bank_s)
        )
        for index, (row, later_row) in enumerate(zip(rows, after, strict=True)):
            target, sequel = moment.targets[row], later.targets[later_row]
            # A slot that has gone to another camera says nothing of the first one's offsets.
            for slot in (n for n, camera in enumerate(target.slots) if sequel.slots[n] != camera):
                own = slice(OFFSETS + 3 * slot, OFFSETS + 3 * slot + 3)
                transition[index, own], noise[index, own, own] = 0, np.eye(3)
            for camera in target.cameras.keys() & sequel.cameras.keys():
                if not target.cameras[camera].box:
                    target.cameras[camera].shape = sequel.cameras[camera].shape
        moment.mean[rows], moment.covariance[rows] = step_back(
            moment.mean[rows],
            moment.covariance[rows],
            transition,
            noise,
            later.mean[after],
            later.covariance[after],
        )


def _revise_round(earlier: Round, later: Moment, sheet: Sheet) -> Round:
    assert later.round
    sequels = {
        one.tag: (one, joint) for one, joint in zip(later.round.posteriors, later.round.joints, strict=True)
    }
    rows, posteriors = {target.id: row for row, target in enumerate(later.targets)}, []
    for posterior in earlier.posteriors:
        if posterior.tag in sequels:
            sequel, joint = sequels[posterior.tag]
            paths = joint / np.maximum(joint.sum(axis=0), 1e-300) * sequel.weights
            own = [rows[id_] for id_ in sequel.targets]
            after = later.mean[own, MOTION], later.covariance[own, MOTION, MOTION]
            estimate = _revise_estimate(
                posterior.estimate,
                paths[0],
                sequel.estimate,
                *after,
                later.round.time_s - earlier.time_s,
                sheet,
            )
            posterior = posterior._replace(weights=paths.sum(axis=1), estimate=estimate)
        posteriors.append(posterior)
    return earlier._replace(posteriors=posteriors)


def _revise_estimate(
    estimate: Estimate | None,
    went: np.ndarray,
    sequel: Estimate | None,
    means: np.ndarray,
    covariances: np.ndarray,
    elapsed_s: float,
    sheet: Sheet,
) -> Estimate | None:
    """`went` has the weights of where the tag went next, if it was unseen now: the particles, or a target."""
    if not (estimate and sequel and went.sum() > 0) or len(estimate.chances) > 1:
        return estimate
    shares = np.append(went[0] * sequel.chances, went[1:]) / went.sum()
    means, covariances = np.vstack([sequel.means, means]), np.concatenate([sequel.covariances, covariances])
    means[:, XY] = sheet.place(sheet.plan(means[:, XY]), sheet.storeys(estimate.means[0, XY]))
    mean = shares @ means
    covariance = np.tensordot(shares, covariances, 1) + (means - mean).T * shares @ (means - mean)
    return Estimate(
        estimate.chances,
        *step_back(estimate.means, estimate.covariances, *AGILE.on_floor(elapsed_s), mean, covariance),
    )


def step_back(
    mean: np.ndarray,
    covariance: np.ndarray,
    transition: np.ndarray,
    noise: np.ndarray,
    later_mean: np.ndarray,
    later_covariance: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """One step of the Rauch-Tung-Striebel smoother, batched."""
    foreseen = transition @ covariance @ transition.mT + noise
    gain = np.linalg.solve(foreseen, transition @ covariance).mT
    mean = mean + (gain @ (later_mean[..., None] - transition @ mean[..., None]))[..., 0]
    covariance = covariance + gain @ (later_covariance - foreseen) @ gain.mT
    return mean, (covariance + covariance.mT) / 2
