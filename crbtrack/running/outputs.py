"""The files that `track` and `locate` write."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self

import shapely

from crbtrack.fusion.results import Location
from crbtrack.io.row_stream import RowStream
from crbtrack.io.writing import check_outputs, file_stems

if TYPE_CHECKING:  # `locate` needs no OpenCV
    from crbtrack.running.steps import Step

TRACK_COLUMNS = ("frame", "time_s", "camera", "tag", "x", "y", "w", "h", "state", "confidence", "x_m", "y_m")
POSITION_COLUMNS = ("time_s", "tag", "x_m", "y_m", "region_wkt")
POSITIONS_EVERY_S = 0.1  # a region is a long row, and a walker moves only 0.14 m in this time
TICK_SLACK = 1e-3  # of that interval: more than a Unix time's rounding


def position_row(at: Location) -> list[object]:
    wkt = None if at.region.is_empty else shapely.to_wkt(at.region, rounding_precision=3)
    return [at.time_s, at.tag, *at.xy_m, wkt]


class TrackFiles:
    """tracks.csv, positions.csv, a MOTChallenge file for each camera, and tags.csv with the MOT ids.

    It refuses to take the place of any of the run's `inputs`.
    """

    def __init__(
        self, folder: str | Path, cameras: Iterable[str], inputs: Iterable[str | Path | None] = ()
    ) -> None:
        folder = Path(folder)
        mot = {camera: folder / f"{stem}.txt" for camera, stem in file_stems(cameras).items()}
        check_outputs(
            [*(folder / f"{name}.csv" for name in ("tracks", "positions", "tags")), *mot.values()], inputs
        )
        self._tracks = RowStream(folder / "tracks.csv", TRACK_COLUMNS)
        self._positions = RowStream(folder / "positions.csv", POSITION_COLUMNS)
        self._tags = RowStream(folder / "tags.csv", ("id", "tag"))
        self._mot = {camera: RowStream(path, None) for camera, path in mot.items()}
        self._ids: dict[str, int] = {}
        self._positions_tick = -math.inf

    def add(self, step: "Step") -> None:
        for track in step.tracks:
            if track.tag not in self._ids:
                self._ids[track.tag] = len(self._ids) + 1
                self._tags.write([(len(self._ids), track.tag)])
        self._tracks.write(
            (step.frames[t.camera].number, t.time_s, t.camera, t.tag, *t.box, t.state, t.confidence, *t.xy_m)
            for t in step.tracks
        )
        for camera, frame in step.frames.items():
            seen = (t for t in step.tracks if t.camera == camera)
            self._mot[camera].write(
                (frame.number, self._ids[t.tag], *t.box, t.confidence, -1, -1, -1) for t in seen
            )
        if (tick := math.floor(step.time_s / POSITIONS_EVERY_S + TICK_SLACK)) != self._positions_tick:
            self._positions_tick = tick
            self._positions.write(map(position_row, step.locations))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        for stream in (self._tracks, self._positions, self._tags, *self._mot.values()):
            stream.close() if error_type else stream.finish()
