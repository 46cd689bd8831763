"""The target's change in size, from a one-dimensional correlation filter across a ladder of crops."""

import numpy as np

from crbtrack.opencv import cv2
from crbtrack_trackers.eco.features import CELL_PX, gradient_cells, resample
from crbtrack_trackers.eco.peaks import vertex

RUNGS = 17
RUNG_RATIO = 1.04
CROP_CELLS = 32
PAD = 1.0
LABEL_SIGMA_RUNGS = 1.06
LEARNING_RATE = 0.025
REGULARISER = 0.01
FINE = 4  # the response is interpolated to this many points a rung


class ScaleFilter:
    def __init__(
        self, frame: np.ndarray, centre_px: np.ndarray, size_px: np.ndarray, shape: np.ndarray
    ) -> None:
        """`shape` is any width and height in the proportions that crops are to have."""
        self._cells = np.maximum(np.rint(shape * np.sqrt(CROP_CELLS / shape.prod())), 2).astype(int)
        self._crop = self._cells * CELL_PX
        rungs = np.arange(RUNGS) - RUNGS // 2
        ratios = RUNG_RATIO**rungs
        # Every crop is read from one patch, and they are stacked, so that each step is a single call.
        self._patch = np.ceil(self._crop * ratios[-1]).astype(int) + 2
        xs, ys = (np.arange(side) - (side - 1) / 2 for side in self._crop)
        grid = ratios[:, None, None, None] * np.stack(np.meshgrid(xs, ys), axis=-1) + (self._patch - 1) / 2
        self._places = grid.reshape(-1, len(xs), 2).astype(np.float32)
        window = np.cos(np.pi * rungs / (RUNGS + 1)) ** 2
        waves = np.exp(-2j * np.pi * np.outer(np.arange(RUNGS // 2 + 1), rungs) / RUNGS)
        self._transform = np.concatenate([waves.real * window, waves.imag * window]).astype(np.float32)
        self._label = (waves @ np.exp(-0.5 * (rungs / LABEL_SIGMA_RUNGS) ** 2)).real
        self._template = self._spectrum(frame, centre_px, size_px)
        self._power = np.vecdot(self._template, self._template).real

    def change(self, frame: np.ndarray, centre_px: np.ndarray, size_px: np.ndarray) -> float:
        """The factor by which the target at this centre is larger than `size_px`."""
        products = np.vecdot(self._template, self._spectrum(frame, centre_px, size_px))
        response = np.fft.irfft(self._label * products / (self._power + REGULARISER), RUNGS * FINE)
        best = int(response.argmax())
        offset, _ = vertex(*response.take([best - 1, best, best + 1], mode="wrap"))
        steps = (best + offset + len(response) / 2) % len(response) - len(response) / 2
        return float(RUNG_RATIO ** (steps / FINE))

    def learn(self, frame: np.ndarray, centre_px: np.ndarray, size_px: np.ndarray) -> None:
        sample = self._spectrum(frame, centre_px, size_px)
        self._template += LEARNING_RATE * (sample - self._template)
        self._power += LEARNING_RATE * (np.vecdot(sample, sample).real - self._power)

    def _spectrum(self, frame: np.ndarray, centre_px: np.ndarray, size_px: np.ndarray) -> np.ndarray:
        width, height = self._patch.tolist()
        patch = resample(frame, centre_px, PAD * size_px / self._crop, (width, height))
        crops = cv2.remap(patch, self._places, None, cv2.INTER_LINEAR)
        real, imaginary = (self._transform @ gradient_cells(crops).reshape(RUNGS, -1)).reshape(
            2, RUNGS // 2 + 1, -1
        )
        return real + 1j * imaginary
