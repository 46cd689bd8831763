"""Frames in which the true box is known exactly: patterned figures on a textured floor."""

from functools import cache

import cv2
import numpy as np

from crbtrack import Box

SIZE_PX = (480, 320)
START = Box(60, 60, 28, 64)
RED, BLUE = (40, 40, 200), (190, 90, 30)


@cache
def floor(size_px):
    coarse = np.random.default_rng(0).integers(100, 150, (size_px[1] // 8, size_px[0] // 8, 3), np.uint8)
    return cv2.resize(coarse, size_px)


def figure(colour):
    picture = np.clip(np.random.default_rng(sum(colour)).normal(colour, 25, (16, 7, 3)), 0, 255)
    picture[:3], picture[9:, :3], picture[9:, 4:] = (170, 190, 230), 25, 50
    return picture.astype(np.uint8)[:: 1 if colour == RED else -1]


def frame(box=None, stranger=None, size_px=SIZE_PX):
    """Read-only, so that a tracker which draws on it fails."""
    image = floor(size_px).copy()
    for place, colour in ((stranger, BLUE), (box, RED)):
        if place is not None:
            x, y, w, h = Box(*place).rounded()
            picture, move = cv2.resize(figure(colour), (w, h)), np.float32([[1, 0, x], [0, 1, y]])
            cv2.warpAffine(picture, move, size_px, image, cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT)
    image.flags.writeable = False
    return image


def moved(box, x, y=0):
    return box._replace(x=box.x + x, y=box.y + y)


def started(make, box=START):
    tracker = make()
    tracker.start(frame(box), box)
    return tracker


def follow(tracker, image, region):
    """One step of the paper's method."""
    box = tracker.search(image, region)[0].box
    tracker.learn(image, box)
    return box
