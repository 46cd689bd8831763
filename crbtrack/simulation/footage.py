"""A scene as the files that `track` and `evaluate` read: videos, MOT labels and first boxes."""

from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from pathlib import Path

import numpy as np

from crbtrack.geometry.boxes import MIN_START_SIDE_PX
from crbtrack.geometry.person import share_in_frame
from crbtrack.io.row_stream import RowStream
from crbtrack.io.video_writer import VideoWriter
from crbtrack.io.writing import file_stem, write_table
from crbtrack.simulation.scene import Scene, Shot

STARTS, LABEL_IDS = "starts.csv", "label-ids.csv"
SCORED_IN_FRAME = 0.5  # a person who is less in the frame than this is flagged 0, so that scores ignore them
START_VISIBLE = 0.99


def video_name(camera_id: str) -> str:
    return f"{file_stem(camera_id)}.mp4"


def labels_name(camera_id: str) -> str:
    return f"{file_stem(camera_id)}-labels.txt"


def footage_names(camera_ids: Iterable[str]) -> list[str]:
    return [STARTS, LABEL_IDS, *(name(camera) for camera in camera_ids for name in (video_name, labels_name))]


def write_footage(
    scene: Scene,
    folder: Path,
    tags: Collection[str],
    fps: float,
    duration_s: float,
    start_s: float = 0.0,
    watch: Callable[[Iterable[Shot], str, int], Iterable[Shot]] = lambda shots, *_: shots,
) -> None:
    """The walkers named in `tags` get a first box in each camera, when it first sees the whole of them.

    A label row is frame, id, x, y, w, h, flag, class and visible share, as in MOT17. `watch` shows progress.
    """
    ids = {name: number for number, name in enumerate(scene.walkers, 1)}
    starts: dict[tuple[str, str], tuple[object, ...]] = {}
    for camera_id, camera in scene.site.cameras.items():
        shots = watch(scene.film(camera_id, fps, duration_s, start_s), camera_id, round(fps * duration_s))
        rows = RowStream(folder / labels_name(camera_id), None)
        with VideoWriter(folder / file_stem(camera_id), fps, for_browser=False) as video, closing(rows):
            for number, _, image, labels in shots:
                video.write(image)
                for name, (box, visible, _) in labels.items():
                    flag = int(share_in_frame(camera, np.array(box)) >= SCORED_IN_FRAME)
                    rows.write([(number, ids[name], *box, flag, 1, visible)])
                    if name in tags and visible >= START_VISIBLE and min(box.size) > MIN_START_SIDE_PX:
                        starts.setdefault((name, camera_id), (name, camera_id, number, *box))
        rows.finish()
    write_table(folder / STARTS, ["tag", "camera", "frame", *"xywh"], starts.values())
    write_table(folder / LABEL_IDS, ["id", "tag"], ((ids[tag], tag) for tag in tags))
