"""What a fixed camera sees when nobody is there, and how each new frame differs from it."""

import math

import numpy as np

from crbtrack.fusion.sight.kernel import kernel
from crbtrack.fusion.sight.light import LIGHT_TILES, fit_light
from crbtrack.opencv import cv2

LEVELS, TINTS = 10, 7  # a colour's bin is its brightness and two tints
COLOURS = LEVELS * TINTS * TINTS
TINT_STEP = 0.075  # of the brightness: narrow, as most clothes are nearly grey
DARKNESS = 40.0  # added to a brightness before dividing by it, as dark pixels' tints are noise
MID_GREY = 115.0
UNKNOWN = -1.0  # the match of a pixel whose background has never been seen

MEMORY_S = 12.0  # follows clouds and shadows
QUIET_NOISE, LOUD_NOISE = 5.0**2, 22.0**2  # the range of a pixel's variance, in grey levels
LIGHT_TOLERANCE = 0.07  # of a pixel's brightness
SHADOW_MATCH, DEEPEST_SHADOW = 0.12, 0.55  # a darker pixel of the same tint may be a shadow
SETTLE_S = (0.6, 4.0)  # a change that is nobody and stays this long is background: sooner while that is young
FROZEN_S = 1.5


class Background:
    """Kept at 1/`step` of the frame's size, in the first frame's light made neutral.

    Colours are planes (3, rows, columns) of single precision, so that the loops take eight pixels at once.
    """

    def __init__(self, image: np.ndarray, step: int) -> None:
        self.step = step
        small = self._shrink(image)
        shape = small.shape[1:]
        self._neutral = (MID_GREY / np.maximum(small.mean(axis=(1, 2)), 1)).astype(np.float32)
        self._gain = np.ones((LIGHT_TILES, LIGHT_TILES), np.float32)
        self._mean = small * self._neutral[:, None, None]
        self._frame = self._mean.copy()
        self._variance = np.full(shape, 2 * QUIET_NOISE, np.float32)
        self.age_s = np.zeros(shape, np.float32)
        """How long each pixel's background has been seen to hold."""
        self.still_s = np.full(shape, SETTLE_S[0] / 2, np.float32)
        """How long each pixel has looked as it does now."""
        self.match = np.ones(shape, np.float32)
        """From 0 to 1, how like its background each pixel is; or UNKNOWN."""
        self.screen = np.zeros(shape, np.float32)
        """Each pixel's chance of hiding a person who walks there."""
        self.colour = np.zeros(shape, np.int16)

    def compare(self, image: np.ndarray, elapsed_s: float) -> None:
        small = self._shrink(image)
        fit_light(small, self._neutral, self._mean, self.age_s, self._gain)
        gain = cv2.resize(self._gain, small.shape[:0:-1], interpolation=cv2.INTER_LINEAR).ravel()
        frame, variance = self._frame.reshape(3, -1), self._variance.ravel()
        _relight(small.reshape(3, -1), self._neutral, gain, variance, elapsed_s, frame, self.still_s.ravel())
        _compare(
            frame,
            self._mean.reshape(3, -1),
            variance,
            self.age_s.ravel(),
            self.match.ravel(),
            self.colour.ravel(),
        )

    def learn(self, people: np.ndarray, elapsed_s: float) -> None:
        """Take in the last frame, except in these boxes (n, 4)."""
        free_s = np.full(self.match.shape, elapsed_s, np.float32)
        for box in people:
            free_s[self.cells(box)] = 0
        planes = (plane.ravel() for plane in (free_s, self.match, self.still_s, self._variance, self.age_s))
        _learn(self._frame.reshape(3, -1), self._mean.reshape(3, -1), *planes)

    def forget(self, where: tuple[slice, slice]) -> None:
        """What was taken for background here is not."""
        self.age_s[where] = self.match[where] = UNKNOWN

    def is_scenery(self, box: np.ndarray) -> bool:
        """Whether nothing in the box has stirred, and its background was never seen for long. People sway."""
        where = self.cells(box)
        still_s, age_s = self.still_s[where], self.age_s[where]
        return bool(age_s.size and (age_s < FROZEN_S).mean() > 0.5 and (still_s < FROZEN_S).mean() < 0.03)

    def is_ghost(self, box: np.ndarray) -> bool:
        """Whether the outline of what differs here is drawn in the background: its owner has walked away."""
        rows, columns = self.cells(box)
        match = self.match[rows, columns]
        differs, agrees = (match >= 0) & (match < 0.03), match > 0.15
        outline = (differs[:, 2:] & agrees[:, :-2]) | (agrees[:, 2:] & differs[:, :-2])
        now, was = (
            np.abs(planes[:, :, 2:] - planes[:, :, :-2])[:, outline].sum()
            for planes in (self._frame[:, rows, columns], self._mean[:, rows, columns])
        )
        return bool(outline.sum() > len(match) / 2 and was > 2 * now)

    def cells(self, box: np.ndarray) -> tuple[slice, slice]:
        x, y, w, h = (value / self.step for value in box.tolist())
        return slice(max(int(y), 0), max(math.ceil(y + h), 0)), slice(
            max(int(x), 0), max(math.ceil(x + w), 0)
        )

    def _shrink(self, image: np.ndarray) -> np.ndarray:
        rows, columns = (side // self.step for side in image.shape[:2])
        whole = image[: rows * self.step, : columns * self.step]
        if self.step > 2:  # averaging every pixel of a large frame costs more than all the rest
            whole = cv2.resize(whole, (2 * columns, 2 * rows), interpolation=cv2.INTER_LINEAR)
        planes = np.empty((3, rows, columns), np.uint8)
        cv2.split(cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA), list(planes))
        return planes


f = np.float32


@kernel
def _relight(
    small: np.ndarray,
    neutral: np.ndarray,
    gain: np.ndarray,
    variance: np.ndarray,
    elapsed_s: float,
    frame: np.ndarray,
    still_s: np.ndarray,
) -> None:
    moved = np.zeros(len(gain), f)
    for channel in range(3):
        raw, lit, tint = small[channel], frame[channel], neutral[channel]
        for i in range(len(gain)):
            value = f(raw[i]) * tint * gain[i]
            moved[i] += (value - lit[i]) * (value - lit[i])
            lit[i] = value
    for i in range(len(gain)):
        still_s[i] = (still_s[i] + f(elapsed_s)) * f(moved[i] < f(18) * variance[i])


@kernel
def _compare(
    frame: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    age_s: np.ndarray,
    match: np.ndarray,
    colour: np.ndarray,
) -> None:
    blues, greens, reds, mean_blues, mean_greens, mean_reds = (
        frame[0],
        frame[1],
        frame[2],
        mean[0],
        mean[1],
        mean[2],
    )
    for i in range(len(match)):
        b, g, r = blues[i], greens[i], reds[i]
        level = (b + g + r) * f(1 / 3)
        scale = f(1 / TINT_STEP) / (level + f(DARKNESS))
        red = min(max((r - g) * scale + f(TINTS / 2), f(0)), f(TINTS - 1))
        blue = min(max((b - (r + g) * f(0.5)) * scale + f(TINTS / 2), f(0)), f(TINTS - 1))
        shade = min(np.sqrt(level * f(LEVELS**2 / 255)), f(LEVELS - 1))
        colour[i] = np.int32((np.floor(shade) * f(TINTS) + np.floor(red)) * f(TINTS) + blue)
    for i in range(len(match)):
        b, g, r, mean_b, mean_g, mean_r = (
            blues[i],
            greens[i],
            reds[i],
            mean_blues[i],
            mean_greens[i],
            mean_reds[i],
        )
        level, usual = (b + g + r) * f(1 / 3), (mean_b + mean_g + mean_r) * f(1 / 3)
        dimming, slack = (level + f(8)) / (usual + f(8)), f(LIGHT_TOLERANCE) * usual
        red, blue = r - g - (mean_r - mean_g) * dimming, b - g - (mean_b - mean_g) * dimming
        tint = (red * red + blue * blue) / (f(2) * variance[i])
        change = (level - usual) * (level - usual) / (variance[i] + slack * slack)
        shadow = f(SHADOW_MATCH) * _bell(tint) * f((dimming > f(DEEPEST_SHADOW)) & (dimming < f(1)))
        alike = max(_bell(change + tint), shadow)
        match[i] = alike if age_s[i] >= 0 else f(UNKNOWN)


@kernel
def _bell(squared: np.float32) -> np.float32:
    """About exp(-squared / 2), without the exponential that would stop the loop being vectorised."""
    value = f(1) / (f(1) + min(squared, f(200)) * f(1 / 16))
    value *= value
    value *= value
    return value * value


@kernel
def _learn(
    frame: np.ndarray,
    mean: np.ndarray,
    free_s: np.ndarray,
    match: np.ndarray,
    still_s: np.ndarray,
    variance: np.ndarray,
    age_s: np.ndarray,
) -> None:
    rate, squared = np.empty(len(match), f), np.zeros(len(match), f)
    for i in range(len(match)):
        age, elapsed, still, matches = age_s[i], free_s[i], still_s[i], match[i] > f(0.02)
        settled = (age < 0) | (still > min(max(age, f(SETTLE_S[0])), f(SETTLE_S[1])))
        replaced = settled & (elapsed > 0) & (not matches)
        rate[i] = f(1) if replaced else f(matches) * elapsed / (abs(age) + f(2) * elapsed + f(1e-6))
        age_s[i] = f(SETTLE_S[0]) * f(age >= 0) if replaced else min(age + f(matches) * elapsed, f(MEMORY_S))
    for channel in range(3):
        lit, usual = frame[channel], mean[channel]
        for i in range(len(match)):
            difference = lit[i] - usual[i]
            usual[i] += rate[i] * difference
            squared[i] += difference * difference * f(1 / 3)
    for i in range(len(match)):
        change = f(0.5) * rate[i] * f(rate[i] < 1) * (min(squared[i], f(9) * variance[i]) - variance[i])
        variance[i] = min(max(variance[i] + change, f(QUIET_NOISE)), f(LOUD_NOISE))
