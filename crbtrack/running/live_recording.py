"""Playing a live run's recording back, moment for moment."""

import csv
import json
import logging
import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from crbtrack.errors import InputError
from crbtrack.fusion.results import Location
from crbtrack.geometry.camera import Camera
from crbtrack.io.cleaning import Sieve
from crbtrack.io.floor_column import NO_STOREY, storey_named
from crbtrack.io.frames import Frame
from crbtrack.io.live.intake import Position, Reading, Row, heard_of
from crbtrack.io.live.roster import Roster
from crbtrack.io.pieces import Piece, coming_pieces, folder_pieces, run_folders
from crbtrack.io.readings_file import read_readings
from crbtrack.io.writing import file_stems, unguarded
from crbtrack.radio.anchors import MAX_WINDOW_S
from crbtrack.radio.readings import Heard, coded_tags, joined
from crbtrack.running.live import Moment
from crbtrack.running.recorder import FORMAT_VERSION, MANIFEST, READINGS, STEPS
from crbtrack.running.recorder import recorded as recorded
from crbtrack.site import Site

Item = TypeVar("Item")

logger = logging.getLogger(__name__)


class StepRow(NamedTuple):
    time_s: float
    clock_step_s: float
    camera: str
    frame: int


class Replay:
    """One run's recording, in all its pieces, also after a kill. A reading comes when it was first used."""

    def __init__(self, folder: str | Path, site: Site, roster: Roster | None = None) -> None:
        self._site, self._roster = site, roster or Roster()
        runs = [run for run in run_folders(Path(folder)) if folder_pieces(run, STEPS)]
        self.folder = runs[0] if runs else Path(folder)
        if runs[1:] or self.folder != Path(folder):
            later = (
                f" Later runs are in {runs[1]}{f' to {runs[-1].name}' if runs[2:] else ''}."
                if runs[1:]
                else ""
            )
            logger.warning("Replaying the run in %s.%s", self.folder, later)
        self._pieces = folder_pieces(self.folder, STEPS)
        self._stems = video_stems(self._pieces[-1] if runs else Piece(self.folder))
        if not runs:
            raise InputError(f"{folder}: the recording has no {STEPS}.")
        self.cameras = list(self._stems)
        names = [MANIFEST, READINGS, STEPS, *(f"{stem}.mp4" for stem in self._stems.values())]
        self.files = [piece.path(name) for piece in self._pieces for name in names]

    def moments(self, with_frames: bool = True) -> Iterator[Moment]:
        sieve = Sieve(self._site)
        for piece in coming_pieces(self.folder, STEPS):
            yield from self._moments(piece, sieve, with_frames)
        if summary := sieve.summary():
            logger.warning("%s: %s", self.folder, summary)

    def readings(self) -> Heard:
        """All at once, with their steady times."""
        paths = [path for piece in self._pieces if (path := piece.path(READINGS)).exists()]
        parts = [read_readings(path, self._site) for path in paths if _has_rows(path)]
        heard = _joined(parts) if parts else None
        if not heard or not (wanted := np.array([self._roster.wants(tag) for tag in heard.tags])).any():
            raise InputError(f"{self.folder}: the recording has no readings, or none that match --tag.")
        return heard[wanted[heard.tag]]

    def _moments(self, piece: Piece, sieve: Sieve, with_frames: bool) -> Iterator[Moment]:
        videos = {camera: _frames(piece, stem) for camera, stem in self._stems.items()} if with_frames else {}
        batches = groupby(self._readings(piece.path(READINGS), sieve), key=lambda item: item[0])
        used_s, batch = next(batches, (math.inf, iter(())))
        for (time_s, clock_step_s), steps in groupby(step_rows(piece), key=lambda step: step[:2]):
            rows: list[Row] = []
            while used_s <= time_s:
                rows += [row for _, row in batch]
                used_s, batch = next(batches, (math.inf, iter(())))
            frames = {}
            for *_, camera, number in steps:
                if camera in videos and (frame := next(videos[camera], None)):
                    frames[camera] = Frame(number, time_s, self._unpadded(camera, frame.image))
                elif videos.pop(camera, None):
                    logger.warning("%s: the video of %r ends before the run does.", piece.folder, camera)
            yield Moment(time_s, frames, heard_of(rows), clock_step_s)

    def on_computers_clock(self, locations: Iterable[Location]) -> Iterator[Location]:
        """For results that were made from `readings` alone, whose times are steady."""
        every = (step for piece in self._pieces for step in step_rows(piece))
        steps = [next(same) for _, same in groupby(every, key=lambda step: step.clock_step_s)]
        for at in locations:
            since = bisect_right(steps, at.time_s, key=lambda step: step.time_s)
            yield at._replace(time_s=at.time_s + (steps[max(since - 1, 0)].clock_step_s if steps else 0))

    def scaled_cameras(self) -> dict[str, Camera]:
        """Each camera that has frames, in their pixels."""
        cameras = {}
        for camera, stem in self._stems.items():
            if first := next((frame for piece in self._pieces for frame in _frames(piece, stem)), None):
                size_px = self._unpadded(camera, first.image).shape[1::-1]
                cameras[camera] = self._site.camera(camera).at_size(size_px, str(self.folder / f"{stem}.mp4"))
        return cameras

    def _unpadded(self, camera: str, image: np.ndarray) -> np.ndarray:
        """H.264 has made an odd side one pixel longer."""
        width, height = self._site.camera(camera).size_px
        return (
            image[:height, :width] if image.shape[:2] == (height + height % 2, width + width % 2) else image
        )

    def _readings(self, path: Path, sieve: Sieve) -> Iterator[tuple[float, Row]]:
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

        return filter(None, _parsed(path, parse) if path.exists() else ())


def video_stems(piece: Piece) -> dict[str, str]:
    """By camera."""
    if not (path := piece.path(MANIFEST)).is_file():
        raise InputError(f"{piece.folder}: a folder with no {MANIFEST}, so not one that --record made.")
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: made by a newer crbtrack. Upgrade this one.")
        return file_stems(manifest["cameras"])
    except (json.JSONDecodeError, UnicodeError, LookupError, TypeError):
        raise InputError(f"{path}: damaged. It needs format_version and cameras.") from None


def step_rows(piece: Piece) -> Iterator[StepRow]:
    def parse(row: dict[str, str]) -> StepRow:
        times_s = float(row["time_s"]), float(row.get("clock_step_s") or 0)
        return StepRow(*times_s, unguarded(row["camera"]), int(row["frame"] or 0))

    return _parsed(piece.path(STEPS), parse)


def _has_rows(path: Path) -> bool:
    return any(_parsed(path, bool))


def _joined(parts: list[Heard]) -> Heard:
    tags, codes = coded_tags([tag for part in parts for tag in part.tags])
    firsts = np.cumsum([0, *(len(part.tags) for part in parts)])
    tag = np.concatenate([codes[first + part.tag] for first, part in zip(firsts, parts, strict=False)])
    rows = joined("", parts)
    order = np.argsort(np.concatenate([part.time_s for part in parts]), kind="stable")
    return replace(rows, tags=tags, tag=tag[order])


def _frames(piece: Piece, stem: str) -> Iterator[Frame]:
    from crbtrack.io.video import Video

    try:
        video = Video(piece.path(f"{stem}.mp4"))
    except InputError:  # the camera was away, or the run was killed before its first frames were written out
        return
    yield from video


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
