"""Turning a tracker's boxes and their video into evidence: where each track went, and how it looked."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import shared_area
from crbtrack.geometry.camera import Camera
from crbtrack.io.clips import Clip, crop
from crbtrack.io.tables import identified
from crbtrack.io.video import Frame
from crbtrack.reid.embedding import VIDEO, Embedder
from crbtrack.reid.models import embed_clip
from crbtrack.reid.sighting import CAMERA_RADIUS_M, Visit

CLIP_S = 5.0  # a track is described in pieces this long, so that few crops are held at a time
CROP_EVERY_S = 0.25  # nearer frames look the same
BREAK_S = 1.0  # unseen for longer, a track's person may have been anywhere
MOST_HIDDEN = 0.25  # of a box, by nearer people, for it to show its own person
LEAST_CROP_PX = 4
NAMED = 0.95  # with less, the radio often has the wrong one of two people who walk together
RULED_OUT = 0.05  # with less chance of a tag than this, looks cannot make a track its wearer's
FOOT_ERROR = 0.04  # of a box's height: how far its bottom edge is from the feet


@dataclass(eq=False)
class Tracklet:
    """The boxes that have one id in one camera's MOT file."""

    camera: str
    track: int
    visits: list[Visit] = field(default_factory=list)
    looks: list[np.ndarray] = field(default_factory=list)
    """A vector for each piece, in order, whose length is the number of its clear crops."""
    tags: dict[str, float] = field(default_factory=dict)
    """Those that the radio puts on it, and their chances."""
    ruled_out: set[str] = field(default_factory=set)
    """Those that the radio puts elsewhere."""

    def note_radio(self, chances: Mapping[str, float], threshold: float) -> None:
        """`chances` are those of the tags that were followed at the time."""
        self.tags = {tag: chance for tag, chance in chances.items() if chance >= max(threshold, NAMED)}
        self.ruled_out = {tag for tag, chance in chances.items() if chance < RULED_OUT}


@dataclass
class _Piece:
    time_s: list[float] = field(default_factory=list)
    boxes: list[np.ndarray] = field(default_factory=list)
    clear: dict[float, np.ndarray] = field(default_factory=dict)
    hidden: dict[float, np.ndarray] = field(default_factory=dict)
    cropped_s: float = -np.inf
    scene: np.ndarray | None = None


def read_tracklets(
    name: str, rows: np.ndarray, frames: Iterable[Frame], embedder: Embedder, camera: Camera | None = None
) -> list[Tracklet]:
    """From one camera's MOT rows (frame, id, x, y, w, h, ...), in one pass over its video."""
    rows = identified(rows, f"The tracks of camera {name!r}")
    _check_rows(name, rows)
    tracklets = {int(track): Tracklet(name, int(track)) for track in np.unique(rows[:, 1])}
    pieces: dict[int, _Piece] = {}

    def finish(track: int) -> None:
        piece, tracklet = pieces.pop(track), tracklets[track]
        tracklet.visits.append(_visit(name, np.array(piece.time_s), np.array(piece.boxes), camera))
        if (crops := piece.clear or piece.hidden) and VIDEO in embedder.spaces:
            clip = Clip(list(crops.values()), frame_times_s=list(crops), scene=piece.scene)
            tracklet.looks.append(embed_clip(embedder, clip)[VIDEO] * (len(piece.clear) or 0.1))

    for frame, present in _with_rows(name, frames, rows):
        if camera:
            camera.check_frame(frame.image, f"The video of camera {name!r}")
        for track, piece in list(pieces.items()):
            if frame.time_s - piece.time_s[0] >= CLIP_S or frame.time_s - piece.time_s[-1] > BREAK_S * 1.001:
                finish(track)
        boxes = present[:, 2:6]
        nearer = (boxes[:, 1] + boxes[:, 3])[:, None] < boxes[:, 1] + boxes[:, 3]
        hidden = (shared_area(boxes[:, None], boxes) * nearer).sum(axis=1) / boxes[:, 2:].prod(axis=1)
        for track, box, share in zip(present[:, 1].astype(int).tolist(), boxes, hidden, strict=True):
            piece = pieces.setdefault(track, _Piece())
            piece.time_s.append(frame.time_s)
            piece.boxes.append(box)
            if frame.time_s - piece.cropped_s >= CROP_EVERY_S:
                piece.cropped_s, piece.scene, image = frame.time_s, frame.image, crop(frame.image, box)
                if min(image.shape[:2]) >= LEAST_CROP_PX:
                    (piece.clear if share <= MOST_HIDDEN else piece.hidden)[frame.time_s] = image
    for track in list(pieces):
        finish(track)
    return list(tracklets.values())


def _check_rows(name: str, rows: np.ndarray) -> None:
    """Refuse rows that are not tracks."""
    _, first, counts = np.unique(rows[:, :2], axis=0, return_index=True, return_counts=True)
    faults = {
        "frames count from 1, and frames and ids are whole numbers": (rows[:, 0] < 1)
        | (rows[:, :2] % 1).any(axis=1),
        "a box must be finite, and wider and higher than 0": ~np.isfinite(rows[:, :6]).all(axis=1)
        | (rows[:, 4:6] <= 0).any(axis=1),
        "this id is twice in one frame. These must be tracks, not detections": np.isin(
            np.arange(len(rows)), first[counts > 1]
        ),
    }
    for cause, bad in faults.items():
        if bad.any():
            frame, track = rows[bad][0, :2]
            raise InputError(f"The tracks of camera {name!r}, frame {frame:g}, id {track:g}: {cause}.")


def _with_rows(name: str, frames: Iterable[Frame], rows: np.ndarray) -> Iterator[tuple[Frame, np.ndarray]]:
    rows, last = rows[np.argsort(rows[:, 0], kind="stable")], 0
    numbers = np.ascontiguousarray(rows[:, 0])
    for frame in frames:
        end, last = int(np.searchsorted(numbers, frame.number, "right")), frame.number
        yield frame, rows[np.searchsorted(numbers, frame.number) : end]  # a lost frame's rows are passed over
        if end == len(rows):
            return
    if len(rows):
        problem = f"The tracks of camera {name!r} run to frame {numbers[-1]:g}, but its video ends at {last}."
        if numbers[-1] > last + 2:  # some decoders lose a frame or two at the end
            raise InputError(problem)
        logging.getLogger(__name__).warning(problem)


def _visit(name: str, time_s: np.ndarray, boxes: np.ndarray, camera: Camera | None) -> Visit:
    """Placed on the floor by the feet, if the camera is calibrated and sees them."""
    if camera is None:
        return Visit(name, time_s, boxes=boxes)
    feet = boxes[:, :2] + boxes[:, 2:] * [0.5, 1]
    xy_m, lower_m = camera.back_project(np.array([feet, feet + boxes[:, 3:] * [0, FOOT_ERROR]]))
    error_m = np.linalg.norm(xy_m - lower_m, axis=1)
    good = np.isfinite(error_m) & (np.abs(feet[:, 1] - camera.size_px[1]) > 2)  # else the frame cuts the box
    if good.mean() < 0.5:
        return Visit(name, time_s, boxes=boxes)
    xy_m = np.column_stack([np.interp(time_s, time_s[good], xy_m[good, axis]) for axis in (0, 1)])
    radius_m = float(np.hypot(CAMERA_RADIUS_M, np.median(error_m[good])))
    return Visit(name, time_s, xy_m, radius_m, boxes=boxes, floor=camera.floor)
