"""Recording a live run as a folder. Each of its pieces is a whole recording."""

import json
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crbtrack.errors import InputError
from crbtrack.io.atomic import write_text
from crbtrack.io.readings_file import position_columns
from crbtrack.io.rotation import Keeper, Rotated
from crbtrack.io.row_stream import RowStream
from crbtrack.io.writing import file_stems
from crbtrack.radio.readings import Heard, Readings
from crbtrack.running.live import Moment
from crbtrack.site import Site

if TYPE_CHECKING:
    from crbtrack.io.video_writer import VideoWriter

MANIFEST, STEPS, READINGS, FORMAT_VERSION = "recording.json", "steps.csv", "readings.csv", 1
STEP_COLUMNS = ("time_s", "camera", "frame", "clock_step_s")
NOMINAL_FPS = 30  # each frame has its own time stamp

Write = Callable[[Moment], None]


def recorded(
    moments: Iterable[Moment],
    folder: Path,
    site: Site,
    cameras: Iterable[str] = (),
    keeper: Keeper | None = None,
) -> Generator[Moment, None, None]:
    """Pass the moments on, and write each once it has been used, so that recording delays no result."""
    if (folder / MANIFEST).exists():
        raise InputError(f"{folder} already holds a recording.")
    with ExitStack() as stack:
        begin = partial(_piece, folder, site, file_stems(cameras))
        pieces = Rotated(keeper or stack.enter_context(Keeper(0)), folder, "recording", begin)
        stack.enter_context(pieces)
        for moment in moments:
            yield moment
            pieces.writer()(moment)


@contextmanager
def _piece(folder: Path, site: Site, stems: dict[str, str], pieces: Rotated[Write]) -> Iterator[Write]:
    readings: RowStream | None = None
    videos: dict[str, VideoWriter] = {}

    def table(name: str, header: Iterable[str]) -> RowStream:
        rows = stack.enter_context(RowStream(folder / name, list(header)))
        pieces.claim(rows.path, rows.growing_as)
        return rows

    def write(moment: Moment) -> None:
        nonlocal readings
        if moment.heard:
            columns = _columns(moment.heard, site, moment.time_s)
            readings = readings or table(READINGS, columns)
            readings.write(zip(*columns.values(), strict=True))
        for camera, frame in moment.frames.items():
            video = videos[camera] = videos.get(camera) or stack.enter_context(_video(folder / stems[camera]))
            video.write(frame.image, frame.time_s)
            pieces.claim(video.path, video.growing_as)
        shown: list[tuple[object, object]] = [(name, frame.number) for name, frame in moment.frames.items()]
        steps.write((moment.time_s, *cells, moment.clock_step_s) for cells in shown or [(None, None)])

    write_text(
        folder / MANIFEST, json.dumps({"format_version": FORMAT_VERSION, "cameras": list(stems)}) + "\n"
    )
    with ExitStack() as stack:
        steps = table(STEPS, STEP_COLUMNS)
        pieces.claim(folder / MANIFEST)
        yield write
    for video in videos.values():
        pieces.claim(video.path)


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


def _video(path_without_suffix: Path) -> "VideoWriter":
    from crbtrack.io.video_writer import VideoWriter

    return VideoWriter(path_without_suffix, NOMINAL_FPS, keep_partial=True, faithful=True)
