"""A particle set with a jump-Markov motion model: where a tag may be, and in which way it is moving."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.floor import inside, random_points
from crbtrack.radio.filtering.likelihood import Evidence, Fit, Likelihood
from crbtrack.radio.motion import STANDING, WALKING, Motion

if TYPE_CHECKING:
    from crbtrack.site import Site

# A tag moves as the site's tags usually do, moves briskly, is on someone who stands, lies where it was put
# down, or is free to leave the area.
USUAL, BRISK, STILL, PARKED, ROAMING = MODES = range(5)
FIRST_CHANCES = np.array([0.65, 0.08, 0.08, 0.15, 0.04])
_FORGET, _PARK, _ROAM = 1 / 10, 1 / 600, 1 / 300  # a second: a change of pace, putting it down, leaving
RATES_PER_S = np.array(  # from each mode to each
    [
        [0, 0.1 * _FORGET, 0.1 * _FORGET, _PARK, _ROAM],
        [0.8 * _FORGET, 0, 0.1 * _FORGET, _PARK, _ROAM],
        [0.8 * _FORGET, 0.1 * _FORGET, 0, _PARK, _ROAM],
        [3 * _PARK, _PARK, 0, 0, _ROAM / 3],
        [3 * _FORGET, 0, 0, 0, 0],
    ]
)
# Running means hardly tell a parked tag from one that circles a room, and show a departure late.
AVERAGED_RATES_PER_S = RATES_PER_S.copy()
AVERAGED_RATES_PER_S[PARKED, :STILL] = RATES_PER_S[STILL, :STILL]
LYING = Motion(speed_m_s=0.005, heading_memory_s=0.5)
EDGE_M, BEYOND_M = 0.3, 15.0  # past the area: a tag is only held over its edge; it is looked for
MOST, PER_SQUARE_METRE = 6000, 12  # particles; the latter, of the floor that they cover
LEAST_SHARE = 0.06  # of the particles, for each mode however unlikely, so that none dies out
UNLIKELY, FEWEST_UNLIKELY = 0.02, 100  # with so little of the weight, so few will do
KERNEL = 0.8  # of the spacing between particles: each stands for a patch this wide
SURVIVORS = 3  # in effect, at or below which copies get a wholly new velocity
MIX_EVERY_S = 0.5  # much less than a mode lasts
LONGEST_STEP_S = 1.0  # a longer step would jump walls
FORGOTTEN_S = 60.0  # after this long with no evidence, the tag may be anywhere
FLIGHT_S = 8.0  # that a walker spends on stairs, from one storey to the next
OFF_ROUTE = 0.02  # how often a tag that follows the site's routes goes on where they do not
TURNS, TURN_SPEED_SPREAD = 3, 0.3  # tries at a heading that stays on the route, and the speed's spread


class Samples(NamedTuple):
    state: np.ndarray
    """(4, n): x, y and their speeds."""
    mode: np.ndarray
    errors: np.ndarray
    """The likelihood's."""
    weights: np.ndarray


class ParticleSet:
    """The weights sum to the chance that the tag is on no camera's track: to 1 with radio alone."""

    state: np.ndarray
    mode: np.ndarray
    errors: np.ndarray
    weights: np.ndarray
    time_s: float
    _mixed_s: float
    _blur_m: np.ndarray | None

    def __init__(
        self, site: "Site", likelihood: Likelihood, time_s: float, rng: np.random.Generator, fewest: int
    ) -> None:
        self._site, self._likelihood, self._rng, self._fewest = site, likelihood, rng, fewest
        self.area, self.sheet = site.area, site.sheet
        brisk = WALKING._replace(speed_m_s=max(WALKING.speed_m_s, 2 * site.motion.speed_m_s))
        self._motions = site.motion, brisk, STANDING, LYING, WALKING
        self._speeds_m_s = np.array([motion.speed_m_s for motion in self._motions]) / math.sqrt(2)
        self._start(time_s, 1.0)

    @property
    def xy_m(self) -> np.ndarray:
        return self.state[:2].T

    @property
    def middle_m(self) -> np.ndarray:
        """The mean place on the likeliest storey."""
        weights = self.weights
        if len(self.sheet.floors) > 1:
            storeys = self.sheet.storeys(self.xy_m)
            weights = weights * (storeys == np.bincount(storeys, weights).argmax())
        return weights @ self.xy_m / weights.sum()

    @property
    def samples(self) -> Samples:
        return Samples(self.state, self.mode, self.errors, self.weights)

    def anywhere(self, time_s: float) -> "ParticleSet":
        """Another set for the same tag, which knows nothing yet."""
        return ParticleSet(self._site, self._likelihood, time_s, self._rng, self._fewest)

    def outside(self) -> np.ndarray:
        """A mask of the particles that have left the area."""
        outside = self.mode == ROAMING
        outside[outside] = ~inside(_with_edge(self.area), self.xy_m[outside])
        return outside

    def predict(self, time_s: float) -> None:
        if time_s - self.time_s > FORGOTTEN_S + self._likelihood.window_s:
            self._start(time_s, self.weights.sum())
        while time_s > self.time_s:
            if self.time_s - self._mixed_s >= MIX_EVERY_S or self._is_uneven:
                self.resample()
            self._step(min(time_s, self.time_s + LONGEST_STEP_S))

    def update(self, evidence: Evidence) -> tuple[Fit, float]:
        """Bayes' rule within the set. Also returns the log of how well the set foresaw the evidence."""
        residuals = self._likelihood.residuals(evidence, self.xy_m, self.errors)
        slope = self._likelihood.known.slope[evidence.observation.heard, None] / residuals.scale
        fit = self._likelihood.update(
            evidence, residuals, self.errors, (slope * self.blur_m().astype(np.float32)) ** 2
        )
        foreseen = log_mean(fit.log_likelihood, self.weights)
        self.reweigh(np.exp(np.minimum(fit.log_likelihood - foreseen, 600)))
        return fit, foreseen

    def blur_m(self) -> np.ndarray:
        """For each particle, the width of the patch that it stands for."""
        if self._blur_m is None:
            self._blur_m = KERNEL * np.sqrt(self._areas_m2()[1])
        return self._blur_m[self.mode]

    def reweigh(self, ratios: np.ndarray | float) -> None:
        self.weights = weights = self.weights * ratios + 1e-300
        shares = weights / weights.sum()
        self._is_uneven = shares @ shares > 2.5 / len(shares)

    def move_to(self, storey: np.ndarray, which: np.ndarray | slice = slice(None)) -> None:
        """Straight up or down."""
        self.state[:2, which] = self.sheet.place(self.sheet.plan(self.xy_m[which]), storey).T

    def add(self, more: Samples) -> None:
        self.state, self.mode, self.errors, self.weights = (
            np.concatenate(parts, axis=-1) for parts in zip(self.samples, more, strict=True)
        )
        self._is_uneven, self._blur_m = True, None

    def resample(self) -> None:
        """Draw each particle's next mode and its copies together, as the IMM particle filter does."""
        rates_per_s = AVERAGED_RATES_PER_S if self._likelihood.window_s else RATES_PER_S
        switches = -np.expm1(-rates_per_s * min(self.time_s - self._mixed_s, 2 * LONGEST_STEP_S))
        switches[MODES, MODES] = 1 - switches.sum(axis=1)
        blur_m, total, came = self.blur_m(), self.weights.sum(), self.mode
        joint = switches.T.take(came, axis=1) * (shares := self.weights / total)
        out = np.flatnonzero(came == ROAMING)
        out = out[~inside(self.area, self.xy_m[out])]
        joint[:, out], joint[ROAMING, out] = 0, shares[out]
        chances = joint.sum(axis=1)
        favour = 1 + LEAST_SHARE / (chances + 1e-200)
        count = int(
            np.clip(
                PER_SQUARE_METRE * self._areas_m2()[0][:ROAMING] @ chances[:ROAMING],
                self._fewest if total > UNLIKELY else FEWEST_UNLIKELY,
                MOST,
            )
        )
        marks = (joint * favour[:, None]).cumsum()
        chosen = marks.searchsorted((np.arange(count) + self._rng.random()) * (marks[-1] / count))
        self.mode, chosen = np.divmod(np.minimum(chosen, len(marks) - 1), len(came))
        self.state, self.errors = self.state.take(chosen, axis=1), self.errors.take(chosen, axis=1)
        self.weights = (total * chances / np.maximum(np.bincount(self.mode, minlength=len(MODES)), 1))[
            self.mode
        ] + 1e-300
        self.weights *= total / self.weights.sum()
        self.state[2:, self.mode == PARKED] = 0
        copies = 1 + np.flatnonzero(np.diff(chosen) == 0)
        moved = self.state[:2, copies] + blur_m[chosen[copies]] * self._rng.standard_normal((2, len(copies)))
        free = self._is_free(self.state[:2, copies], moved, self.mode[copies])
        self.state[:2, copies[free]] = moved[:, free]
        # A few survivors' velocities are no sample of anything.
        fresh, velocity = min(SURVIVORS * (shares @ shares), 1), self.state[2:, copies]
        kicks = self._speeds_m_s[self.mode[copies]] * self._rng.standard_normal(velocity.shape)
        self.state[2:, copies] = math.sqrt(1 - fresh) * velocity + math.sqrt(fresh) * kicks
        self._mixed_s, self._is_uneven, self._blur_m = self.time_s, False, None

    def _start(self, time_s: float, weight: float) -> None:
        """Anywhere. A receiver's first mean needs the path before it, so the particles begin earlier."""
        area, rng = self.area, self._rng
        count = int(np.clip(PER_SQUARE_METRE * area.area, MOST / 2, MOST))
        counts = np.round(count * (FIRST_CHANCES + LEAST_SHARE) / (1 + LEAST_SHARE * len(MODES))).astype(int)
        self.mode = np.repeat(MODES, counts)
        around = shapely.union_all(shapely.envelope(self.sheet.areas)).buffer(BEYOND_M, join_style="mitre")
        xy = np.vstack(
            [random_points(area, counts[:ROAMING].sum(), rng), random_points(around, counts[ROAMING], rng)]
        )
        self.state = np.vstack([xy.T, self._speeds_m_s[self.mode] * rng.standard_normal((2, len(xy)))])
        self.errors = self._likelihood.prior(len(xy), rng)
        self.weights = (weight * FIRST_CHANCES / counts)[self.mode]
        self.time_s = self._mixed_s = time_s - self._likelihood.window_s
        self._is_uneven, self._blur_m = False, None
        self.predict(time_s)

    def _areas_m2(self) -> tuple[np.ndarray, np.ndarray]:
        """By mode: the floor that the particles cover, and each one's part of it."""
        plan = self.sheet.plan(self.xy_m).T
        (x, y), weights = plan - plan[:, :1], self.weights / self.weights.sum() + 1e-100
        terms = weights, weights * x, weights * y, weights * x * x, weights * x * y, weights * y * y
        total, *sums = (np.bincount(self.mode, term, len(MODES)) for term in terms)
        x, y, xx, xy, yy = np.array(sums) / (total + 1e-200)
        areas = 4 * math.pi * np.sqrt(np.maximum((xx - x * x) * (yy - y * y) - (xy - x * y) ** 2, 0))
        return areas, areas / np.maximum(np.bincount(self.mode, minlength=len(MODES)), 1)

    def _step(self, time_s: float) -> None:
        elapsed_s, xy, before = time_s - self.time_s, self.state[:2], self.state[2:]
        by_mode = []
        for motion in self._motions:
            transition, noise = motion.on_floor(max(elapsed_s, 1e-6))
            kick = math.sqrt(noise[2, 2])
            by_mode.append((transition[0, 2], transition[2, 2], noise[0, 2] / kick, kick))
        reach_s, kept, push, kick = np.array(by_mode).T.take(self.mode, axis=1)
        draws = self._rng.standard_normal(before.shape)
        moved, after = xy + reach_s * before + push * draws, kept * before + kick * draws
        if (radio_map := self._site.radio_map) and radio_map.routes is not None:
            self._keep_to_routes(moved, after, elapsed_s)
        free = self._is_free(xy, moved, self.mode)
        step_m = (moved - xy) * free
        self._likelihood.predict(self.errors, (self.time_s, time_s), step_m)
        self.state, self.time_s = np.concatenate([xy + step_m, after * free]), time_s
        if len(self.sheet.floors) > 1:
            self._climb(elapsed_s)
        if elapsed_s > MIX_EVERY_S / 2:
            self._blur_m = None

    def _is_free(self, from_m: np.ndarray, to_m: np.ndarray, mode: np.ndarray) -> np.ndarray:
        return inside(self.area, to_m.T) & ~self.sheet.stops(from_m.T, to_m.T) | (mode == ROAMING)

    def _climb(self, elapsed_s: float) -> None:
        """Some who walk on stairs reach the next storey. Those who roam may use a lift not in the file."""
        sheet, rng = self.sheet, self._rng
        due = rng.random(len(self.mode)) < elapsed_s / FLIGHT_S
        xy = self.xy_m[climbing := np.flatnonzero(due & (self.mode <= BRISK))]
        for stairs, shifts_m in sheet.flights:
            if len(own := climbing[inside(stairs, xy)]):
                self.state[:2, own] += shifts_m[rng.integers(len(shifts_m), size=len(own))].T
        roaming = np.flatnonzero(due & (self.mode == ROAMING))
        self.move_to(rng.integers(len(sheet.floors), size=len(roaming)), roaming)

    def _keep_to_routes(self, moved: np.ndarray, velocity: np.ndarray, elapsed_s: float) -> None:
        """Turn most of the usual mode's particles that would leave a route. The other modes go anywhere."""
        radio_map, rng = self._site.radio_map, self._rng
        assert radio_map and radio_map.routes is not None
        routes, cells = radio_map.routes, radio_map.cells
        needed = (routes[cells(self.xy_m)] + OFF_ROUTE) * rng.random(len(self.mode)) - OFF_ROUTE
        leaving = np.flatnonzero((routes[cells(moved.T)] < needed) & (self.mode == USUAL))
        heading = rng.uniform(0, math.tau, (TURNS, len(leaving)))
        speed_m_s = self._site.motion.speed_m_s * rng.normal(1, TURN_SPEED_SPREAD, len(leaving))
        tries = speed_m_s * np.array([np.cos(heading), np.sin(heading)])
        start = self.state[:2].take(leaving, axis=1)
        stays = routes[cells((start[:, None] + tries * elapsed_s).T)] >= needed[leaving, None]
        velocity[:, leaving] = turned = tries[:, stays.argmax(axis=1), np.arange(len(leaving))]
        moved[:, leaving] = start + turned * elapsed_s


def log_mean(log_values: np.ndarray, weights: np.ndarray) -> float:
    terms = log_values + np.log(weights + 1e-300)
    best = terms.max()
    return float(best + math.log(np.exp(terms - best).sum() / weights.sum()))


@lru_cache(maxsize=16)
def _with_edge(area: shapely.Geometry) -> shapely.Geometry:
    return area.buffer(EDGE_M, join_style="mitre")
