"""What `reid link` reads beside the tracks, and what it writes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.io.atomic import atomic_path
from crbtrack.io.cleaning import UNKNOWN, Sieve
from crbtrack.io.clips import ClipRow
from crbtrack.io.tables import read_table
from crbtrack.io.writing import file_stems, write_table
from crbtrack.reid.linking import Link
from crbtrack.reid.tracklets import Tracklet
from crbtrack.site import Site

COLUMNS = ("sensor", "track", "clip", "start_s", "id", "person", "probability")


def read_travel(path: str | Path, sensors: Collection[str]) -> dict[tuple[str, str], float]:
    """A table of `from,to,seconds`: the least time that it takes to get from one sensor to another."""
    table = read_table(path, ["from", "to", "seconds"])
    pairs = list(zip(table.text("from"), table.text("to"), strict=True))
    seconds = table.numbers("seconds").tolist()
    for row, pair in enumerate(pairs):
        for sensor in pair:
            if sensor not in sensors:
                raise InputError(
                    f"{table.place(row)}: there is no sensor {sensor!r}. {suggest(sensor, sensors)}"
                )
        if seconds[row] < 0 or pair[0] == pair[1]:
            raise InputError(f"{table.place(row)}: give two different sensors, and 0 seconds or more.")
    return dict(zip(pairs, seconds, strict=True))


def placed(row: ClipRow, site: Site | None) -> ClipRow:
    """A clip needs a time. With no place, it is at the site's anchor of the same id, if any."""
    if row.time_s is None:
        raise InputError(f"{row.place}: this needs time_s, when the clip began on the videos' clock.")
    if row.xy_m is None and site and (channel := Sieve(site).channel(row.sensor)) != UNKNOWN:
        x, y, _ = site.anchors[channel].position_m
        return replace(row, xy_m=(x, y))
    return row


def mot_paths(folder: Path, cameras: Collection[str]) -> dict[str, Path]:
    return {camera: folder / f"{stem}.txt" for camera, stem in file_stems(cameras).items()}


def write_links(
    folder: Path,
    tracks: Mapping[str, np.ndarray],
    tracklets: Mapping[Tracklet, Link],
    clips: Sequence[tuple[ClipRow, Link]],
) -> int:
    """Each camera's MOT file with global ids, and links.csv. Returns the number of people."""
    events: list[tuple[str, int | None, str, float, Link]] = [
        (t.camera, t.track, "", t.visits[0].start_s, found) for t, found in tracklets.items()
    ]
    events += [
        (row.sensor, None, str(row.csi or row.video), row.time_s or 0.0, found) for row, found in clips
    ]
    events.sort(key=lambda event: event[3])
    names = dict.fromkeys(found.person for *_, found in events if found.person)
    ids: dict[str | None, int] = {name: number for number, name in enumerate(names, 1)}
    for camera, rows in tracks.items():
        by_track = {t.track: ids[found.person] for t, found in tracklets.items() if t.camera == camera}
        renamed = rows[np.isin(rows[:, 1], list(by_track))]
        renamed[:, 1] = [by_track[track] for track in renamed[:, 1]]
        with atomic_path(mot_paths(folder, tracks)[camera]) as temporary:
            order = np.lexsort((renamed[:, 1], renamed[:, 0]))
            np.savetxt(temporary, renamed[order, :7], fmt="%d,%d" + ",%.10g" * 5 + ",-1,-1,-1")
    lines = [(*event, ids.get(found.person), found.person, found.probability) for *event, found in events]
    write_table(folder / "links.csv", COLUMNS, lines)
    return len(ids)
