"""Which cameras need to work, and where their detector should look for a wearer who may be standing still."""

import math
from collections.abc import Collection

import numpy as np
import shapely

from crbtrack.compiling import kernel
from crbtrack.fusion.association import TagAssociation
from crbtrack.fusion.coverage import APPROACH_M, Coverage
from crbtrack.fusion.track_bank import XY, TrackBank
from crbtrack.geometry.gaussians import Gaussian

PLAN_EVERY_S, AWAKE_S = 0.5, 1.0
WAKING_CHANCE = 0.02  # that a tag is near a camera's view
DETECTOR_WAITS_S = (0.6, 30.0)  # the detector is slow, so each failure doubles the wait
UNNOTICED_CHANCE = 0.7  # that a tag is in view, and yet on nobody whom the camera follows
DETECTOR_LEVEL, DETECTOR_MARGIN_M = 0.95, 0.5  # of the region that is searched, and a body's width round it


class Scheduler:
    def __init__(self, coverage: Coverage, never_sleeps: bool = False) -> None:
        self._never_sleeps = never_sleeps
        self._coverage, self.planned_s = coverage, -math.inf
        self._awake_until_s: dict[str, float] = {}
        self._unplaced, self._near = list[Gaussian](), np.zeros((0, 0), bool)
        self._has_begun: set[str] = set()
        # By camera and tag: when the detector is due, and the wait.
        self._unnoticed: dict[str, dict[str, tuple[float, float]]] = {}

    def plan(self, time_s: float, tags: Collection[TagAssociation], bank: TrackBank) -> None:
        if time_s - self.planned_s < PLAN_EVERY_S:
            return
        coverage, names, self.planned_s = self._coverage, list(self._coverage.columns), time_s
        targets_cells = coverage.grid.cells(bank.mean[:, XY])
        before, self._unnoticed = self._unnoticed, {}
        are_near, are_in_view = coverage.near.view(np.uint8), coverage.in_view.view(np.uint8)
        wanted = np.zeros(len(names), bool)
        for tag in tags:
            particles, unseen = tag.radio.particles, tag.unseen
            cells = targets_cells.take([bank.rows[id_] for id_ in tag.targets])
            near = _chances(are_near, cells, tag.weights)
            if unseen > WAKING_CHANCE:
                cells = coverage.grid.cells(particles.xy_m)
                near += _chances(are_near, cells, particles.weights)
            wanted |= near > WAKING_CHANCE
            if unseen > UNNOTICED_CHANCE and not tag.has_left and near.max(initial=0) > UNNOTICED_CHANCE:
                in_view = _chances(are_in_view, cells, particles.weights)
                for name in (names[column] for column in (in_view > UNNOTICED_CHANCE).nonzero()[0].tolist()):
                    first = time_s + DETECTOR_WAITS_S[0] / 2, DETECTOR_WAITS_S[0]
                    self._unnoticed.setdefault(name, {})[tag.tag] = before.get(name, {}).get(tag.tag, first)
        for column in wanted.nonzero()[0].tolist():
            self.wake(names[column], time_s)

    def note_unplaced(self, places: list[Gaussian]) -> None:
        """The floor positions of the tags that may well be on no target."""
        self._unplaced = places
        self._near = self._coverage.near[
            self._coverage.grid.cells(np.reshape([one.mean for one in places], (-1, 2)))
        ]

    def unplaced(self, camera: str) -> list[Gaussian]:
        column = self._coverage.columns[camera]
        return [self._unplaced[row] for row in self._near[:, column : column + 1].nonzero()[0].tolist()]

    def wake(self, camera: str, time_s: float) -> None:
        self._awake_until_s[camera] = time_s + AWAKE_S

    def is_awake(self, camera: str, time_s: float) -> bool:
        return self._never_sleeps or time_s <= self._awake_until_s.get(camera, -math.inf)

    def detector_region(
        self, camera: str, time_s: float, tags: dict[str, TagAssociation]
    ) -> shapely.Geometry | None:
        """At first, all that it sees, since whoever is there is in its background. Later, round lost tags."""
        if camera not in self._has_begun:
            self._has_begun.add(camera)
            floor = self._coverage.floors[camera]
            return None if floor.is_empty else floor.buffer(APPROACH_M)
        for tag, (due_s, wait_s) in self._unnoticed.get(camera, {}).items():
            if time_s >= due_s and tag in tags and (estimate := tags[tag].estimate):
                wait_s = min(2 * wait_s, DETECTOR_WAITS_S[1])
                self._unnoticed[camera][tag] = time_s + wait_s, wait_s
                return estimate.region(DETECTOR_LEVEL).buffer(DETECTOR_MARGIN_M)
        return None


@kernel
def _chances(table: np.ndarray, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each camera, the weight in those of these cells that its column of the table marks."""
    chances = np.zeros(table.shape[1], np.float32)
    for n in range(len(cells)):
        cell, weight = np.uint64(cells[n]), np.float32(weights[n])
        for column in range(len(chances)):
            chances[column] += weight * np.float32(table[cell, column])
    return chances
