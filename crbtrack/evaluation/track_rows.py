"""A run's boxes as columns, from tracks.csv or straight from a tracker."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.tables import read_table
from crbtrack.io.time_column import read_times
from crbtrack.running.steps import Step

View = tuple[str, str]
"""A camera and a tag."""


class Boxes(NamedTuple):
    """One tag in one camera, in frame order."""

    frame: np.ndarray
    time_s: np.ndarray
    box: np.ndarray
    tracked: np.ndarray


def read_tracks(path: str | Path) -> dict[View, Boxes]:
    table = read_table(path, ["frame", "time_s", "camera", "tag", "x", "y", "w", "h", "state"])
    states = [state.lower() for state in table.text("state")]
    boxes = table.numbers("x", "y", "w", "h", allow_empty=True)
    for row, state in enumerate(states):
        if state not in ("tracked", "coasting") and not np.isnan(boxes[row]).all():
            raise InputError(f"{table.place(row)}: state is {state!r}, not tracked or coasting.")
    time_s, _ = read_times(table)
    values = np.column_stack([table.numbers("frame"), time_s, boxes, [s == "tracked" for s in states]])
    return _grouped(zip(table.text("camera"), table.text("tag"), strict=True), values, str(path))


def tracks_of(steps: Iterable[Step]) -> dict[View, Boxes]:
    views, values = [], []
    for step in steps:
        for track in step.tracks:
            views.append((track.camera, track.tag))
            values.append(
                (step.frames[track.camera].number, track.time_s, *track.box, track.state == "tracked")
            )
    return _grouped(views, np.reshape(values, (-1, 7)), "The run")


def _grouped(views: Iterable[View], values: np.ndarray, name: str) -> dict[View, Boxes]:
    rows_of: dict[View, list[int]] = {}
    for row, (view, has_box) in enumerate(zip(views, np.isfinite(values).all(axis=1), strict=True)):
        if has_box:
            rows_of.setdefault(view, []).append(row)
    grouped = {}
    for (camera, tag), rows in rows_of.items():
        own = values[rows][np.argsort(values[rows, 0])]
        if len(twice := own[1:, 0][np.diff(own[:, 0]) == 0]):
            raise InputError(f"{name}: tag {tag!r} has two boxes in frame {twice[0]:g} of camera {camera!r}.")
        grouped[camera, tag] = Boxes(own[:, 0], own[:, 1], own[:, 2:6], own[:, 6] > 0)
    return grouped
