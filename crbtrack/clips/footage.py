"""Finding the picture that a box was made on, in the run's videos or in the pieces of its recording."""

import logging
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.clips.sightings import Sighting
from crbtrack.errors import InputError
from crbtrack.io.footage_file import Footage, Source, video_digest
from crbtrack.io.pieces import Piece, folder_pieces
from crbtrack.io.video_seek import Seeker
from crbtrack.running.live_recording import step_rows, video_stems
from crbtrack.running.recorder import STEPS

SAME_TIME_S = 0.002  # tables round times

logger = logging.getLogger(__name__)


class Videos:
    """A run's video files. `given` take the place of those that it remembers."""

    def __init__(self, footage: Footage, given: Mapping[str, Path], cameras: Iterable[str]) -> None:
        self._sources = {name: _source(name, footage.cameras.get(name), given.get(name)) for name in cameras}
        self._seekers: dict[str, Seeker] = {}
        self.paths = [source.path for source in self._sources.values()]

    def image(self, at: Sighting) -> np.ndarray | None:
        if at.camera not in self._seekers:
            source = self._sources[at.camera]
            assert source.path
            self._seekers[at.camera] = Seeker(source.path, source.fps, source.last_frame)
        return self._seekers[at.camera].image(at.frame)

    def close(self) -> None:
        for seeker in self._seekers.values():
            seeker.close()


class _Open(NamedTuple):
    """One camera's video in one piece."""

    seeker: Seeker | None
    places: dict[int, tuple[int, float]]
    """By the run's frame number: the number in this video, and the time."""
    span: range


class Recording:
    """A frame is matched by its time as well as its number, so another run's recording gives nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._open, self.paths = folder, dict[str, _Open](), list[Path | None]()
        if not folder_pieces(folder, STEPS):
            raise InputError(
                f"{folder}: the run's recording is not there. If it was moved, give --recording."
            )

    def image(self, at: Sighting) -> np.ndarray | None:
        if at.camera not in self._open or at.frame not in self._open[at.camera].span:
            self._find(at.camera, at.frame)
        seeker, places, _ = self._open[at.camera]
        number, time_s = places.get(at.frame, (0, np.nan))
        return seeker.image(number) if seeker and abs(time_s - at.time_s) < SAME_TIME_S else None

    def close(self, cameras: Iterable[str] | None = None) -> None:
        for camera in self._open if cameras is None else cameras:
            if camera in self._open and (seeker := self._open[camera].seeker):
                seeker.close()

    def _find(self, camera: str, frame: int) -> None:
        def first_from(index: int) -> int:
            steps = (step for piece in pieces[index:] for step in step_rows(piece) if step.camera == camera)
            return next((step.frame for step in steps), 2**62)

        self.close([camera])
        pieces = folder_pieces(self._folder, STEPS)  # a run that is still going may have closed more
        after = bisect_right(range(len(pieces)), frame, key=first_from)
        span = range(first_from(after - 1) if after else 0, first_from(after))
        self._open[camera] = _opened(pieces[after - 1], camera, span) if after else _Open(None, {}, span)


def open_footage(
    footage: Footage, videos: Mapping[str, Path], recording: Path | None, cameras: Iterable[str]
) -> Videos | Recording:
    """`videos` and `recording` override what the run remembers."""
    folder = recording or footage.recording
    return Recording(folder) if folder else Videos(footage, videos, sorted(cameras))


def _opened(piece: Piece, camera: str, span: range) -> _Open:
    steps = (step for step in step_rows(piece) if step.camera == camera)
    places = {step.frame: (number, step.time_s + step.clock_step_s) for number, step in enumerate(steps, 1)}
    try:
        return _Open(Seeker(piece.path(f"{video_stems(piece)[camera]}.mp4")), places, span)
    except (InputError, FileNotFoundError):  # it was killed before its first frames, or is being deleted
        return _Open(None, {}, span)


def _source(camera: str, known: Source | None, given: Path | None) -> Source:
    advice = f"Give the video with --video {camera}=PATH."
    if given:
        if not given.exists():
            raise InputError(f"{given}: no such file or folder.")
        if known and known.digest and known.digest != video_digest(given):
            logger.warning("%s is not the file that was tracked. It must show the same frames.", given)
        return (known or Source((0, 0)))._replace(path=given)
    if not (known and known.path):
        raise InputError(f"The run kept no footage of camera {camera!r}. {advice} A live run needs --record.")
    if not known.path.exists():
        raise InputError(f"{known.path}: the run's video is no longer there. {advice}")
    if known.digest != video_digest(known.path):
        raise InputError(f"{known.path} has changed since the run, so its boxes may be on others. {advice}")
    return known
