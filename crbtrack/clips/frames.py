"""A shot's pictures, with everyone else blurred."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crbtrack.clips.blurring import Background, sharp_part
from crbtrack.clips.footage import Recording, Videos
from crbtrack.clips.shots import Shot
from crbtrack.clips.sightings import Sighting
from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.camera import is_same_shape
from crbtrack.io.footage_file import Footage

BEFORE_S = 4.0  # how far back a shot looks for the background, which the wearer covers at its start
LEARN_EVERY_S = 0.5
NEAR_S = 0.3  # a neighbour counts for so long before and after: a target is born late, and lost in a crossing
SETTLE_S = 0.3  # so close to a coasting box, a tracked one may be on the wrong person


class Picture(NamedTuple):
    at: Sighting
    image: np.ndarray
    box: Box
    """In the image's pixels."""
    sharp: np.ndarray | None
    """A mask of what shows only the wearer, if anything is known to."""


def pictures(shot: Shot, footage: Footage, source: Videos | Recording, masks: bool) -> Iterator[Picture]:
    """It leaves out the frames that the source lacks."""
    masks, background, learnt_s = masks and footage.knows_others, Background(), -np.inf
    around = [*shot.before, *shot.sightings]
    times_s = [one.time_s for one in around]

    def within(span_s: float, at: Sighting) -> list[Sighting]:
        return around[bisect_left(times_s, at.time_s - span_s) : bisect_right(times_s, at.time_s + span_s)]

    for index, at in enumerate(around):
        is_shown = index >= len(shot.before)
        if not (is_shown or (masks and at.time_s - learnt_s >= LEARN_EVERY_S)):
            continue
        if (image := source.image(at)) is None:
            continue
        scale, sharp = video_scale(footage, at.camera, image), None
        box, learnt_s = scaled(at.box, scale), at.time_s
        if masks:
            background.learn(image, box)
        if masks and is_shown and all(one.is_tracked for one in within(SETTLE_S, at)):
            others = [scaled(other, scale) for one in within(NEAR_S, at) for other in one.others]
            sharp = sharp_part(image, box, others, background)
        if is_shown:
            yield Picture(at, image, box, sharp)


def video_scale(footage: Footage, camera: str, image: np.ndarray) -> float:
    """A given video may be the camera's main stream, where the run had its sub-stream."""
    height, width = image.shape[:2]
    if camera not in footage.cameras:
        return 1.0
    size_px = footage.cameras[camera].size_px
    if 0 <= width - size_px[0] <= 1 and 0 <= height - size_px[1] <= 1:  # H.264 makes an odd side even
        return 1.0
    if not is_same_shape((width, height), size_px):
        raise InputError(
            f"The video of camera {camera!r} is {width} x {height} px, and the run's was "
            f"{size_px[0]} x {size_px[1]} px. Give the video that was tracked."
        )
    return width / size_px[0]


def scaled(box: Box, scale: float) -> Box:
    return Box(*(scale * value for value in box))
