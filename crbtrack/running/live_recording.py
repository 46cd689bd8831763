"""Recording a live run as a folder, and playing it back moment for moment."""

import csv
import json
import logging
import math
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from crbtrack.errors import InputError
from crbtrack.fusion.results import Location
from crbtrack.geometry.camera import Camera
from crbtrack.io.atomic import write_text
from crbtrack.io.cleaning import Sieve
from crbtrack.io.floor_column import NO_STOREY, storey_named
from crbtrack.io.live.intake import Position, Reading, Row, heard_of
from crbtrack.io.live.roster import Roster
from crbtrack.io.readings_file import position_columns
from crbtrack.io.row_stream import RowStream
from crbtrack.io.writing import file_stems, unguarded
from crbtrack.radio.anchors import MAX_WINDOW_S
from crbtrack.radio.readings import Heard, Readings
from crbtrack.running.live import Moment
from crbtrack.site import Site

if TYPE_CHECKING:
    from crbtrack.io.video import Frame
    from crbtrack.io.video_writer import VideoWriter

MANIFEST, FORMAT_VERSION = "recording.json", 1
STEP_COLUMNS = ("time_s", "camera", "frame", "clock_step_s")
NOMINAL_FPS = 30  # each frame has its own time stamp

Item = TypeVar("Item")

logger = logging.getLogger(__name__)


@contextmanager
def growing_table(path: Path, header: Sequence[str]) -> Iterator[RowStream]:
    with closing(RowStream(path, header)) as rows:
        yield rows
        rows.finish()


def recorded(
    moments: Iterable[Moment], folder: Path, site: Site, cameras: Iterable[str] = ()
) -> Generator[Moment, None, None]:
    """Pass the moments on, and write each once it has been used, so that recording delays no result."""
    stems = file_stems(cameras)
    if (folder / MANIFEST).exists():
        raise InputError(f"{folder} already holds a recording.")
    with ExitStack() as stack:
        videos = {camera: stack.enter_context(_video_writer(folder / stem)) for camera, stem in stems.items()}
        manifest = {"format_version": FORMAT_VERSION, "cameras": list(stems)}
        write_text(folder / MANIFEST, json.dumps(manifest) + "\n")
        steps = stack.enter_context(growing_table(folder / "steps.csv", STEP_COLUMNS))
        readings = None
        for moment in moments:
            yield moment
            if moment.heard:
                columns = _columns(moment.heard, site, moment.time_s)
                readings = readings or stack.enter_context(
                    growing_table(folder / "readings.csv", list(columns))
                )
                readings.write(zip(*columns.values(), strict=True))
            for camera, frame in moment.frames.items():
                videos[camera].write(frame.image, frame.time_s)
            shown: list[tuple[object, object]] = [
                (camera, frame.number) for camera, frame in moment.frames.items()
            ]
            steps.write((moment.time_s, *cells, moment.clock_step_s) for cells in shown or [(None, None)])


class Replay:
    """A recording, also one whose run was killed. Each reading comes in the moment that first used it."""

    def __init__(self, folder: str | Path, site: Site, roster: Roster | None = None) -> None:
        self.folder, self._site, self._roster = Path(folder), site, roster or Roster()
        path = self.folder / MANIFEST
        if not path.is_file():
            raise InputError(f"{folder}: a folder with no {MANIFEST}, so not one that --record made.")
        try:
            manifest = json.loads(path.read_bytes())
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path}: made by a newer crbtrack. Upgrade this one.")
            self._stems = file_stems(manifest["cameras"])
        except (json.JSONDecodeError, UnicodeError, LookupError, TypeError):
            raise InputError(f"{path}: damaged. It needs format_version and cameras.") from None
        self.cameras, self.readings_path = list(self._stems), self._path("readings", ".csv")
        videos = [self._path(stem, ".mp4") for stem in self._stems.values()]
        self.files = [path, self.readings_path, self._path("steps", ".csv"), *videos]

    def moments(self, with_frames: bool = True) -> Iterator[Moment]:
        videos = {camera: self._frames(stem) for camera, stem in self._stems.items()} if with_frames else {}
        sieve = Sieve(self._site)
        batches = groupby(self._readings(sieve), key=lambda item: item[0])
        used_s, batch = next(batches, (math.inf, iter(())))
        for (time_s, clock_step_s), steps in groupby(self._steps(), key=lambda item: item[0]):
            rows: list[Row] = []
            while used_s <= time_s:
                rows += [row for _, row in batch]
                used_s, batch = next(batches, (math.inf, iter(())))
            frames = {}
            for _, camera in steps:
                if camera in videos and (frame := next(videos[camera], None)):
                    frames[camera] = frame._replace(time_s=time_s, image=self._unpadded(camera, frame.image))
                elif videos.pop(camera, None):
                    logger.warning("%s: the video of %r ends before the run does.", self.folder, camera)
            yield Moment(time_s, frames, heard_of(rows), clock_step_s)
        if summary := sieve.summary():
            logger.warning("%s: %s", self.readings_path, summary)

    def on_computers_clock(self, locations: Iterable[Location]) -> Iterator[Location]:
        """For results that were made from `readings_path` alone, whose times are steady."""
        steps = [next(same)[0] for _, same in groupby(self._steps(), key=lambda item: item[0][1])]
        for at in locations:
            since = bisect_right(steps, at.time_s, key=lambda step: step[0])
            yield at._replace(time_s=at.time_s + (steps[max(since - 1, 0)][1] if steps else 0))

    def scaled_cameras(self) -> dict[str, Camera]:
        """Each camera that has frames, in their pixels."""
        cameras = {}
        for camera, stem in self._stems.items():
            if first := next(self._frames(stem), None):
                size_px = self._unpadded(camera, first.image).shape[1::-1]
                cameras[camera] = self._site.camera(camera).at_size(size_px, str(self._path(stem, ".mp4")))
        return cameras

    def _unpadded(self, camera: str, image: np.ndarray) -> np.ndarray:
        """H.264 has made an odd side one pixel longer."""
        width, height = self._site.camera(camera).size_px
        return (
            image[:height, :width] if image.shape[:2] == (height + height % 2, width + width % 2) else image
        )

    def _path(self, stem: str, suffix: str) -> Path:
        whole, partial = self.folder / f"{stem}{suffix}", self.folder / f"{stem}.partial{suffix}"
        return partial if partial.exists() and not whole.exists() else whole

    def _frames(self, stem: str) -> "Iterator[Frame]":
        from crbtrack.io.video import Video

        try:
            video = Video(self._path(stem, ".mp4"))
        except InputError:  # the run was killed before the first frames were written out
            return
        yield from video

    def _steps(self) -> Iterator[tuple[tuple[float, float], str]]:
        def parse(row: dict[str, str]) -> tuple[tuple[float, float], str]:
            return (float(row["time_s"]), float(row.get("clock_step_s") or 0)), unguarded(row["camera"])

        return _parsed(self._path("steps", ".csv"), parse)

    def _readings(self, sieve: Sieve) -> Iterator[tuple[float, Row]]:
        floors = [str(floor.id) for floor in self._site.floors]

        def parse(row: dict[str, str]) -> tuple[float, Row] | None:
            numbers: Reading | Position
            if "anchor" in row:
                if (channel := sieve.admit(unguarded(row["anchor"]), float(row["value"]))) is None:
                    return None
                numbers = Reading(channel, float(row["value"]), float(row.get("window_s") or "nan"))
                if numbers.window_s < 0 or numbers.window_s > MAX_WINDOW_S:
                    raise ValueError
            else:
                storey = (
                    storey_named(floor := unguarded(row.get("floor", "")), floors) if floors[1:] else None
                )
                if storey == NO_STOREY:
                    cause = f"the floor {floor[:60]!r}" if floor else "no floor"
                    raise InputError(f"its position has {cause}, and the site's are {', '.join(floors)}")
                numbers = Position(
                    float(row["x_m"]), float(row["y_m"]), float(row["sigma_m"] or "nan"), storey
                )
            tag = unguarded(row["tag"])
            wanted = self._roster.wants(tag)
            return (float(row["used_s"]), (float(row["time_s"]), tag, numbers)) if wanted else None

        return filter(None, _parsed(self.readings_path, parse) if self.readings_path.exists() else ())


def _parsed(path: Path, parse: Callable[[dict[str, str]], Item]) -> Iterator[Item]:
    """A row at a time, since a recording of days is far over the limit for a table that is read whole."""
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.DictReader(
            line for line in file if line.endswith("\n")
        )  # a power cut leaves half a line
        try:
            yield from map(parse, reader)
        except InputError as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}.") from None
        except (ValueError, LookupError, TypeError, AttributeError, csv.Error):
            raise InputError(f"{path}, line {reader.line_num}: not as --record wrote it.") from None


def _columns(heard: Heard, site: Site, used_s: float) -> dict[str, Any]:
    columns = {"time_s": heard.time_s, "tag": [heard.tags[code] for code in heard.tag]}
    used = {"used_s": [used_s] * len(heard)}
    if isinstance(heard, Readings):
        columns |= {"anchor": [site.anchors[at].id for at in heard.anchor], "value": heard.value}
        # Always there, since a later reading may have one; last, so that the others keep their places.
        return (
            columns | used | {"window_s": [None] * len(heard) if heard.window_s is None else heard.window_s}
        )
    return position_columns(heard, site) | {"sigma_m": heard.sigma_m} | used


def _video_writer(path_without_suffix: Path) -> "VideoWriter":
    from crbtrack.io.video_writer import VideoWriter

    return VideoWriter(path_without_suffix, NOMINAL_FPS, keep_partial=True, faithful=True)
