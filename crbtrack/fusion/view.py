"""The site's end of one camera: it words the crowd as expectations, and the answers as corrections."""

import logging
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.fusion.crowd import XY, Crowd, Person, as_measurement
from crbtrack.fusion.registry import TrackerFactory
from crbtrack.fusion.sight.messages import Expectation, Sighting
from crbtrack.fusion.sight.pose import SWAY_CELLS, cell_size
from crbtrack.fusion.sight.watcher import Watcher
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import PERSON_HEIGHT_M, floor_in_view, share_in_frame

STRIDE_S = 0.14  # an outline's errors last about this long, so faster frames each count for less
LONGEST_GAP_S = 0.5  # one frame never counts for more than this
SHORTEST_GAP_S = 0.01  # nor for less than this, even if two share a time
LEAST_IN_FRAME = 0.05  # of a box, for the camera to look for that person
NOVEL = 0.3  # of a look that is yet to be counted, above which it is described often
DESCRIBE_EVERY_S, DESCRIBE_KNOWN_EVERY_S = 0.5, 3.0  # the latter while nobody could be confused with them

logger = logging.getLogger(__name__)


class Brief(NamedTuple):
    """The people in one frame, and the linear model of their boxes."""

    expected: list[Expectation]
    rows: np.ndarray
    mean: np.ndarray
    boxes: np.ndarray
    jacobians: np.ndarray
    prior: np.ndarray
    sway: np.ndarray


class View:
    def __init__(
        self, name: str, camera: Camera, area: shapely.Geometry, make_tracker: TrackerFactory
    ) -> None:
        self.name, self.camera, self.watcher = name, camera, Watcher(camera, area, make_tracker)
        self.floor = floor_in_view(camera, area, PERSON_HEIGHT_M / 2)
        self.looked_s, self.gap_s = -math.inf, LONGEST_GAP_S
        self._reported: set[str] = set()

    def is_working(self, time_s: float) -> bool:
        """False if it has stopped, is resting, or has a picture that cannot be used."""
        return time_s - self.looked_s <= 2 * self.gap_s and not self.watcher.fault

    def report_fault(self) -> None:
        """Each kind once: a flickering camera would fill the log."""
        if (fault := self.watcher.fault) and fault not in self._reported:
            self._reported.add(fault)
            logger.warning("Camera %r %s. It sees nobody while that lasts.", self.name, fault)

    def brief(self, crowd: Crowd, time_s: float, wanted: Collection[int], shown: Mapping[int, Box]) -> Brief:
        self.gap_s = min(max(time_s - self.looked_s, SHORTEST_GAP_S), LONGEST_GAP_S)
        self.looked_s = time_s
        boxes, jacobians = crowd.linearise(self.name, crowd.mean)
        rows = np.flatnonzero(share_in_frame(self.camera, boxes) > LEAST_IN_FRAME)
        distances = np.linalg.norm(crowd.mean[rows, XY] - self.camera.position_m[:2], axis=1)
        rows = rows[np.argsort(distances)]
        boxes, jacobians = boxes[rows], jacobians[rows]
        sway = (SWAY_CELLS * cell_size(boxes))[..., None] ** 2 * np.eye(3)
        prior = jacobians @ crowd.covariance[rows] @ jacobians.mT + sway
        people = [crowd.people[row] for row in rows]
        expected = [
            Expectation(
                one.id, Box(*box), covariance, one.id in wanted, self._is_due(one, time_s), shown.get(one.id)
            )
            for one, box, covariance in zip(people, boxes.tolist(), prior, strict=True)
        ]
        return Brief(expected, rows, crowd.mean[rows], boxes, jacobians, prior, sway)

    def _is_due(self, person: Person, time_s: float) -> bool:
        since_s = time_s - person.described_s.get(self.name, -math.inf)
        return since_s >= (DESCRIBE_EVERY_S if person.novelty > NOVEL else DESCRIBE_KNOWN_EVERY_S)

    def correct(self, crowd: Crowd, brief: Brief, sightings: list[Sighting]) -> None:
        shifts, spreads = np.array([s.shift for s in sightings]), np.array([s.spread for s in sightings])
        innovation, noise = as_measurement(brief.prior, shifts, spreads)
        moved = crowd.mean[brief.rows] - brief.mean  # by other cameras, since the brief
        innovation -= (brief.jacobians @ moved[..., None])[..., 0]
        clear = np.array([max(sighting.clear, LEAST_IN_FRAME) for sighting in sightings])
        noise = (noise + brief.sway / clear[:, None, None] ** 2) * max(STRIDE_S / self.gap_s, 1)
        crowd.correct(brief.rows, brief.jacobians, innovation, noise)
