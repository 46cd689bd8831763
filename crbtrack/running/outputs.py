"""The files that `track` and `locate` write."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely

from crbtrack.fusion.results import Location
from crbtrack.io.footage_file import OTHER_COLUMNS, OTHERS, SOURCES, Footage
from crbtrack.io.own_files import Inputs, own_files
from crbtrack.io.piece_ledger import unchanged_files
from crbtrack.io.row_stream import RowStream
from crbtrack.io.unlisted_files import tracked
from crbtrack.io.writing import file_stems, table_row
from crbtrack.running.events import Event
from crbtrack.running.steps import Rounds, Step
from crbtrack.site import Site

TRACK_COLUMNS = ("frame", "time_s", "camera", "tag", "x", "y", "w", "h", "state", "confidence", "x_m", "y_m")
POSITION_COLUMNS = ("time_s", "tag", "x_m", "y_m", "region_wkt")
PIECE_KIND = "results"

Row = tuple[object, ...]


def track_rows(step: Step, extra: Sequence[str] = ()) -> Iterator[Row]:
    """`extra` are more of a track's fields, for the columns that only some runs have."""
    for one in step.tracks:
        row = (
            step.frames[one.camera].number,
            one.time_s,
            one.camera,
            one.tag,
            *one.box,
            one.state,
            one.confidence,
        )
        yield *row, *one.xy_m, *[getattr(one, name) for name in extra]


def position_header(site: Site) -> tuple[str, ...]:
    floors, zones = len(site.building.floors), bool(site.building.zones)
    more = ("floor",) * (floors > 0) + ("zone", "zone_probability") * zones
    return POSITION_COLUMNS + more + ("floor_probability",) * (floors > 1)


def position_rows(locations: Sequence[Location], header: Sequence[str] = POSITION_COLUMNS) -> list[Row]:
    regions = np.fromiter((at.region for at in locations), object, len(locations))
    wkts = np.where(shapely.is_empty(regions), np.array(None), shapely.to_wkt(regions, rounding_precision=3))
    more = [[getattr(at, name) for at in locations] for name in header[len(POSITION_COLUMNS) :]]
    return [
        (at.time_s, at.tag, *at.xy_m, *rest)
        for at, *rest in zip(locations, wkts.tolist(), *more, strict=True)
    ]


@contextmanager
def table_sink(
    path: Path | None, header: Sequence[str]
) -> Iterator[Callable[[Iterable[Iterable[object]]], None]]:
    """A function that adds rows to the table, or with no path, drops them."""
    if path is None:
        yield lambda _: None
    elif path.exists() and not path.is_file():  # a pipe has no partial name
        with path.open("w", buffering=1, encoding="utf-8", newline="") as pipe:
            (writer := csv.writer(pipe, lineterminator="\n")).writerow(header)
            yield lambda rows: writer.writerows(map(table_row, rows))
    else:
        with RowStream(path.resolve(), header) as table:
            yield table.write


class TrackFiles:
    """tracks.csv, positions.csv, a MOTChallenge file for each camera, and tags.csv with the MOT ids.

    A `site` with floors or zones adds their columns to positions.csv, and one with zones adds events.csv.

    They take the place of an earlier run's results, and never of the run's `inputs` or of a user's files.
    `others` are the names of more results, which the caller writes inside the `with` block.
    With `footage`, the folder also keeps what clips need. A piece of a live run goes to an unused folder:
    it is given the MOT `ids` so far, and its files are made known to `claim`.
    """

    def __init__(
        self,
        folder: str | Path,
        cameras: Iterable[str],
        inputs: Inputs = (),
        others: Iterable[str] = (),
        site: Site | None = None,
        extra: Sequence[str] = (),
        footage: Footage | None = None,
        ids: dict[str, int] | None = None,
        claim: Callable[[Path, Path | None], None] | None = None,
    ) -> None:
        folder, mot = Path(folder), {camera: f"{stem}.txt" for camera, stem in file_stems(cameras).items()}
        site = site or Site()
        self._header = position_header(site)
        headers: dict[str, Sequence[str] | None] = {
            "tracks.csv": (*TRACK_COLUMNS, *extra),
            "positions.csv": self._header,
            **({"events.csv": Event._fields} if site.building.zones else {}),
            "tags.csv": ("id", "tag"),
            **({OTHERS: OTHER_COLUMNS} if footage and footage.knows_others else {}),
            **dict.fromkeys(mot.values()),
        }
        with ExitStack() as stack:
            if not claim:
                names = [*headers, *others, *[SOURCES] * bool(footage)]
                unlisted = partial(_earlier_results, cameras=[*mot, *site.cameras])
                stack.enter_context(own_files(folder, "tracked", names, inputs, unlisted))
            streams = {n: stack.enter_context(RowStream(folder / n, header)) for n, header in headers.items()}
            if claim:
                for stream in streams.values():
                    claim(stream.path, stream.growing_as)
                if footage:
                    footage.save(folder)
                    claim(folder / SOURCES, None)
            elif footage:  # at the end, or a failed run would pair its videos with an earlier run's boxes
                stack.push(partial(self._save_sources, folder, footage))
            self._stack = stack.pop_all()
        self._tracks, self._positions, self._tags = (
            streams[f"{n}.csv"] for n in ("tracks", "positions", "tags")
        )
        self._mot = {camera: streams[name] for camera, name in mot.items()}
        self._events, self._others = streams.get("events.csv"), streams.get(OTHERS)
        self._ids, self._listed = {} if ids is None else ids, set[str]()
        self._rounds, self._extra, self._last_frames = Rounds(), extra, dict[str, int]()

    def add(self, step: Step) -> None:
        mot, others = defaultdict[str, list[Row]](list), list[Row]()
        self._last_frames |= {camera: frame.number for camera, frame in step.frames.items()}
        for one in step.of_tags():  # a MOT row could not say that its name is from looks
            if one.tag not in self._listed:
                self._listed.add(one.tag)
                self._tags.write([(self._ids.setdefault(one.tag, len(self._ids) + 1), one.tag)])
            number = step.frames[one.camera].number
            mot[one.camera].append((number, self._ids[one.tag], *one.box, one.confidence, -1, -1, -1))
            others += [(number, one.time_s, one.camera, one.tag, *map(round, box)) for box in one.others]
        if others and self._others:  # first, so that a kill leaves no track without them
            self._others.write(others)
        self._tracks.write(track_rows(step, self._extra))
        for camera, rows in mot.items():
            self._mot[camera].write(rows)
        if self._rounds.is_new(step.frames):
            self._positions.write(position_rows(step.locations, self._header))

    def _save_sources(self, folder: Path, footage: Footage, error_type: object, *_: object) -> None:
        if not error_type:
            cameras = {
                c: one._replace(last_frame=self._last_frames.get(c)) for c, one in footage.cameras.items()
            }
            footage._replace(cameras=cameras).save(folder)

    def add_events(self, events: Sequence[Event]) -> None:
        if events and self._events:
            self._events.write(events)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)


def _earlier_results(folder: Path, cameras: Iterable[str]) -> Iterable[str]:
    """A live run's, or else those that are known by their contents."""
    live = [path.name for path in unchanged_files(folder, PIECE_KIND) if path.parent == folder]
    return [name for name in live if ".partial" not in name] if live else tracked(folder, cameras)
