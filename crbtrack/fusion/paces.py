"""How particles move: as the site's tags usually do, as a person walks, or not at all."""

import math

import numpy as np

from crbtrack.geometry.floor import inside
from crbtrack.radio.motion import WALKING, Motion
from crbtrack.radio.radio_map import Grid
from crbtrack.site import Site

STANDING = Motion(speed_m_s=0.05, heading_memory_s=0.5)
USUAL_PACE, WALKING_PACE = 0, 1
PACE_SHARES = (0.8, 0.1, 0.1)  # usual, walking and standing
PACE_MEMORY_S = 10.0  # how long a tag keeps to one pace
OFF_ROUTE = 0.02  # how often a tag that follows the site's routes goes on where they do not
TURNS, TURN_SPEED_SPREAD = 3, 0.3  # tries at a heading that stays on the route, and the speed's spread


class Paces:
    """Velocity is an Ornstein-Uhlenbeck process whose speed and memory are those of the particle's pace."""

    def __init__(self, site: Site, rng: np.random.Generator) -> None:
        self._area, self._map, self._rng = site.area, site.radio_map, rng
        self.speed_m_s, self._memory_s = np.array([site.motion, WALKING, STANDING]).T
        self._marks = np.cumsum(PACE_SHARES[:-1])

    def start(self, xy_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """States (n, 4) at these places, and their paces."""
        pace = self._draw(len(xy_m))
        velocity = self._rng.standard_normal(xy_m.shape) * self.speed_m_s[pace, None] / math.sqrt(2)
        return np.hstack([xy_m, velocity]), pace

    def step(self, state: np.ndarray, pace: np.ndarray, elapsed_s: float) -> np.ndarray:
        """The states a short time later; some of `pace` is changed in place. Walls stop particles."""
        changing = self._rng.integers(
            len(pace), size=self._rng.poisson(len(pace) * elapsed_s / PACE_MEMORY_S)
        )
        pace[changing] = self._draw(len(changing))
        kept = np.exp(-elapsed_s / self._memory_s)
        by_pace = [
            kept,
            self.speed_m_s * np.sqrt((1 - kept**2) / 2),
            self._memory_s * (1 - kept) / (1 + kept),
        ]
        kept, kick, travel_s = np.array(by_pace).take(pace, axis=1)
        xy, before = state.T[:2], state.T[2:]
        after = kept * before + kick * self._rng.standard_normal(before.shape)
        moved = xy + (before + after) * travel_s
        if self._map is not None and self._map.routes is not None:
            self._keep_to(self._map.grid, self._map.routes, xy, moved, after, pace, elapsed_s)
        free = inside(self._area, moved.T)
        return np.concatenate([np.where(free, moved, xy), after * free]).T

    def _keep_to(
        self,
        grid: Grid,
        routes: np.ndarray,
        xy: np.ndarray,
        moved: np.ndarray,
        velocity: np.ndarray,
        pace: np.ndarray,
        elapsed_s: float,
    ) -> None:
        """Turn most of the usual pace's particles that would leave a route. The other paces go anywhere."""
        needed = (routes[grid.cells(xy.T)] + OFF_ROUTE) * self._rng.random(len(pace)) - OFF_ROUTE
        leaving = np.flatnonzero((routes[grid.cells(moved.T)] < needed) & (pace == USUAL_PACE))
        heading = self._rng.uniform(0, math.tau, (TURNS, len(leaving)))
        speed_m_s = self.speed_m_s[USUAL_PACE] * self._rng.normal(1, TURN_SPEED_SPREAD, len(leaving))
        tries = speed_m_s * np.array([np.cos(heading), np.sin(heading)])
        start = xy.take(leaving, axis=1)
        stays = routes[grid.cells((start[:, None] + tries * elapsed_s).T)] >= needed[leaving, None]
        velocity[:, leaving] = turned = tries[:, stays.argmax(axis=1), np.arange(len(leaving))]
        moved[:, leaving] = start + turned * elapsed_s

    def _draw(self, count: int) -> np.ndarray:
        return self._marks.searchsorted(self._rng.random(count))
