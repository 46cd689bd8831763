"""The built-in measurement models: signal strength, range, range difference and bearing."""

import math

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.geometry.obstacles import Obstacles
from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.formulas import (
    bearing_deg,
    bearing_gain,
    level_dbm,
    level_gain,
    range_gain,
    range_m,
    wrapped,
)
from crbtrack.radio.models import MeasurementModel, per_channel
from crbtrack.radio.noise import GAUSSIAN, Noise

NEAREST_M = 0.01  # an antenna is not a point; this also keeps a tag on top of an anchor finite
MOST_LOSS_DB = 60.0  # nothing is heard through more


class AnchorModel(MeasurementModel):
    """Anchors at (N, 3), or at (N, 2) if level with the tag. The tag's height is known, and not estimated."""

    sheet: Sheet | None = None
    """In a building, places are on this, and the tag's height is above its own floor."""
    obstacles: Obstacles | None = None

    def __init__(self, anchors_m: ArrayLike, sigma: ArrayLike, tag_height_m: float, noise: Noise) -> None:
        anchors = np.asarray(anchors_m, float)
        if (
            anchors.ndim != 2
            or anchors.shape[1] not in (2, 3)
            or not anchors.size
            or not np.isfinite(anchors).all()
        ):
            raise InputError("Anchors are rows of finite x, y and z.")
        super().__init__(len(anchors), sigma, noise)
        self.x_m, self.y_m = anchors[:, 0].copy(), anchors[:, 1].copy()
        self.z_m = anchors[:, 2].copy() if anchors.shape[1] == 3 else None
        self.tag_height_m = tag_height_m

    def among(self, channels: np.ndarray) -> tuple[MeasurementModel, np.ndarray]:
        if type(self) not in BUILT_IN:  # a user's subclass may tie its channels together
            return super().among(channels)
        fewer = object.__new__(type(self))
        # Every array of a built-in model has an entry for each channel.
        fewer.__dict__ = {
            name: value[channels] if type(value) is np.ndarray else value
            for name, value in vars(self).items()
        }
        fewer.size = len(channels)
        return fewer, channels

    def _offsets(self, xy_m: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """From each anchor to the tag, (2, ..., N), and the squared distance, height included."""
        xy = np.asarray(xy_m, float)
        z_m: np.ndarray | float = self.tag_height_m
        if self.sheet:
            xy, z_m = np.split(self.sheet.world(xy, self.tag_height_m), [2], axis=-1)
        offsets = np.empty((2, *xy.shape[:-1], self.size))
        np.subtract(xy[..., :1], self.x_m, out=offsets[0])
        np.subtract(xy[..., 1:], self.y_m, out=offsets[1])
        squared = np.einsum("i...,i...->...", offsets, offsets)
        if self.z_m is not None:
            squared += (self.z_m - z_m) ** 2
        return offsets, np.maximum(squared, NEAREST_M**2, out=squared)


class Rss(AnchorModel):
    """Log-distance path loss in dBm (Eq. 7 and 8): h = A - 10 n log10 d, less the walls' and slabs' loss.

    The paper's B is -n.
    """

    def __init__(
        self,
        anchors_m: ArrayLike,
        sigma: ArrayLike,
        rss_at_1m_dbm: ArrayLike = -50.0,
        path_loss_exponent: ArrayLike = 3.0,
        tag_height_m: float = 1.0,
        noise: Noise = GAUSSIAN,
    ) -> None:
        super().__init__(anchors_m, sigma, tag_height_m, noise)
        self.at_1m_dbm = per_channel(rss_at_1m_dbm, self.size, "rss_at_1m_dbm")
        self.slope_db = -10 / math.log(10) * per_channel(path_loss_exponent, self.size, "path_loss_exponent")

    def predict(self, xy_m: ArrayLike) -> np.ndarray:
        return self._less_losses(xy_m, level_dbm(self._offsets(xy_m)[1], self.at_1m_dbm, self.slope_db))

    def linearise(self, xy_m: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        offsets, squared = self._offsets(xy_m)
        offsets *= level_gain(squared, self.slope_db)
        return self._less_losses(xy_m, level_dbm(squared, self.at_1m_dbm, self.slope_db)), offsets

    def _less_losses(self, xy_m: ArrayLike, level: np.ndarray) -> np.ndarray:
        if self.sheet and self.obstacles and self.z_m is not None:
            points = self.sheet.world(np.reshape(xy_m, (-1, 2)), self.tag_height_m)
            loss_db = self.obstacles.loss_db(points, np.column_stack([self.x_m, self.y_m, self.z_m]))
            level -= np.minimum(loss_db, MOST_LOSS_DB).reshape(level.shape)
        return level


class Range(AnchorModel):
    """Distance in metres, from time of arrival, UWB or WiFi FTM: h = d + bias."""

    def __init__(
        self,
        anchors_m: ArrayLike,
        sigma: ArrayLike,
        bias: ArrayLike = 0.0,
        tag_height_m: float = 1.0,
        noise: Noise = GAUSSIAN,
    ) -> None:
        super().__init__(anchors_m, sigma, tag_height_m, noise)
        self.bias_m = per_channel(bias, self.size, "bias")

    def predict(self, xy_m: ArrayLike) -> np.ndarray:
        return range_m(self._offsets(xy_m)[1], self.bias_m)

    def linearise(self, xy_m: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        offsets, squared = self._offsets(xy_m)
        offsets *= range_gain(squared)
        return range_m(squared, self.bias_m), offsets


class Tdoa(Range):
    """Range less the reference anchor's range, in metres. The reference's own channel is always 0.

    sigma is each anchor's arrival noise. Every reading holds the reference's too, which correlates them.
    """

    def __init__(
        self,
        anchors_m: ArrayLike,
        sigma: ArrayLike,
        bias: ArrayLike = 0.0,
        tag_height_m: float = 1.0,
        noise: Noise = GAUSSIAN,
        reference: int = 0,
    ) -> None:
        super().__init__(anchors_m, sigma, bias, tag_height_m, noise)
        if not 0 <= reference < self.size:
            raise InputError(
                f"The reference is an anchor's index, from 0 to {self.size - 1}, not {reference}."
            )
        self.reference = reference

    def predict(self, xy_m: ArrayLike) -> np.ndarray:
        return self._less_reference(super().predict(xy_m))

    def linearise(self, xy_m: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        ranges, jacobian = super().linearise(xy_m)
        return self._less_reference(ranges), self._less_reference(jacobian)

    def among(self, channels: np.ndarray) -> tuple[MeasurementModel, np.ndarray]:
        if self.reference not in channels:
            channels = np.append(channels, self.reference)
        fewer, channels = super().among(channels)
        vars(fewer)["reference"] = int((channels == self.reference).argmax())
        return fewer, channels

    def errors(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self._less_reference(super().errors(rng, shape))

    def whiten(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        # Differences are ranges with one unknown offset: removing the weighted mean undoes the correlation.
        return less_weighted_mean(
            rows * (np.arange(self.size) != self.reference),
            self.arrival_weights(weights * np.ones(self.size)),
        )

    def arrival_weights(self, weights: np.ndarray) -> np.ndarray:
        """The reference has no reading of its own, but was heard as often as any other anchor."""
        weights = weights.copy()
        weights[..., self.reference] = 0
        weights[..., self.reference] = (weights * self.sigma).max(axis=-1) / self.sigma[self.reference]
        return weights

    def _less_reference(self, values: np.ndarray) -> np.ndarray:
        return values - values[..., self.reference, None]


def less_weighted_mean(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Whiten rows (..., N) that share an unknown offset."""
    precision = weights**2
    offset = np.vecdot(rows, precision) / np.maximum(precision.sum(axis=-1), 1e-300)
    return (rows - offset[..., None]) * weights


class Aoa(AnchorModel):
    """The bearing from the anchor in degrees, anticlockwise from +x, less the anchor's heading."""

    def __init__(
        self, anchors_m: ArrayLike, sigma: ArrayLike, heading_deg: ArrayLike = 0.0, noise: Noise = GAUSSIAN
    ) -> None:
        super().__init__(np.atleast_2d(anchors_m)[:, :2], sigma, 0.0, noise)
        self.heading_deg = per_channel(heading_deg, self.size, "heading_deg")

    def predict(self, xy_m: ArrayLike) -> np.ndarray:
        return self.linearise(xy_m)[0]

    def linearise(self, xy_m: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        (dx, dy), squared = self._offsets(xy_m)
        return self.residual(bearing_deg(dx, dy), self.heading_deg), np.array([-dy, dx]) * bearing_gain(
            squared
        )

    def residual(self, readings: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return wrapped(readings - predicted, 360.0)


BUILT_IN = (Rss, Range, Tdoa, Aoa)
