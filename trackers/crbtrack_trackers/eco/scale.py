"""The target's change in size, from a one-dimensional correlation filter across a ladder of crops."""

import numpy as np

from crbtrack_trackers.eco.features import CELL_PX, gradient_cells
from crbtrack_trackers.eco.patches import cut_patches
from crbtrack_trackers.eco.peaks import vertex

RUNGS, RUNG_RATIO = 17, 1.04  # crops from 0.73 to 1.37 times the box
CROP_CELLS = 32  # a crop's area
LABEL_SIGMA_RUNGS = 1.06  # the published width, a sixteenth of the ladder
LEARN_EVERY, LEARNING_RATE = 2, 0.03  # the template changes slowly, so every other sample is enough
MAX_CHANGE = 1.1  # in one step; more is a mismatch
REGULARISER = 0.01
FINE = 4  # the response is interpolated to this many points a rung


class ScaleFilter:
    def __init__(
        self, frame: np.ndarray, centre_px: np.ndarray, size_px: np.ndarray, shape: np.ndarray
    ) -> None:
        """`shape` is any width and height in the proportions that crops are to have."""
        cells = np.maximum(np.rint(shape * np.sqrt(CROP_CELLS / shape.prod())), 2).astype(int)
        self._crop = cells * CELL_PX
        rungs = np.arange(RUNGS) - RUNGS // 2
        self._ratios = RUNG_RATIO ** rungs[:, None]
        window = np.cos(np.pi * rungs / (RUNGS + 1)) ** 2
        waves = np.exp(-2j * np.pi * np.outer(np.arange(RUNGS // 2 + 1), rungs) / RUNGS)
        self._transform = np.concatenate([waves.real * window, waves.imag * window]).astype(np.float32)
        self._label = (waves @ np.exp(-0.5 * (rungs / LABEL_SIGMA_RUNGS) ** 2)).real
        # The sides of a walker's box are mostly background, which keeps its size whatever they do.
        self._taper = np.hanning(cells[0] + 2)[1:-1, None].astype(np.float32)
        self._offered = 0
        self._template = self._spectrum(frame, centre_px, size_px)
        self._power = np.vecdot(self._template, self._template).real

    def change(self, frame: np.ndarray, centre_px: np.ndarray, size_px: np.ndarray) -> float:
        """The factor by which the target at this centre is larger than `size_px`."""
        products = np.vecdot(self._template, self._spectrum(frame, centre_px, size_px))
        response = np.fft.irfft(self._label * products / (self._power + REGULARISER), RUNGS * FINE)
        best = int(response.argmax())
        offset, _ = vertex(*response.take([best - 1, best, best + 1], mode="wrap"))
        steps = (best + offset + len(response) / 2) % len(response) - len(response) / 2
        return min(max(float(RUNG_RATIO ** (steps / FINE)), 1 / MAX_CHANGE), MAX_CHANGE)

    def learn(self, frame: np.ndarray, centre_px: np.ndarray, size_px: np.ndarray) -> None:
        self._offered += 1
        if self._offered % LEARN_EVERY:
            return
        sample = self._spectrum(frame, centre_px, size_px)
        self._template += LEARNING_RATE * (sample - self._template)
        self._power += LEARNING_RATE * (np.vecdot(sample, sample).real - self._power)

    def _spectrum(self, frame: np.ndarray, centre_px: np.ndarray, size_px: np.ndarray) -> np.ndarray:
        crops = cut_patches(frame, centre_px, self._ratios * size_px / self._crop, tuple(self._crop))
        parts = self._transform @ (gradient_cells(crops) * self._taper).reshape(RUNGS, -1)
        return parts[: len(self._label)] + 1j * parts[len(self._label) :]
