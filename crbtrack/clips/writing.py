"""Joining the shots into one video."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.clips.blurring import blurred
from crbtrack.clips.footage import Recording, Videos, open_footage
from crbtrack.clips.frames import BEFORE_S, Picture, pictures
from crbtrack.clips.shots import Shot, shots
from crbtrack.clips.sightings import Run
from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box
from crbtrack.io.times import UNIX_FROM_S
from crbtrack.io.video_writer import VideoWriter
from crbtrack.opencv import cv2
from crbtrack.running.render_marks import TAG_COLOURS, caption, frame_box

LARGEST_PX, SMALLEST_HEIGHT_PX, MOST_FPS = (1920, 1080), 360, 30.0

logger = logging.getLogger(__name__)


class Span(NamedTuple):
    """A stretch of the clip that is from one camera."""

    clip_s: float
    camera: str
    first_s: float
    last_s: float


class Clip:
    """It checks the sources at once. `videos` and `recording` override what the runs remember."""

    def __init__(self, runs: Sequence[Run], videos: Mapping[str, Path], recording: Path | None) -> None:
        self._parts: list[tuple[Run, list[Shot], Videos | Recording]] = []
        failure = None
        for run in runs:
            own = shots(run.sightings, BEFORE_S)
            try:
                cameras = {shot.sightings[0].camera for shot in own}
                source = open_footage(run.footage, videos, recording, cameras)
            except InputError as error:  # one of a service's runs may have lost its recording to --keep-days
                failure = error
                continue
            self._parts.append((run, own, source))
        if failure and not self._parts:
            raise failure
        if failure:
            logger.warning("Left out of the clip: %s", failure)
        self._shots = [shot for _, own, _ in self._parts for shot in own]
        self.frame_count = sum(len(shot.sightings) for shot in self._shots)
        self.inputs = [path for *_, source in self._parts for path in source.paths]

    def pictures(self, masks: bool) -> Iterator[tuple[Shot, Picture]]:
        for run, own, source in self._parts:
            with closing(source):
                yield from ((shot, one) for shot in own for one in pictures(shot, run.footage, source, masks))

    def write(
        self,
        path: Path,
        blur: bool,
        watch: Callable[[Iterable[tuple[Shot, Picture]]], Iterable[tuple[Shot, Picture]]] = iter,
    ) -> tuple[list[Span], float]:
        """Returns the stretches and the length in seconds."""
        fps = round(min(max(1 / shot.period_s for shot in self._shots), MOST_FPS), 2)
        spans, last, canvas, found, written, end_s = list[Span](), None, None, 0, 0, 0.0
        with VideoWriter(path.with_suffix(""), fps) as video:

            def hold(until_s: float) -> None:
                nonlocal written
                while canvas is not None and written < max(round(until_s * fps), 1):
                    video.write(canvas)
                    written += 1

            for shot, picture in watch(self.pictures(blur)):
                time_s = picture.at.time_s
                if shot is not last or time_s - spans[-1].last_s > BEFORE_S:
                    spans.append(Span(end_s, picture.at.camera, time_s, time_s))
                span = spans[-1] = spans[-1]._replace(last_s=time_s)
                hold(clip_s := span.clip_s + time_s - span.first_s)
                size_px = self._size_px(picture.image) if canvas is None else canvas.shape[1::-1]
                canvas = _drawn(picture, size_px, blur)
                last = shot
                end_s = clip_s + shot.period_s
                found += 1
            if not found:
                raise InputError(
                    "The footage holds none of the tag's frames. It was deleted, or is another run's."
                )
            hold(end_s)
        if found < self.frame_count:
            logger.warning(
                "The footage lacks %d of the clip's %d frames.", self.frame_count - found, self.frame_count
            )
        return spans, written / fps

    def _size_px(self, first: np.ndarray) -> tuple[int, int]:
        """Room for each camera that is shown."""
        sizes = [first.shape[1::-1]]
        for run, own, _ in self._parts:
            shown = {shot.sightings[0].camera for shot in own}
            sizes += [one.size_px for name, one in run.footage.cameras.items() if name in shown]
        size = np.max(sizes, axis=0)
        scale = min(*(LARGEST_PX / size), max(SMALLEST_HEIGHT_PX / size[1], 1))
        width, height = (2 * np.ceil(size * scale / 2)).astype(int).tolist()
        return width, height


def _drawn(picture: Picture, size_px: tuple[int, ...], blur: bool) -> np.ndarray:
    image = blurred(picture.image, picture.sharp) if blur else picture.image
    scale = min(size_px[0] / image.shape[1], size_px[1] / image.shape[0])
    width, height = (max(round(side * scale), 1) for side in image.shape[1::-1])
    left, top = (size_px[0] - width) // 2, (size_px[1] - height) // 2
    canvas = np.zeros((size_px[1], size_px[0], 3), np.uint8)
    way = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    canvas[top : top + height, left : left + width] = cv2.resize(image, (width, height), interpolation=way)
    if picture.sharp is None:  # nothing else shows who is meant
        box = Box(*(scale * value for value in picture.box)).moved(left, top)
        frame_box(canvas, box, TAG_COLOURS[0], dashed=not picture.at.is_tracked, width_px=1)
    text = f"{shown_time(picture.at.time_s)}  {picture.at.camera}"
    caption(canvas, text, (0, size_px[1]), scale=max(size_px[1] / 1000, 0.45))
    return canvas


def shown_time(time_s: float) -> str:
    if time_s < UNIX_FROM_S:
        return f"{time_s:.1f} s"
    return datetime.fromtimestamp(time_s, UTC).astimezone().isoformat(" ", "seconds")
