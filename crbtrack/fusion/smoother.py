"""Going back over a whole recording, so that each moment also has the evidence that came after it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crbtrack.fusion.crowd import MOTION, Crowd, Person
from crbtrack.fusion.estimate import Estimate
from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.verdict import Outlook, Verdict
from crbtrack.io.spool import Spool
from crbtrack.site import Site


class Moment(NamedTuple):
    time_s: float
    cameras: list[str]
    people: list[Person]
    mean: np.ndarray
    covariance: np.ndarray
    outlooks: list[Outlook]
    joints: dict[str, np.ndarray]
    """By tag: the chance of each hypothesis of the moment before, together with each of this one."""


class Smoother:
    """Rauch-Tung-Striebel for each person and each cloud, and the backward pass of a hidden Markov model
    for who wears each tag."""

    def __init__(self, site: Site) -> None:
        self._site, self._crowd, self._moments = site, Crowd(site.cameras), Spool[Moment]()

    def keep(
        self,
        time_s: float,
        cameras: list[str],
        crowd: Crowd,
        outlooks: list[Outlook],
        joints: dict[str, np.ndarray],
    ) -> None:
        people = [replace(person, looks={}) for person in crowd.people]
        self._moments.append(Moment(time_s, cameras, people, crowd.mean, crowd.covariance, outlooks, joints))

    def results(self, level: float) -> Iterator[tuple[list[Track], list[Location]]]:
        revised, later, crowd = Spool[Moment](), None, self._crowd
        for moment in reversed(self._moments):
            later = self._revise(moment, later) if later else moment
            revised.append(later)
        for moment in reversed(revised):
            crowd.people, crowd.mean, crowd.covariance = moment.people, moment.mean, moment.covariance
            verdict = Verdict(self._site, moment.time_s, crowd, moment.outlooks)
            yield (
                [track for camera in moment.cameras for track in verdict.tracks(camera)],
                verdict.locations(level),
            )

    def _revise(self, moment: Moment, later: Moment) -> Moment:
        motion = self._crowd.motion(later.time_s - moment.time_s)
        later_rows = {person.id: row for row, person in enumerate(later.people)}
        rows = [row for row, person in enumerate(moment.people) if person.id in later_rows]
        after = [later_rows[moment.people[row].id] for row in rows]
        moment.mean[rows], moment.covariance[rows] = _step_back(
            moment.mean[rows], moment.covariance[rows], *motion, later.mean[after], later.covariance[after]
        )
        for row, later_row in zip(rows, after, strict=True):
            moment.people[row].widths = later.people[later_row].widths
        sequels = {outlook.tag: outlook for outlook in later.outlooks}
        outlooks = [
            _revise_outlook(outlook, sequels[outlook.tag], later, motion)
            if outlook.tag in sequels
            else outlook
            for outlook in moment.outlooks
        ]
        return moment._replace(outlooks=outlooks)


def _revise_outlook(
    outlook: Outlook, sequel: Outlook, later: Moment, motion: tuple[np.ndarray, np.ndarray]
) -> Outlook:
    joint = later.joints[outlook.tag]
    paths = joint / np.maximum(joint.sum(axis=0), 1e-300) * sequel.weights
    cloud = outlook.cloud
    if cloud and sequel.cloud and paths[0].sum() > 0:
        shares = paths[0] / paths[0].sum()  # of where the tag went next, if it was unseen now
        means = np.vstack([sequel.cloud.mean, later.mean[:, MOTION]])
        covariances = np.concatenate([[sequel.cloud.covariance], later.covariance[:, MOTION, MOTION]])
        mean = shares @ means
        covariance = np.tensordot(shares, covariances, 1) + (means - mean).T * shares @ (means - mean)
        transition, noise = (matrix[MOTION, MOTION] for matrix in motion)
        back = _step_back(cloud.mean, cloud.covariance, transition, noise, mean, covariance)
        cloud = Estimate(*back, cloud.most_information)
    return Outlook(outlook.tag, paths.sum(axis=1), cloud)


def _step_back(
    mean: np.ndarray,
    covariance: np.ndarray,
    transition: np.ndarray,
    noise: np.ndarray,
    later_mean: np.ndarray,
    later_covariance: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    foreseen = transition @ covariance @ transition.T + noise
    gain = np.linalg.solve(foreseen, transition @ covariance).mT
    mean = mean + (gain @ (later_mean - mean @ transition.T)[..., None])[..., 0]
    covariance = covariance + gain @ (later_covariance - foreseen) @ gain.mT
    return mean, (covariance + covariance.mT) / 2
