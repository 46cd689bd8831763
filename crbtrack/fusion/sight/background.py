"""What a fixed camera sees when nobody is there, and how each new frame differs from it."""

import math

import numba
import numpy as np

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
LIGHT_TILES = 6  # along each side: lamps light a part of the view


class Background:
    """Kept at 1/`step` of the frame's size, with the light of the first frame, made neutral."""

    def __init__(self, image: np.ndarray, step: int) -> None:
        self.step = step
        small = self._shrink(image)
        shape = small.shape[:2]
        self._neutral = (MID_GREY / np.maximum(small.mean(axis=(0, 1)), 1)).astype(np.float32)
        self._gain = np.ones((LIGHT_TILES, LIGHT_TILES), np.float32)
        self.mean = small * self._neutral
        self.frame = self.mean.copy()
        self._variance = np.full(shape, 2 * QUIET_NOISE, np.float32)
        self._age_s = np.zeros(shape, np.float32)
        self.still_s = np.full(shape, SETTLE_S[0] / 2, np.float32)
        """How long each pixel has looked as it does now."""
        self.match = np.ones(shape, np.float32)
        """From 0 to 1, how like its background each pixel is; or UNKNOWN."""
        self.colour = np.zeros(shape, np.int16)

    def compare(self, image: np.ndarray, elapsed_s: float) -> None:
        small = self._shrink(image)
        _fit_light(small, self._neutral, self.mean, self._age_s, self._gain)
        gain = cv2.resize(self._gain, small.shape[1::-1], interpolation=cv2.INTER_LINEAR)
        _compare(
            small, self._neutral, gain, self.mean, self._variance, self._age_s, np.float32(elapsed_s),
            self.frame, self.still_s, self.match, self.colour,
        )  # fmt: skip

    def learn(self, people: np.ndarray, elapsed_s: float) -> None:
        """Take in the last frame, except in these boxes (n, 4)."""
        covered = np.zeros(self.match.shape, np.bool_)
        for box in people:
            covered[self.cells(box)] = True
        _learn(
            self.frame, covered, self.match, self.still_s, np.float32(elapsed_s),
            self.mean, self._variance, self._age_s,
        )  # fmt: skip

    def forget(self, where: tuple[slice, slice] | np.ndarray) -> None:
        """What was taken for background here is not."""
        self._age_s[where] = self.match[where] = UNKNOWN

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
        return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)


@numba.njit(cache=True, nogil=True)
def _fit_light(
    small: np.ndarray, neutral: np.ndarray, mean: np.ndarray, age_s: np.ndarray, gain: np.ndarray
) -> None:
    """Each tile's gain is the commonest ratio of background to frame, if most of the tile agrees on it."""
    rows, columns = age_s.shape
    votes = np.zeros((LIGHT_TILES * LIGHT_TILES + 1, 128))  # log ratios in steps of 0.03; the last row is all
    for y in range(2, rows, 5):
        for x in range(2, columns, 5):
            was, now = 3.0, 3.0
            for channel in range(3):
                was += mean[y, x, channel]
                now += small[y, x, channel] * neutral[channel]
            if age_s[y, x] >= 0 and was > 60 and small[y, x, 1] < 250:
                place = min(max(math.log(was / now) / 0.03 + 64, 2), 124.9)
                for tile in (
                    y * LIGHT_TILES // rows * LIGHT_TILES + x * LIGHT_TILES // columns,
                    len(votes) - 1,
                ):
                    votes[tile, int(place)] += 1 - place % 1
                    votes[tile, int(place) + 1] += place % 1
    overall = 1.0
    for tile in range(len(votes) - 1, -1, -1):
        best, most, total = 64.0, 0.0, 0.0
        for index in range(2, 126):
            total += votes[tile, index]
            near, moment = 0.0, 0.0
            for other in range(index - 2, index + 3):
                near += votes[tile, other]
                moment += votes[tile, other] * other
            if near > most:
                best, most = moment / near, near
        ratio = math.exp((best - 64) * 0.03)
        if tile == len(votes) - 1:
            overall = ratio
        else:
            gain[tile // LIGHT_TILES, tile % LIGHT_TILES] = ratio if most > 0.7 * total + 5 else overall


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compare(
    small: np.ndarray,
    neutral: np.ndarray,
    gain: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    age_s: np.ndarray,
    elapsed_s: float,
    frame: np.ndarray,
    still_s: np.ndarray,
    match: np.ndarray,
    colour: np.ndarray,
) -> None:
    f = np.float32  # single precision lets the loop take eight pixels at once
    to_b, to_g, to_r = neutral[0], neutral[1], neutral[2]
    for y in range(small.shape[0]):
        for x in range(small.shape[1]):
            light = gain[y, x]
            b, g, r = (
                small[y, x, 0] * to_b * light,
                small[y, x, 1] * to_g * light,
                small[y, x, 2] * to_r * light,
            )
            moved = (b - frame[y, x, 0]) ** 2 + (g - frame[y, x, 1]) ** 2 + (r - frame[y, x, 2]) ** 2
            still_s[y, x] = f(0) if moved > f(18) * variance[y, x] else still_s[y, x] + elapsed_s
            frame[y, x, 0], frame[y, x, 1], frame[y, x, 2] = b, g, r

            level = (b + g + r) * f(1 / 3)
            scale = f(1 / TINT_STEP) / (level + f(DARKNESS))
            red = min(max((r - g) * scale + f(TINTS / 2), f(0)), f(TINTS - 1))
            blue = min(max((b - (r + g) * f(0.5)) * scale + f(TINTS / 2), f(0)), f(TINTS - 1))
            shade = min(math.sqrt(level * f(LEVELS**2 / 255)), f(LEVELS - 1))
            colour[y, x] = (np.int32(shade) * TINTS + np.int32(red)) * TINTS + np.int32(blue)

            mean_b, mean_g, mean_r = mean[y, x, 0], mean[y, x, 1], mean[y, x, 2]
            usual = (mean_b + mean_g + mean_r) * f(1 / 3)
            dimming = (level + f(8)) / (usual + f(8))
            tint = (r - g - (mean_r - mean_g) * dimming) ** 2 + (b - g - (mean_b - mean_g) * dimming) ** 2
            tint /= f(2) * variance[y, x]
            change = (level - usual) ** 2 / (variance[y, x] + (f(LIGHT_TOLERANCE) * usual) ** 2)
            shadow = (
                f(SHADOW_MATCH) * _bell(tint) if (dimming > f(DEEPEST_SHADOW)) & (dimming < f(1)) else f(0)
            )
            match[y, x] = max(_bell(change + tint), shadow) if age_s[y, x] >= 0 else f(UNKNOWN)


@numba.njit(cache=True, inline="always", fastmath=True, error_model="numpy")
def _bell(squared: float) -> float:
    """About exp(-squared / 2), without the exponential that would stop the loop being vectorised."""
    return (np.float32(1) / (np.float32(1) + squared * np.float32(1 / 16))) ** 8


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _learn(
    frame: np.ndarray,
    covered: np.ndarray,
    match: np.ndarray,
    still_s: np.ndarray,
    elapsed_s: float,
    mean: np.ndarray,
    variance: np.ndarray,
    age_s: np.ndarray,
) -> None:
    for y in range(frame.shape[0]):
        for x in range(frame.shape[1]):
            if covered[y, x]:
                continue
            age = age_s[y, x]
            if match[y, x] > 0.02:
                age_s[y, x] = min(age + elapsed_s, MEMORY_S)
                rate, squared = elapsed_s / (age + 2 * elapsed_s), 0.0
                for channel in range(3):
                    difference = frame[y, x, channel] - mean[y, x, channel]
                    mean[y, x, channel] += rate * difference
                    squared += difference * difference / 3
                updated = variance[y, x] + 0.5 * rate * (min(squared, 9 * variance[y, x]) - variance[y, x])
                variance[y, x] = min(max(updated, QUIET_NOISE), LOUD_NOISE)
            elif age < 0 or still_s[y, x] > min(max(age, SETTLE_S[0]), SETTLE_S[1]):
                for channel in range(3):
                    mean[y, x, channel] = frame[y, x, channel]
                age_s[y, x] = 0 if age < 0 else min(still_s[y, x], SETTLE_S[0])
