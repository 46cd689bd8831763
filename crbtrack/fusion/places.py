"""Where a tag would be on each target of the bank, by the radio's reckoning, at one moment."""

from collections.abc import Mapping
from functools import cached_property, lru_cache

import numpy as np
import shapely

from crbtrack.fusion.camera_bias import Bias, CameraBias
from crbtrack.fusion.track_bank import MOTION, VELOCITY, XY, TrackBank
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.crossing import free_shares
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.site import Site

# Nobody's middle is nearer to a wall. Someone who is seen far beyond one shows that the plan is wrong.
OFF_WALL_M, MISJUDGED_M = 0.1, 1.0
SHORT_OF_WALL = 0.8  # of the way to it


class Places:
    """Each target goes by the camera that saw it last."""

    def __init__(self, bank: TrackBank, biases: Mapping[str, CameraBias], site: Site) -> None:
        self._mean, self._covariance = bank.mean[:, MOTION].copy(), bank.covariance[:, MOTION, MOTION].copy()
        self._targets, self._sheet = list(bank.targets), site.sheet
        columns: dict[str, int] = {}
        own = np.array([columns.setdefault(one.seen_last_by, len(columns)) for one in bank.targets], np.intp)
        each = [biases[name].bias for name in columns] or [CameraBias("", np.zeros(2)).bias]
        self._bias = Bias(*(np.array(part).take(own, axis=0) for part in zip(*each, strict=True)))
        rooms = [_room(site.cameras[name]) for name in columns]
        self._rooms = np.array(rooms, object).take(own) if any(room is not None for room in rooms) else None

    @cached_property
    def seen_m(self) -> np.ndarray:
        """(n, 2): the place that results give."""
        return self._on_its_side(self._mean[:, XY] + self._bias.shifts_m(self._mean))

    @cached_property
    def cases(self) -> Estimate:
        """For each target, a mixture over its camera's two cases."""
        means, covariances = self._bias.cases(self._mean, self._covariance)
        means[:, 0], means[:, 1] = self._on_its_side(means[:, 0]), self._on_its_side(means[:, 1])
        return Estimate(self._bias.chances, means, covariances)

    @cached_property
    def state(self) -> np.ndarray:
        """(n, 4), with the cases merged."""
        return np.hstack([(self._bias.shares[:, None] @ self.cases.means)[:, 0], self._mean[:, VELOCITY]])

    @cached_property
    def covariance(self) -> np.ndarray:
        """(n, 2, 2), of that place."""
        gaps, shares = self.cases.means - self.state[:, None, XY], self._bias.shares[..., None, None]
        return (shares * (self.cases.covariances + gaps[..., None] * gaps[..., None, :])).sum(axis=1)

    @cached_property
    def lead_s(self) -> np.ndarray:
        return np.vecdot(self._bias.shares, self._bias.means[..., 2])

    @cached_property
    def facing(self) -> np.ndarray:
        return np.array([target.facing for target in self._targets]).reshape(-1, 2)

    @cached_property
    def pace_m_s(self) -> np.ndarray:
        return np.array([target.pace_m_s for target in self._targets], float)

    def _on_its_side(self, xy_m: np.ndarray) -> np.ndarray:
        """Those who were seen just past a wall are brought back, and those unseen since stop at the next."""
        if self._rooms is None:
            return xy_m
        rows, coasted_m = self._coasting
        xy_m[rows] -= coasted_m
        past = (shapely.is_geometry(self._rooms) & ~shapely.intersects_xy(self._rooms, xy_m)).nonzero()[0]
        ways = shapely.shortest_line(self._rooms[past], shapely.points(xy_m[past]))
        is_near = shapely.length(ways) < MISJUDGED_M
        xy_m[past[is_near]] = shapely.get_coordinates(ways[is_near])[::2]
        free = free_shares(self._sheet.walls, *np.array([*xy_m[rows].T, *(xy_m[rows] + coasted_m).T]))
        xy_m[rows] += np.where(free < 1, SHORT_OF_WALL * free, 1)[:, None] * coasted_m
        return xy_m

    @cached_property
    def _coasting(self) -> tuple[list[int], np.ndarray]:
        """The unseen targets, and how far each has been predicted to move since it was seen."""
        rows = [row for row, one in enumerate(self._targets) if one.seen_m and not one.is_seen]
        return rows, self._mean[rows, XY] - np.reshape([self._targets[row].seen_m for row in rows], (-1, 2))


@lru_cache(maxsize=1024)
def _room(camera: Camera) -> shapely.Geometry | None:
    if camera.clear is None:
        return None
    shapely.prepare(room := camera.clear.buffer(-OFF_WALL_M, join_style="mitre"))
    return room
