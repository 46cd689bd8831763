"""The plain model's values for each anchor: path loss, bias or heading.

Every kind is `value = level + gain * basis`, where the basis is its prediction from geometry alone.
Walls and slabs take their loss from a signal strength, lengthen a range, and make all but a signal
strength noisier.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crbtrack.radio.anchors import Anchor, model_of
from crbtrack.radio.averaging import mean_along
from crbtrack.radio.kinds import MOST_LOSS_DB
from crbtrack.radio.losses import noise_factor
from crbtrack.site import Site
from crbtrack_calibration.radio.partitions import loss_along
from crbtrack_calibration.radio.samples import Samples, groups

USUAL_EXPONENT, EXPONENT_SPREAD = 2.2, 1.0  # from building to building
OWN_EXPONENT_SPREAD, OWN_LEVEL_SPREAD_DB = 0.5, 5.0  # from anchor to anchor in one building
ALIKE = (1.0, 4.0, 16.0)  # tried: anchors may differ this many times less than that
EXPONENTS = (0.3, 8.0)
PATCH_M = 1.5  # readings within a patch share their shadowing, so count as about one
HUBER_SIGMAS, ROUNDS = 2.0, 5
SIGMA_PER_ABSOLUTE = 1.2533  # a Gaussian's sigma over its mean absolute value
PRIOR_WEIGHT = 10.0  # an anchor's sigma leans on its kind's as if on this many readings
DELAY_SPREAD_M_PER_DB, LEAST_DELAY_M_PER_DB = 0.1, 0.003  # a brick wall adds decimetres to a range
LEAST_SIGMA = 1e-3  # readings with no noise at all must still give a model


class Lines(NamedTuple):
    """For each anchor."""

    level: np.ndarray
    gain: np.ndarray
    loss_db: np.ndarray
    """For each sample: what walls and slabs take from its signal strength."""
    delay_m_per_db: float = 0.0
    """What they add to a range, for each dB of their loss."""


def bare(anchor: Anchor) -> Anchor:
    """The anchor whose prediction is the basis."""
    values = {"sigma": 1.0, "rss_at_1m_dbm": 0.0, "path_loss_exponent": 1.0}
    return Anchor(anchor.id, anchor.position_m, anchor.kind, reference=anchor.reference, **values)  # type: ignore[arg-type]


def reference_of(site: Site) -> Anchor | None:
    differences = [anchor for anchor in site.anchors if anchor.kind == "tdoa"]
    named = next((anchor.reference for anchor in differences if anchor.reference), None)
    return next((anchor for anchor in differences if named in (None, anchor.id)), None)


def wrapped(degrees: np.ndarray) -> np.ndarray:
    return (degrees + 180) % 360 - 180


class PlainFit:
    def __init__(self, site: Site, samples: Samples, by_patch: bool = True) -> None:
        self.site, self.samples, self.size = site, samples, len(site.anchors)
        self.kinds = np.array([anchor.kind for anchor in site.anchors])
        self._angles = (self.kinds == "aoa")[samples.anchor]
        (self.basis, loss_db, self._delaying_db), reference = np.zeros((3, len(samples))), reference_of(site)
        is_level = (self.kinds == "rss")[samples.anchor]
        for channel, anchor in enumerate(site.anchors):
            if (rows := samples.anchor == channel).any():
                pair = [reference, anchor] if reference and anchor.kind == "tdoa" else [anchor]
                model = model_of([bare(one) for one in pair], site.tag_height_m, site.sheet, is_open=True)
                self.basis[rows] = mean_along(model, samples.path_m[rows])[:, -1]
                losses_db = np.minimum(loss_along(site, samples.path_m[rows], pair), MOST_LOSS_DB)
                loss_db[rows] = losses_db.max(axis=1)
                if anchor.kind in ("range", "tdoa"):
                    self._delaying_db[rows] = losses_db[:, -1] - losses_db[:, :-1].sum(axis=1)
        self._stated_db = loss_db * is_level
        self.noisier = np.sqrt(noise_factor(loss_db, is_level))
        """Each sample's sigma over that of a clear path."""
        self._weight = samples.weight
        if by_patch:
            patch = groups(samples.anchor, *(samples.xy_m // PATCH_M).T)
            self._weight = samples.weight / np.maximum(np.bincount(patch, samples.weight), 1)[patch]
        self._weight = self._weight / self.noisier**2

    def quick_fit(self) -> tuple[Lines, np.ndarray]:
        """From every sample, with its sigmas."""
        lines = self.fit(np.ones(len(self.samples), bool), np.ones(self.size, bool), ALIKE[1])
        return lines, self.sigmas(self.residuals(lines))

    def fit_layers(self, trusted: np.ndarray, loss_db: np.ndarray | None = None) -> list[Lines]:
        """A fit for each layer, with the anchors as alike as the held-out samples show them to be."""
        samples, best, least = self.samples, [], np.inf
        layers = [None] * samples.layers if loss_db is None else loss_db
        for alike in ALIKE if "rss" in self.kinds else ALIKE[:1]:
            fits = [self.fit(samples.fold != fold, trusted, alike, own) for fold, own in enumerate(layers)]
            errors = samples.held_out(np.array([self.residuals(lines) for lines in fits]))
            rows = (samples.fold >= 0) & (self.kinds == "rss")[samples.anchor]
            if (error := np.abs(errors[rows]) @ samples.weight[rows]) < least:
                best, least = fits, error
        return best

    def fit(
        self, used: np.ndarray, trusted: np.ndarray, alike: float = 1.0, loss_db: np.ndarray | None = None
    ) -> Lines:
        """From the used samples, robustly. Path loss leans on the trusted anchors', more if `alike`."""
        anchor, value, basis = self.samples.anchor, self.samples.value, self.basis
        weight, rss = self._weight * used, self.kinds == "rss"
        loss_db = self._stated_db if loss_db is None else loss_db
        lines = Lines(np.zeros(self.size), np.where(rss, USUAL_EXPONENT, 1.0), loss_db)
        turns = np.radians(value - basis)
        heading = np.arctan2(self._sums(weight * np.sin(turns)), self._sums(weight * np.cos(turns)))
        lines.level[:] = np.where(self.kinds == "aoa", np.degrees(heading), 0)
        robust = weight
        for _ in range(ROUNDS):
            lines.level[:] += self._sums(robust * self.residuals(lines)) / (self._sums(robust) + 1e-12)
            sigma = self.sigmas(self.residuals(lines), used)
            if rss.any():
                self._fit_path_loss(lines, robust / sigma[anchor] ** 2, rss, trusted, alike)
            if self._delaying_db.any():
                lines = self._with_delay(lines, robust * trusted[anchor] / sigma[anchor] ** 2)
            z = np.abs(self.residuals(lines)) / sigma[anchor] / self.noisier
            robust = weight * HUBER_SIGMAS / np.maximum(z, HUBER_SIGMAS)
        return lines

    def residuals(self, lines: Lines) -> np.ndarray:
        anchor = self.samples.anchor
        plain = self.samples.value + lines.loss_db - lines.level[anchor] - lines.gain[anchor] * self.basis
        plain -= lines.delay_m_per_db * self._delaying_db
        return np.where(self._angles, wrapped(plain), plain) if self._angles.any() else plain

    def sigmas(self, residuals: np.ndarray, used: np.ndarray | bool = True) -> np.ndarray:
        """Each anchor's on a clear path, from mean absolute errors, which wild readings hardly move."""
        weight = self.samples.weight * used / self.noisier**2
        errors, weights = self._sums(weight * np.abs(residuals) / self.noisier), self._sums(weight)
        usual = np.ones(self.size)
        for kind in set(self.kinds[weights > 0]):
            heard = (self.kinds == kind) & (weights > 0)
            usual[self.kinds == kind] = np.median(errors[heard] / weights[heard])
        mean = (errors + PRIOR_WEIGHT * usual) / (weights + PRIOR_WEIGHT)
        return np.maximum(SIGMA_PER_ABSOLUTE * mean, LEAST_SIGMA)

    def anchors(self, lines: Lines) -> list[Anchor]:
        """The site's anchors with these values, and their noise as it was."""
        fitted = []
        for anchor, level, gain in zip(
            self.site.anchors, lines.level.tolist(), lines.gain.tolist(), strict=True
        ):
            if anchor.kind == "rss":
                fitted.append(replace(anchor, rss_at_1m_dbm=level, path_loss_exponent=gain))
            else:
                fitted.append(replace(anchor, bias_m=0.0, heading_deg=0.0).shifted(level))
        return fitted

    def _fit_path_loss(
        self, lines: Lines, precision: np.ndarray, rss: np.ndarray, trusted: np.ndarray, alike: float
    ) -> None:
        x, y = self.basis, self.samples.value + lines.loss_db
        total = self._sums(precision) + 1e-12
        mean_x, mean_y = self._sums(precision * x) / total, self._sums(precision * y) / total
        xx = self._sums(precision * x * x) - total * mean_x**2
        xy = self._sums(precision * x * y) - total * mean_x * mean_y
        pool = rss & trusted & (total > 1e-9)
        leaning = np.where(trusted, alike, 1.0) ** 2
        on_level, on_gain = leaning / OWN_LEVEL_SPREAD_DB**2, leaning / OWN_EXPONENT_SPREAD**2
        # The anchors' different distances show the exponent too, as far as their levels are alike.
        between = pool * (total * on_level / (total + on_level))
        centre_x, centre_y = (between @ mean / (between.sum() + 1e-12) for mean in (mean_x, mean_y))
        apart = mean_x - centre_x
        usual = (xy[pool].sum() + between @ (apart * mean_y) + USUAL_EXPONENT / EXPONENT_SPREAD**2) / (
            xx[pool].sum() + between @ apart**2 + EXPONENT_SPREAD**-2
        )
        gain = np.clip((xy + usual * on_gain) / (xx + on_gain), *EXPONENTS)
        like_the_rest = centre_y + usual * apart
        level = (total * mean_y + on_level * like_the_rest) / (total + on_level) - gain * mean_x
        lines.level[rss], lines.gain[rss] = level[rss], gain[rss]

    def _with_delay(self, lines: Lines, precision: np.ndarray) -> Lines:
        """One slope for all anchors, each about its own level."""
        x, before = self._delaying_db, lines.delay_m_per_db
        mean_x = self._sums(precision * x) / (self._sums(precision) + 1e-12)
        apart, y = x - mean_x[self.samples.anchor], self.residuals(lines) + before * x
        delay = float((precision * apart) @ y / (precision @ apart**2 + DELAY_SPREAD_M_PER_DB**-2))
        delay *= delay > LEAST_DELAY_M_PER_DB
        return lines._replace(level=lines.level - (delay - before) * mean_x, delay_m_per_db=delay)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.samples.anchor, values, self.size)
