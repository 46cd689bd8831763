"""The clips file: a table of short recordings, each of one person, on video, in CSI or both."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box
from crbtrack.io.csi import Csi
from crbtrack.io.csi_captures import read_csi
from crbtrack.io.tables import Table, read_table
from crbtrack.io.time_column import read_times
from crbtrack.io.video import IMAGE_SUFFIXES, Video, read_image
from crbtrack.io.video_file import NoFrameRate

Item = TypeVar("Item")
MAX_FRAMES = 256  # bounds a clip's memory; a longer one is thinned evenly


@dataclass(frozen=True, eq=False)
class Clip:
    """What the sensors recorded of one person."""

    frames: Sequence[np.ndarray] = ()
    """8-bit BGR images cropped to the person, in order. Their sizes may differ."""
    csi: Csi | None = None
    frame_times_s: Sequence[float] | None = None
    """One for each frame. None for a still or a folder of images."""
    scene: np.ndarray | None = None
    """A whole frame from the same camera, perhaps shrunk, to judge the light by."""

    def __post_init__(self) -> None:
        for image in [*self.frames, *([] if self.scene is None else [self.scene])]:
            if getattr(image, "dtype", None) != np.uint8 or image.shape[2:] != (3,) or not image.size:
                raise InputError("A clip's frames must be a list of 8-bit BGR images, none of them empty.")

    @classmethod
    def of_box(cls, image: np.ndarray, box: Iterable[float], csi: Csi | None = None) -> "Clip":
        """The person in one box (x, y, w, h) of a whole frame."""
        return cls([crop(image, box)], csi, scene=image)


def crop(image: np.ndarray, box: Iterable[float]) -> np.ndarray:
    """A copy of the part of a box that is inside the frame."""
    x, y, w, h = Box(*box).clipped((image.shape[1], image.shape[0])).rounded()
    return image[y : y + h, x : x + w].copy()


@dataclass(frozen=True)
class ClipRow:
    """A row of a clips file. Its recordings are read only by `load()`."""

    person: str
    sensor: str
    video: Path | None
    csi: Path | None
    place: str
    """The file and line, to begin a message with."""
    time_s: float | None = None
    """When the clip began."""
    xy_m: tuple[float, float] | None = None
    tag: str = ""
    device: str = ""
    """What made a raw capture, where the file itself does not say."""

    def load(self) -> Clip:
        try:
            frames, times_s = read_frames(self.video) if self.video else ([], None)
            return Clip(frames, read_csi(self.csi, self.device or None) if self.csi else None, times_s)
        except InputError as error:
            raise InputError(f"{self.place}: {error}") from None


def read_frames(path: Path) -> tuple[list[np.ndarray], list[float] | None]:
    """The frames of a video, a folder of images or one image, and their times if it has them."""
    if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file():
        return [read_image(path)], None
    try:
        frames = thinned(Video(path), MAX_FRAMES)
    except NoFrameRate:
        return [frame.image for frame in thinned(Video(path, fps=1), MAX_FRAMES)], None
    return [frame.image for frame in frames], [frame.time_s for frame in frames]


def thinned(items: Iterable[Item], limit: int) -> list[Item]:
    """At most `limit` evenly spaced items, holding no more than that at a time."""
    kept: list[Item] = []
    step = 1
    for index, item in enumerate(items):
        if index % step == 0:
            kept.append(item)
        if len(kept) > limit:
            kept, step = kept[::2], 2 * step
    return kept


def read_clips(path: str | Path, labelled: bool = True) -> list[ClipRow]:
    """The rows of a clips file. With `labelled`, each must name its person."""
    table = read_table(path, ["person", "sensor"] if labelled else ["sensor"])
    if not len(table):
        raise InputError(f"{path}: it lists no clips.")
    person, sensor, video, csi, tag, device = (
        table.text(name, verbatim=name in ("video", "csi")) if name in table else [""] * len(table)
        for name in ("person", "sensor", "video", "csi", "tag", "device")
    )
    time_s, x_m, y_m = (_optional_numbers(table, name) for name in ("time_s", "x_m", "y_m"))
    rows = []
    for index, (x, y) in enumerate(zip(x_m, y_m, strict=True)):
        place = table.place(index)
        if not sensor[index] or (labelled and not person[index]):
            raise InputError(f"{place}: the {'person' if sensor[index] else 'sensor'} is empty.")
        if not video[index] and not csi[index]:
            raise InputError(f"{place}: a clip needs a path under video, csi or both.")
        if (x is None) != (y is None):
            raise InputError(f"{place}: give both x_m and y_m, or neither.")
        files = [_existing(Path(path).parent, cell, place) for cell in (video[index], csi[index])]
        xy_m = None if x is None or y is None else (x, y)
        details = (place, time_s[index], xy_m, tag[index], device[index])
        rows.append(ClipRow(person[index], sensor[index], files[0], files[1], *details))
    return rows


def _optional_numbers(table: Table, column: str) -> list[float | None]:
    if column not in table:
        return [None] * len(table)
    values = read_times(table, True)[0] if column == "time_s" else table.numbers(column, allow_empty=True)
    return [None if np.isnan(value) else value for value in values.tolist()]


def _existing(folder: Path, cell: str, place: str) -> Path | None:
    if not cell:
        return None
    path = folder / cell.replace("\\", "/")  # as a table made on Windows has it
    if not path.exists():
        raise InputError(f"{place}: there is no file {path}.")
    return path
