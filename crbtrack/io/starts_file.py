"""Reading the table of first boxes."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box, start_box
from crbtrack.io.tables import read_table
from crbtrack.radio.ids import id_key
from crbtrack.site import Site


class Start(NamedTuple):
    tag: str
    camera: str
    frame: int
    box: Box


Starts = dict[tuple[str, str, int], Start]


def add_start(starts: Starts, site: Site, tag: str, camera: str, frame: float, box: Iterable[float]) -> None:
    """Check it against its camera and the others."""
    if not tag:
        raise InputError("the tag is empty.")
    if frame < 1 or frame % 1:
        raise InputError(f"frames are whole numbers that count from 1, not {frame:g}.")
    start = Start(tag, camera, int(frame), start_box(box, site.camera(camera).size_px))
    if starts.setdefault((id_key(tag), camera, start.frame), start).box != start.box:
        raise InputError(f"tag {tag!r} already has a box in frame {start.frame} of camera {camera!r}.")


def read_starts(path: str | Path, site: Site) -> list[Start]:
    table = read_table(path, ["tag", "camera", "frame", "x", "y", "w", "h"])
    columns = (
        table.text("tag"),
        table.text("camera"),
        table.numbers("frame"),
        table.numbers("x", "y", "w", "h"),
    )
    starts: Starts = {}
    for row, (tag, camera, frame, box) in enumerate(zip(*columns, strict=True)):
        try:
            add_start(starts, site, tag, camera, frame, box)
        except InputError as error:
            raise InputError(f"{table.place(row)}: {error}") from None
    return list(starts.values())
