"""A particle set with a jump-Markov motion model: where a tag may be, and in which way it is moving."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.crossing import enclosed
from crbtrack.geometry.floor import edges_of, random_points
from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.filtering import draws, modes
from crbtrack.radio.filtering import particle_loops as loops
from crbtrack.radio.filtering.effort import Effort
from crbtrack.radio.filtering.likelihood import BLUR, SCALE, Evidence, Fit, Likelihood
from crbtrack.radio.filtering.modes import FIRST_CHANCES, MODES, PARKED, ROAMING, USUAL
from crbtrack.radio.filtering.observations import since

if TYPE_CHECKING:
    from crbtrack.site import Site

EDGE_M, BEYOND_M = 0.3, 15.0  # past the area: a tag is only held over its edge; it is looked for
MOST, PER_SQUARE_METRE = 6000, 12  # particles; the latter, of the floor that they cover
FIRST_SHARES = np.array(
    [0.35, 0.08, 0.1, 0.4, 0.07]
)  # of those, by mode: a parked one cannot find its own way
UNLIKELY, FEWEST_UNLIKELY = 0.02, 100  # with so little of the weight, so few will do
KERNEL = 0.8  # of the spacing between particles: each stands for a patch this wide
MIX_EVERY_S = 0.5  # much less than a mode lasts
LONGEST_STEP_S = 1.0  # a longer straight step would not get round corners
FORGOTTEN_S = 60.0  # after this long with no evidence, the tag may be anywhere
FLIGHT_S = 8.0  # that a walker spends on stairs, from one storey to the next
STAIRS_M = 0.4  # a tag on stairs is at an unknown height, which counts as so much doubt about its place
SAMPLED = np.linspace(0.02, 0.98, 24)  # the quantiles of the particles that stand for all in a rough mean
HEADINGS = 8  # that a walker who nears a wall chooses among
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
    _is_swollen: bool
    _areas_m2: np.ndarray | None

    def __init__(
        self,
        site: "Site",
        likelihood: Likelihood,
        time_s: float,
        rng: np.random.Generator,
        fewest: int,
        effort: Effort,
    ) -> None:
        self._site, self._likelihood, self._rng, self._fewest = site, likelihood, rng, fewest
        self.area, self.sheet, self._effort = site.area, site.sheet, effort
        self._speeds_m_s = np.array([motion.speed_m_s for motion in modes.motions(site.motion)]) / math.sqrt(
            2
        )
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
        return ParticleSet(self._site, self._likelihood, time_s, self._rng, self._fewest, self._effort)

    def outside(self) -> np.ndarray:
        """A mask of the particles that have left the area."""
        return (self.mode == ROAMING) & ~enclosed(_wider_edges(self.sheet), self.state[0], self.state[1])

    def predict(self, time_s: float) -> None:
        if time_s - self.time_s > FORGOTTEN_S + self._likelihood.window_s:
            self._start(time_s, self.weights.sum())
        while since(self.time_s, time_s) > 0:
            if since(self._mixed_s, self.time_s) >= MIX_EVERY_S or self._is_uneven():
                self.resample()
            self._step(min(time_s, self.time_s + LONGEST_STEP_S))

    def update(self, evidence: Evidence) -> tuple[Fit, float]:
        """Bayes' rule within the set. Also returns the log of how well the set foresaw the evidence."""
        likelihood = self._likelihood
        self.errors = likelihood.states.opened(self.errors, evidence.slots)
        residuals = likelihood.residuals(evidence, self.xy_m, self.errors, self.mode != PARKED)
        blur_m = self.blur_m().astype(np.float32)
        if likelihood.known.is_the_sites and len(stairs := self.sheet.flights[0]):
            # The same for all, or those just off the stairs would seem to fit better.
            blur_m += STAIRS_M * float(
                self.weights @ enclosed(stairs, self.state[0], self.state[1]) / self.weights.sum()
            )
        blur = likelihood.known.slope[evidence.observation.heard][:, None] * blur_m
        blur /= residuals[SCALE]
        np.square(blur, out=residuals[BLUR])
        fit = likelihood.update(evidence, residuals, self.errors)
        self.weights, foreseen = loops.reweighed(self.weights, fit.log_likelihood)
        return fit, foreseen

    def blur_m(self) -> np.ndarray:
        """For each particle, the width of the patch that it stands for."""
        if self._areas_m2 is None:
            self._areas_m2 = self._covered_m2()
        return (KERNEL * np.sqrt(self._areas_m2[1])).take(self.mode)

    def mean_loss_db(self, channels: np.ndarray) -> np.ndarray:
        """Roughly, as the site file states it."""
        losses, sums = self._likelihood.known.losses, self.weights.cumsum()
        assert losses
        return losses.at(self.xy_m[sums.searchsorted(SAMPLED * sums[-1])], channels).sum(axis=1) / len(
            SAMPLED
        )

    def reweigh(self, ratios: np.ndarray | float) -> None:
        self.weights = self.weights * ratios + 1e-300

    def move_to(self, storey: np.ndarray, which: np.ndarray | slice = slice(None)) -> None:
        """Straight up or down."""
        self.state[:2, which] = self.sheet.place(self.sheet.plan(self.xy_m[which]), storey).T

    def add(self, more: Samples) -> None:
        self.state, self.mode, self.errors, self.weights = (
            np.ascontiguousarray(np.concatenate(parts, axis=-1))
            for parts in zip(self.samples, more, strict=True)
        )
        self._areas_m2, self._is_swollen = None, True

    def resample(self) -> None:
        """Draw each particle's next mode and its copies together, as the IMM particle filter does."""
        sheet, rng, total = self.sheet, self._rng, float(self.weights.sum())
        elapsed_s = min(since(self._mixed_s, self.time_s), 2 * LONGEST_STEP_S)
        switches = modes.switches(elapsed_s, self._likelihood.window_s > 0)
        joint, chances = loops.mixed(sheet.edges, self.state, self.mode, self.weights, switches)
        wanted = PER_SQUARE_METRE * self._covered_m2()[0, :ROAMING] @ chances[:ROAMING]
        fewest, most = self._effort.particles(self._fewest if total > UNLIKELY else FEWEST_UNLIKELY, MOST)
        count = int(min(max(wanted, fewest), most))
        parents, mode, weights = loops.choose(joint, chances, count, rng.random(), total)
        self.state = loops.scattered(
            sheet.edges,
            sheet.walls,
            self.state,
            self.weights,
            self.blur_m(),
            parents,
            mode,
            self._speeds_m_s,
            draws.normal(rng, 4, len(mode)),
        )
        self.mode, self.errors, self.weights = mode, loops.copied(self.errors, parents), weights
        self._mixed_s, self._is_swollen, self._areas_m2 = self.time_s, False, None

    def _start(self, time_s: float, weight: float) -> None:
        """Anywhere. A receiver's first mean needs the path before it, so the particles begin earlier."""
        rng, (within, around) = self._rng, _places(self.sheet)
        most = self._effort.particles(self._fewest, MOST)[1]
        count = min(max(PER_SQUARE_METRE * self.area.area, most / 2), most)
        counts = np.round(count * FIRST_SHARES).astype(int)
        self.mode = np.repeat(MODES, counts)
        xy = [draws.stretch(within, rng, counts[:ROAMING].sum()), draws.stretch(around, rng, counts[ROAMING])]
        self.state = np.empty((4, len(self.mode)))
        self.state[:2] = np.vstack(xy).T
        self.state[2:] = self._speeds_m_s[self.mode] * draws.normal(rng, 2, len(self.mode))
        self.errors = self._likelihood.states.prior(len(self.mode), rng)
        self.weights = (weight * FIRST_CHANCES / counts)[self.mode]
        self.time_s = self._mixed_s = time_s - self._likelihood.window_s
        self._is_swollen, self._areas_m2 = False, None
        self.predict(time_s)

    def _is_uneven(self) -> bool:
        shares = self.weights / self.weights.sum()
        return self._is_swollen or shares.dot(shares) > 2.5 / len(shares)

    def _covered_m2(self) -> np.ndarray:
        return loops.covered_m2(self.state, self.mode, self.weights, self.sheet.frame)

    def _step(self, time_s: float) -> None:
        elapsed_s, sheet = since(self.time_s, time_s), self.sheet
        terms = modes.step_terms(self._site.motion, elapsed_s)
        after = loops.advanced(self.state, self.mode, terms, draws.normal(self._rng, 2, len(self.mode)))
        if (radio_map := self._site.radio_map) and radio_map.routes is not None:
            self._keep_to_routes(after[:2], after[2:], elapsed_s)
        if len(sheet.walls):
            tries = draws.uniform(self._rng, 1 + 2 * HEADINGS, len(self.mode))
            loops.steer(sheet.barriers, self.state, after, self.mode, elapsed_s, tries, self._speeds_m_s)
        step_m = loops.hold_back(sheet.edges, sheet.walls, self.state, after, self.mode)
        self._likelihood.states.predict(self.errors, (self.time_s, time_s), step_m)
        self.state, self.time_s = after, time_s
        if len(sheet.floors) > 1:
            loops.climb(
                self.state,
                self.mode,
                *sheet.flights,
                sheet.frame,
                elapsed_s / FLIGHT_S,
                draws.uniform(self._rng, len(self.mode)),
            )
        if elapsed_s > MIX_EVERY_S / 2:
            self._areas_m2 = None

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
    return loops.reweighed(weights, log_values)[1]


@lru_cache(maxsize=16)
def _wider_edges(sheet: Sheet) -> np.ndarray:
    return edges_of(sheet.area.buffer(EDGE_M, join_style="mitre"))


@lru_cache(maxsize=16)
def _places(sheet: Sheet) -> tuple[np.ndarray, np.ndarray]:
    """Random places in the area and round it, of which each new set takes a stretch."""
    around = shapely.union_all(shapely.envelope(sheet.areas)).buffer(BEYOND_M, join_style="mitre")
    rng = np.random.default_rng(0)
    return random_points(sheet.area, 4 * MOST, rng), random_points(around, MOST, rng)
