"""Radio readings of walking tags, drawn from a site's own measurement model."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.radio.anchors import moments
from crbtrack.radio.averaging import mean_along, path_times_s
from crbtrack.radio.models import per_channel
from crbtrack.radio.readings import Readings
from crbtrack.simulation.reception import Receivers
from crbtrack.simulation.walks import Walk
from crbtrack.site import Site

MAX_READINGS = 20_000_000
MAX_PHASES = 16  # anchors out of step share this many clocks, each of which costs a pass of the model
CORRELATION_M = 3.0  # about the size of a room's furniture and walls
ELSEWHERE_M = 10_000.0  # a field this far along is as good as another field
SHADOW_WAVES = 64  # enough for their sum to be near Gaussian


class Shadowing:
    """An error for each anchor that is fixed in space, with correlation exp(-distance / correlation_m).

    `sigma` is in the readings' unit: one number, or one for each anchor. Walks in one building share one.
    """

    def __init__(
        self, anchors: int, sigma: ArrayLike, correlation_m: float = CORRELATION_M, seed: int = 0
    ) -> None:
        self.sigma = per_channel(sigma, anchors, "The shadowing")
        if (self.sigma < 0).any() or not 0 < correlation_m < np.inf:
            raise InputError("Shadowing is 0 or more, and its correlation distance is above 0.")
        self.noise_gain = np.ones(anchors)
        """What is left of each anchor's own noise: all of it, unless the shadowing is a part of it."""
        self.mean = np.zeros(anchors)
        """What that gain takes from the mean of a lopsided noise."""
        rng = np.random.default_rng([seed, anchors])
        # The spectrum of that correlation is a two-dimensional Cauchy law.
        scales = correlation_m * np.abs(rng.standard_normal((anchors, 1, SHADOW_WAVES)))
        self._waves = rng.standard_normal((anchors, 2, SHADOW_WAVES)) / scales
        self._phases = rng.uniform(0, 2 * np.pi, (anchors, SHADOW_WAVES))

    @classmethod
    def of_site(cls, site: Site, seed: int = 0) -> "Shadowing":
        """The share of each anchor's variance that its `persistent_share` says belongs to the place."""
        shares = [anchor.persistent_share or 0.0 for anchor in site.anchors] or [0.0] * site.model.size
        reaches_m = [anchor.correlation_m for anchor in site.anchors if anchor.correlation_m] or [
            CORRELATION_M
        ]
        # sigma is the scale of the noise's law, and is its standard deviation only if that is Gaussian.
        laws = [moments(anchor.noise) for anchor in site.anchors] or [(0.0, 1.0)]
        mean, deviation = site.model.sigma * np.transpose(laws)
        shadowing = cls(len(shares), deviation * np.sqrt(shares), float(np.median(reaches_m)), seed)
        shadowing.noise_gain = np.sqrt(1 - np.array(shares))
        is_difference = [anchor.kind == "tdoa" for anchor in site.anchors] or False
        shadowing.mean = np.where(is_difference, 0.0, mean * (1 - shadowing.noise_gain))
        return shadowing

    def at(self, xy_m: np.ndarray, channel: int) -> np.ndarray:
        """One anchor's error (...) at positions (..., 2)."""
        return self.mean[channel] + self.sigma[channel] * self.unit(xy_m, channel)

    def unit(self, xy_m: np.ndarray, channel: int) -> np.ndarray:
        """The same, with a variance of 1."""
        waves = np.cos(xy_m @ self._waves[channel] + self._phases[channel])
        return np.sqrt(2 / SHADOW_WAVES) * waves.sum(axis=-1)


def simulate_readings(
    site: Site,
    walks: Mapping[str, Walk],
    rate_hz: float = 5.0,
    *,
    in_step: bool = False,
    loss: float = 0.0,
    outages_s: Sequence[tuple[float, float]] = (),
    shadowing: Shadowing | None = None,
    seed: int | np.random.Generator = 0,
) -> Readings:
    """Each anchor reads each tag `rate_hz` times a second, with the site's noise.

    `in_step`: all at the same instants, as in the paper. `loss`: the share of readings that go missing.
    `outages_s`: spans, from and until, in which nothing is heard.
    `shadowing`: on top of that noise; by default, only what the site itself describes.
    An anchor with a `window_s` gives running means. Among walls and storeys, readings are weaker or
    noisier, and missing where the anchor is blocked or out of range.
    """
    model, rng = site.model, np.random.default_rng(seed)
    _check(model.size, walks, rate_hz, loss)
    shadowing, columns = shadowing or Shadowing.of_site(site), []
    receivers = Receivers(site)
    for code, walk in enumerate(walks.values()):
        start_s, end_s = walk.span_s
        for phase, channels in [(0.0, np.arange(model.size))] if in_step else _clocks(site, rng):
            times = start_s + np.arange(phase, (end_s - start_s) * rate_hz + 1e-9) / rate_hz
            for from_s, until_s in outages_s:
                times = times[(times < from_s) | (times >= until_s)]
            if receivers.are_obstructed:
                xy_m = _places_m(site, walk, times)
                noise, gains, heard = _among_obstacles(site, receivers, shadowing, xy_m, channels, rng)
            else:
                noise = shadowing.noise_gain * model.errors(rng, times.shape)
                gains, heard = np.ones(model.size), np.ones(noise.shape, bool)
            values = np.empty_like(noise)
            for window_s in np.unique(site.windows_s[channels]):
                alike = channels[site.windows_s[channels] == window_s]
                path_m = _places_m(site, walk, path_times_s(times, np.clip(times - start_s, 0, window_s)))
                errors = _running_means(noise, times, window_s) if window_s else noise
                if window_s:  # a mean is of readings that all came
                    heard[:, alike] = _running_means(1.0 * ~heard[:, alike], times, window_s) == 0
                for channel in alike[shadowing.sigma[alike] > 0]:
                    errors[:, channel] += gains[..., channel] * np.mean(
                        [shadowing.at(xy, channel) for xy in path_m.swapaxes(0, 1)], 0
                    )
                # The sum, wrapped if an angle.
                values[:, alike] = model.residual(mean_along(model, path_m), -errors)[:, alike]
            row, column = np.nonzero((rng.random((len(times), len(channels))) >= loss) & heard[:, channels])
            columns.append(
                (times[row], np.full(len(row), code), channels[column], values[row, channels[column]])
            )
    time_s, tag, anchor, value = map(np.concatenate, zip(*columns, strict=True))
    # Rounded down to the precision of a file, so that a frame's readings are never stamped after it.
    time_s = np.floor(time_s * 1e4 + 1e-6) / 1e4
    readings = Readings(tuple(walks), time_s, tag.astype(np.int32), anchor.astype(np.int32), value)
    return readings[np.argsort(time_s, kind="stable")]


def _places_m(site: Site, walk: Walk, times_s: np.ndarray) -> np.ndarray:
    """On the sheet."""
    xy_m = walk.at(times_s.clip(*walk.span_s))
    return site.sheet.place(xy_m, walk.storey_at(times_s, site.sheet)) if len(site.floors) > 1 else xy_m


def _among_obstacles(
    site: Site,
    receivers: Receivers,
    shadowing: Shadowing,
    xy_m: np.ndarray,
    channels: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each place and anchor: the error, by how much the losses multiply it, and whether it is heard."""
    heard, factor, doubt_db2 = receivers.at(xy_m)
    gains, doubt_db = np.sqrt(factor), np.sqrt(doubt_db2)
    noise = gains * shadowing.noise_gain * site.model.sigma * site.model.noise.sample(rng, heard.shape)
    for channel in channels:
        noise[:, channel] += doubt_db[:, channel] * shadowing.unit(xy_m + ELSEWHERE_M, channel)
    if timed := [anchor for anchor in site.anchors if anchor.kind == "tdoa"]:
        # A difference holds the reference's noise, and needs it to hear.
        reference = site.channels[next((one.reference for one in timed if one.reference), timed[0].id)]
        differences = [site.channels[anchor.id] for anchor in timed]
        noise[:, differences] -= noise[:, [reference]]
        heard[:, differences] &= heard[:, [reference]]
    return noise, gains, heard


def _running_means(rows: np.ndarray, times_s: np.ndarray, window_s: float) -> np.ndarray:
    first = np.minimum(times_s.searchsorted(times_s - window_s, side="right"), np.arange(len(rows)))
    sums = rows.cumsum(axis=0)
    return (sums - sums[first] + rows[first]) / (np.arange(len(rows)) + 1 - first)[:, None]


def _clocks(site: Site, rng: np.random.Generator) -> list[tuple[float, np.ndarray]]:
    """Phases from 0 to 1, each with its channels. Range differences come from one blink, so share one."""
    clock = rng.permutation(site.model.size) % MAX_PHASES
    clock[[channel for channel, anchor in enumerate(site.anchors) if anchor.kind == "tdoa"]] = MAX_PHASES
    return [(rng.random(), np.flatnonzero(clock == number)) for number in np.unique(clock)]


def _check(anchors: int, walks: Mapping[str, Walk], rate_hz: float, loss: float) -> None:
    if not walks:
        raise InputError("There is no walk to simulate.")
    if not 0 < rate_hz <= 1000:
        raise InputError(f"The rate is above 0 and at most 1000 Hz, not {rate_hz:g}.")
    if not 0 <= loss < 1:
        raise InputError(f"The loss is a share from 0 to below 1, such as 0.2, not {loss:g}.")
    count = anchors * rate_hz * sum(np.ptp(walk.span_s) for walk in walks.values())
    if count > MAX_READINGS:
        raise InputError(
            f"That makes {count:,.0f} readings, and the limit is {MAX_READINGS:,}. "
            "Lower the rate, or shorten the walk."
        )
