"""A site's anchors, and the measurement model that they make together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.kinds import AnchorModel, Aoa, Range, Rss, Tdoa
from crbtrack.radio.mixed import Mixed
from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.noise import GAUSSIAN, Noise

Kind = Literal["rss", "range", "tdoa", "aoa"]
MAX_WINDOW_S = 120.0  # a longer mean says little of where anyone is now
FARTHEST_SIGMAS = 100.0  # the heaviest tails have no variance unless they end somewhere


@dataclass(frozen=True)
class Anchor:
    """The site file's keys. A value that is None has yet to be measured."""

    id: str
    position_m: tuple[float, float, float]
    kind: Kind | None = None
    sigma: float | None = None
    rss_at_1m_dbm: float | None = None
    path_loss_exponent: float | None = None
    bias_m: float = 0.0
    heading_deg: float = 0.0
    reference: str | None = None
    """For `tdoa`: the anchor whose range is subtracted. The first `tdoa` anchor, unless given."""
    noise: Noise = GAUSSIAN
    persistent_share: float | None = None
    """The share of the noise's variance that belongs to the place, so that averaging leaves it."""
    correlation_m: float | None = None
    """The distance over which that share's correlation falls to 1 / e."""
    window_s: float = 0.0
    """Each reading is the receiver's mean over this long before it."""
    rate_hz: float | None = None
    """Readings a second from one tag that is in range, for planning."""
    range_m: float | None = None
    """How far it hears, for planning. None: everywhere."""
    planning_scale: float = 1.0
    """Multiplies sigma in plans only, so that they match the calibration walks."""

    def as_gaussian(self) -> "Anchor":
        """With Gaussian noise of the same mean and variance, which is all that least squares knows of."""
        if self.noise == GAUSSIAN or self.sigma is None:
            return self
        mean, deviation = (self.sigma * moment for moment in moments(self.noise))
        return replace(self.shifted(0.0 if self.kind == "tdoa" else mean), sigma=deviation, noise=GAUSSIAN)

    def shifted(self, amount: float) -> "Anchor":
        """Predicting readings that are higher by this much."""
        if self.kind == "aoa":
            return replace(self, heading_deg=(self.heading_deg - amount + 180) % 360 - 180)
        if self.kind == "rss" and self.rss_at_1m_dbm is not None:
            return replace(self, rss_at_1m_dbm=self.rss_at_1m_dbm + amount)
        return replace(self, bias_m=self.bias_m + amount)


@cache
def moments(noise: Noise) -> tuple[float, float]:
    """A law's mean and standard deviation at sigma = 1."""
    z = np.linspace(-FARTHEST_SIGMAS, FARTHEST_SIGMAS, 4001)
    density = np.exp(noise.log_density(z))
    mean = np.average(z, weights=density)
    return float(mean), float(np.sqrt(np.average((z - mean) ** 2, weights=density)))


def model_of(
    anchors: Sequence[Anchor], tag_height_m: float, sheet: Sheet | None = None, is_open: bool = False
) -> MeasurementModel:
    """One channel for each anchor, in their order. With a `sheet`, it takes places on that.

    `is_open` leaves out the loss in walls and slabs.
    """
    groups: dict[tuple[Kind | None, Noise | None], list[int]] = defaultdict(list)
    for channel, anchor in enumerate(anchors):
        # Differences share their reference's noise, so they cannot be split by law.
        groups[anchor.kind, None if anchor.kind == "tdoa" else anchor.noise].append(channel)
    parts = [
        _model_of_alike([anchors[channel] for channel in group], tag_height_m) for group in groups.values()
    ]
    if sheet and not sheet.is_plain:
        for part in parts:
            part.sheet, part.obstacles = sheet, None if is_open else sheet.obstacles
    return parts[0] if len(parts) == 1 else Mixed(parts, list(groups.values()))


def _model_of_alike(anchors: list[Anchor], tag_height_m: float) -> AnchorModel:
    def each(key: str) -> np.ndarray:
        for anchor in anchors:
            if getattr(anchor, key) is None:
                how = "" if key == "kind" else ", or measure it with `crbtrack calibrate radio`"
                raise InputError(f"anchor {anchor.id!r} has no {key}. Give it there or under [radio]{how}.")
        return np.array([getattr(anchor, key) for anchor in anchors])

    kind, places, sigma, noise = each("kind")[0], each("position_m"), each("sigma"), anchors[0].noise
    if kind == "rss":
        return Rss(places, sigma, each("rss_at_1m_dbm"), each("path_loss_exponent"), tag_height_m, noise)
    if kind == "range":
        return Range(places, sigma, each("bias_m"), tag_height_m, noise)
    if kind == "aoa":
        return Aoa(places, sigma, each("heading_deg"), noise)
    return Tdoa(places, sigma, each("bias_m"), tag_height_m, noise, _reference(anchors))


def _reference(anchors: list[Anchor]) -> int:
    ids = [anchor.id for anchor in anchors]
    named = {anchor.reference for anchor in anchors if anchor.reference is not None} or {ids[0]}
    if len(named) > 1:
        raise InputError(f"the tdoa anchors must share one reference, not {', '.join(sorted(named))}.")
    if (reference := named.pop()) not in ids:
        raise InputError(f"the reference {reference!r} is not a tdoa anchor. {suggest(reference, ids)}")
    return ids.index(reference)
