"""How much of each person the frame's edges and nearer people leave in sight."""

import numpy as np

ACROSS, DOWN = np.array([0.25, 0.5, 0.75]), np.linspace(0.08, 0.92, 6)  # points on a body, in its box
BODY = np.array([0.12, 0.03, 0.88, 1.0])  # the part of a box that hides what is behind it


def in_sight(boxes: np.ndarray, presence: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    """The share (n, rows) of each of a few rows of each body, from head to feet. Boxes are nearest first.

    `presence` is the chance that each box has someone in it.
    """
    xs, ys = boxes[:, :1] + boxes[:, 2:3] * ACROSS, boxes[:, 1:2] + boxes[:, 3:] * DOWN
    left, top, right, bottom = (np.tile(boxes[:, :2], 2) + np.tile(boxes[:, 2:], 2) * BODY).T
    across = (left < xs[..., None]) & (xs[..., None] < right)
    down = (top < ys[..., None]) & (ys[..., None] < bottom)
    opacity = np.tri(len(boxes), k=-1) * -np.log1p(-0.99 * presence)
    clear = np.exp(-(down * opacity[:, None]) @ across.mT)
    framed = ((ys >= 0) & (ys < size_px[1]))[..., None] & ((xs >= 0) & (xs < size_px[0]))[:, None]
    return (clear * framed).mean(axis=-1)
