"""Cutting patches out of a frame, at any scale and to a fraction of a pixel."""

import numpy as np

from crbtrack.compiling import compiled
from crbtrack.errors import InputError


def cut_patches(
    frame: np.ndarray, centre_px: np.ndarray, steps_px: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """One patch of this width and height for each row (x, y) of `steps_px`, the spacing of its pixels.

    They come one below another, as float32 planes (3, rows, columns). The frame's border is replicated.
    """
    if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:  # the kernel checks no bounds
        raise InputError(f"A frame must be an 8-bit BGR image, not {frame.dtype} of shape {frame.shape}.")
    if not (np.isfinite(centre_px).all() and 0 < steps_px.min() <= steps_px.max() < 1e9):
        raise InputError("A box or a region must have a finite centre and size.")
    lines = np.ascontiguousarray(frame).reshape(len(frame), -1)
    lines.flags.writeable = False  # on this view only: one compiled kernel then serves every frame
    patches = np.empty((3, len(steps_px) * size[1], size[0]), np.float32)
    _cut(lines, centre_px, steps_px, patches)
    return patches


@compiled()
def _taps(centre: float, step: float, count: int, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The three pixels that each sample along an axis blends, and their weights.

    A sample is the mean over its own width, or over one pixel if it is narrower. For a wide sample the
    three spread out, so that a large target costs little more than a small one.
    """
    pixels, weights = np.empty((count, 3), np.uint32), np.empty((count, 3), np.float32)
    stride = max(1, int(step / 3 + 0.5))
    half = min(max(step / stride, 1.0), 3.0) / 2
    for i in range(count):
        place = centre + (i - (count - 1) / 2) * step
        middle = np.floor(place)
        offset = (place - middle - 0.5) / stride
        before, after = max(half - 0.5 - offset, 0) / (2 * half), max(half - 0.5 + offset, 0) / (2 * half)
        weights[i, 0], weights[i, 1], weights[i, 2] = before, 1 - before - after, after
        for tap in range(3):
            pixels[i, tap] = min(max(middle + (tap - 1) * stride, 0), limit - 1)
    return pixels, weights


@compiled()
def _cut(lines: np.ndarray, centre: np.ndarray, steps: np.ndarray, patches: np.ndarray) -> None:
    height, width = patches.shape[1] // len(steps), patches.shape[2]
    blend = np.empty(lines.shape[1], np.float32)
    for n in range(len(steps)):
        xs, across = _taps(centre[0], steps[n, 0], width, lines.shape[1] // 3)
        ys, down = _taps(centre[1], steps[n, 1], height, lines.shape[0])
        for y in range(height):
            top, middle, bottom, a, b, c = ys[y, 0], ys[y, 1], ys[y, 2], down[y, 0], down[y, 1], down[y, 2]
            # Unsigned indices need no check for wrap-around, which lets the loops be vectorised.
            for i in range(np.uint64(3 * xs[0, 0]), np.uint64(3 * xs[width - 1, 2] + 3)):
                blend[i] = a * lines[top, i] + b * lines[middle, i] + c * lines[bottom, i]
            row = np.uint64(n * height + y)
            for x in range(width):
                left, centre_x, right = 3 * xs[x, 0], 3 * xs[x, 1], 3 * xs[x, 2]
                a, b, c = across[x, 0], across[x, 1], across[x, 2]
                for k in range(3):
                    patches[k, row, x] = a * blend[left + k] + b * blend[centre_x + k] + c * blend[right + k]
