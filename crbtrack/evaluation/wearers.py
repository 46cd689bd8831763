"""Which labelled person wears which tag."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box, iou
from crbtrack.io.starts_file import Start
from crbtrack.io.tables import read_table

SAME_PERSON_IOU = 0.5

Wearers = Mapping[str, Collection[int]]
"""Each tag's label ids: several, if the labels give a returning person a new one."""


def read_wearers(path: str | Path) -> dict[str, set[int]]:
    """From a table with the columns id and tag."""
    table, wearers = read_table(path, ["id", "tag"]), dict[str, set[int]]()
    for row, (tag, label_id) in enumerate(zip(table.text("tag"), table.numbers("id"), strict=True)):
        if label_id % 1:
            raise InputError(f"{table.place(row)}: a label's id is a whole number, not {label_id:g}.")
        wearers.setdefault(tag, set()).add(int(label_id))
    return wearers


def read_first_boxes(path: str | Path) -> list[Start]:
    """A table of starts, with no site to check it against."""
    table = read_table(path, ["tag", "camera", "frame", *"xywh"])
    rows = zip(table.text("tag"), table.text("camera"), table.numbers("frame", *"xywh"), strict=True)
    return [Start(tag, camera, int(frame), Box(*box)) for tag, camera, (frame, *box) in rows]


def wearers_at(starts: Iterable[Start], labels: Mapping[str, np.ndarray]) -> dict[str, set[int]]:
    """The labelled person whom each first box is on."""
    wearers: dict[str, set[int]] = {}
    for tag, camera, frame, box in starts:
        if camera not in labels:
            continue
        present = labels[camera][labels[camera][:, 0] == frame]
        overlaps = iou(present[:, 2:6], box)
        if overlaps.max(initial=0) < SAME_PERSON_IOU:
            raise InputError(
                f"The first box of {tag!r} is on no labelled person in frame {frame} of camera {camera!r}. "
                "Name their label's id with --tag TAG=ID."
            )
        wearers.setdefault(tag, set()).add(int(present[overlaps.argmax(), 1]))
    return wearers
