"""What a person looks like: a colour histogram for each band of the body, corrected for the camera's light.

It needs no training. Fused tracking and the resolver both use it.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.opencv import cv2

ROWS, COLUMNS, SIDE_COLUMNS = 32, 20, 2  # samples of a box; the side columns lie outside it
BANDS = np.linspace(0.07, 0.92, 8)  # their centres, from head to shoes, as shares of the box's height
END_BAND_WEIGHT = 0.7  # heads and shoes are small, so their bands hold more background
BODY_SPREAD = 0.22  # of the box's width: a person fills its middle
BACKGROUND_PENALTY = 6.0  # how hard a colour is played down for also being beside the person
FULL_BAND_SHARE = 0.25  # a band with less than this in view counts for less
GAMMA = 0.4  # spreads out the dark levels, where most coats are
LEVELS = np.linspace(0.03**GAMMA, 1.6**GAMMA, 6)  # of brightness, where the frame's mean is 1
TINTS = np.array([-0.65, -0.21, 0.0, 0.21, 0.65])  # on each opponent axis: fine near grey
TINT_FLOOR = 0.7  # added to the brightness that a tint is divided by, as dark pixels' tints are noise
LIGHT_SAMPLES = 36  # rows, and columns, of a frame that its light is judged from
BLACK_SHARE = 0.005  # the darkest part of a frame is taken to be black...
MAX_BLACK = 0.35  # ...unless it is over this share of the mean, as in a scene with nothing dark
MAX_CROP_CAST = 1.6  # past this ratio to grey, it is the background that is coloured, not the light
MID_GREY = 115.0  # the mean level of a well-exposed frame
SIZE = len(BANDS) * len(LEVELS) * len(TINTS) ** 2

# Similarity, and its log likelihood ratio, rounded towards 0 from labelled pairs of PETS09 and TUD walkers.
# Across cameras it levels off, since a pair of well-matched cameras also makes strangers more alike.
ONE_CAMERA = ([0.45, 0.62, 0.72, 0.79, 0.87, 0.93, 0.97], [-3.0, -2.5, -1.0, 0.0, 1.8, 3.8, 6.0])
TWO_CAMERAS = ([0.35, 0.50, 0.62, 0.70, 0.82, 0.93, 0.97], [-2.8, -2.0, 0.0, 1.4, 1.8, 3.5, 5.0])


class Light(NamedTuple):
    """A frame's black and mean levels in B, G and R: its exposure, colour cast and haze."""

    black: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray) -> "Light":
        samples = cv2.resize(image, (LIGHT_SAMPLES, LIGHT_SAMPLES), interpolation=cv2.INTER_NEAREST)
        channels = np.sort(samples.reshape(-1, 3).T, axis=1, kind="stable")
        mean = np.maximum(cv2.mean(samples)[:3], 1.0)
        return cls(np.minimum(channels[:, int(BLACK_SHARE * LIGHT_SAMPLES**2)], MAX_BLACK * mean), mean)

    @classmethod
    def of_crop(cls, crop: np.ndarray) -> "Light":
        """A rougher guess, from the background at a crop's sides, for when the whole frame is gone."""
        side = max(crop.shape[1] // 6, 1)
        mean = np.array(cv2.mean(np.hstack([crop[:, :side], crop[:, -side:]]))[:3])
        level = max(mean.mean(), MID_GREY / MAX_CROP_CAST**2)
        mean = np.clip(mean, level / MAX_CROP_CAST, level * MAX_CROP_CAST)
        return cls(np.minimum(cls.of(crop).black, MAX_BLACK * mean), mean)

    def correct(self, image: np.ndarray) -> np.ndarray:
        """An image, or a crop of it, as it would be under `NEUTRAL_LIGHT`."""
        gain = MID_GREY / (self.mean - self.black)
        return cv2.transform(image, np.column_stack([np.diag(gain), -gain * self.black]))


NEUTRAL_LIGHT = Light(np.zeros(3), np.full(3, MID_GREY))


def _shares(values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each value split between its two nearest centres, so that no small change flips a bin."""
    position = np.interp(values, centres, np.arange(len(centres)))
    return np.maximum(1 - np.abs(position[:, None] - np.arange(len(centres))), 0).astype(np.float32)


_TINT_STEPS, _TINT_SCALE = 64, 40.0  # the look-up table covers tints from -0.8 to 0.8
_tint = _shares((np.arange(_TINT_STEPS) - _TINT_STEPS // 2) / _TINT_SCALE, TINTS)
_TINT_SHARES = np.einsum("ai,bj->abij", _tint, _tint).reshape(_TINT_STEPS**2, -1)
_LEVEL_SHARES = _shares((np.arange(256) / MID_GREY) ** GAMMA, LEVELS)
_BAND_SHARES = _shares((np.arange(ROWS) + 0.5) / ROWS, BANDS).T
_BAND_SHARES /= _BAND_SHARES.sum(axis=1, keepdims=True)
_BAND_WEIGHTS = np.array([END_BAND_WEIGHT, *[1] * (len(BANDS) - 2), END_BAND_WEIGHT], np.float32)
_INNER = COLUMNS - 2 * SIDE_COLUMNS
_across = (np.arange(COLUMNS) + 0.5 - COLUMNS / 2) / _INNER
_body, _beside = np.exp(-0.5 * (_across / BODY_SPREAD) ** 2) * (abs(_across) < 0.5), abs(_across) > 0.42
_WEIGHTS = np.tile([_body / _body.sum(), _beside / _beside.sum()], (ROWS, 1, 1)).astype(np.float32)
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [0, -1, 1], [-1, 0.5, 0.5]])  # level, red-green, yellow-blue


def describe(
    image: np.ndarray, box: Iterable[float], mask: np.ndarray | None = None, light: Light | None = None
) -> np.ndarray:
    """A float32 unit vector of `SIZE` for the person in a box (x, y, w, h) of a whole 8-bit BGR frame.

    `mask` holds weights from 0 to 1, of any shape, stretched over the box: the pixels that are the person's.
    `light` saves working out `Light.of(image)` again for each person in a frame.
    """
    x, y, w, h = box
    step_x, step_y = w / _INNER, h / ROWS
    left, top = x + (0.5 - SIDE_COLUMNS) * step_x, y + 0.5 * step_y
    patch = cv2.warpAffine(
        image,
        np.array([[step_x, 0, left - 0.5], [0, step_y, top - 0.5]]),
        (COLUMNS, ROWS),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    weights = _WEIGHTS.copy()  # (rows, person or background, columns)
    if mask is not None:
        stretched = cv2.resize(np.asarray(mask, np.float32), (_INNER, ROWS))
        weights[:, 0, SIDE_COLUMNS:-SIDE_COLUMNS] *= stretched
    if x < 0 or y < 0 or x + w > image.shape[1] or y + h > image.shape[0]:
        columns, rows = left + step_x * np.arange(COLUMNS), top + step_y * np.arange(ROWS)
        weights[:, 0] *= np.outer(
            (rows >= 0) & (rows < image.shape[0]), (columns >= 0) & (columns < image.shape[1])
        )
    levels, tints = _colour_shares((light or Light.of(image)).correct(patch))
    weighted = (weights[:, :, None] * levels.transpose(0, 2, 1)[:, None]).reshape(ROWS, -1, COLUMNS)
    bands = (_BAND_SHARES @ (weighted @ tints).reshape(ROWS, -1)).reshape(len(BANDS), 2, -1)
    inside = bands[:, 0] + np.float32(1e-12)  # so that a box with nothing in view still gives a unit vector
    person = inside * inside / (inside + np.float32(BACKGROUND_PENALTY) * bands[:, 1])
    band_weights = _BAND_WEIGHTS**2 * np.minimum(inside.sum(axis=1) / FULL_BAND_SHARE, 1)
    person *= (band_weights / band_weights.sum() / person.sum(axis=1))[:, None]
    return np.sqrt(person).ravel()


def same_person_log_ratio(similarity: ArrayLike, same_camera: bool) -> np.ndarray:
    """ln p(similarity | one person) / p(similarity | two people), for the dot product of two descriptors.

    Each should be the renormalised mean of a second or more. Their errors last as long as the pose and the
    background do, so do not add up this ratio frame by frame.
    """
    return np.asarray(np.interp(np.asarray(similarity, float), *(ONE_CAMERA if same_camera else TWO_CAMERAS)))


def _colour_shares(patch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    level, red, yellow = cv2.split(cv2.transform(patch.astype(np.float32), _OPPONENTS))
    scale = _TINT_SCALE / (level + TINT_FLOOR * MID_GREY)
    steps = np.array([red, yellow]) * scale + (_TINT_STEPS // 2 + 0.5)
    red, yellow = np.minimum(np.maximum(steps, 0), _TINT_STEPS - 1).astype(np.intp)
    return _LEVEL_SHARES.take(level.astype(np.intp), 0), _TINT_SHARES.take(red * _TINT_STEPS + yellow, 0)
