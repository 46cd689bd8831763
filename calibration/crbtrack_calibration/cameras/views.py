"""Gathering distinct views of a board from images, folders and videos."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.video import IMAGE_SUFFIXES, Video, read_image
from crbtrack.io.video_file import NoFrameRate
from crbtrack.io.video_packets import USUAL_FPS
from crbtrack_calibration.cameras.boards import Board, Chessboard, Corners
from crbtrack_calibration.cameras.intrinsics import size_text

VIDEO_STEP_S = 0.3  # a hand-held board takes about this long to reach a new pose
MOST_VIDEO_FRAMES = 300  # a long video is searched more thinly
MAX_VIEWS = 60  # more add time, and next to no accuracy
SAME_POSE = 0.005  # of the frame's diagonal: a board whose outline moved less is a repeat


class View(NamedTuple):
    name: str
    corners: Corners


@dataclass
class Views:
    size_px: tuple[int, int]
    found: list[View] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    """The images in which no board was found."""
    repeats: int = 0
    """Views left out for being too like the others."""


def first_frame(path: str | Path) -> np.ndarray:
    """An image, or the first frame of a video or of a folder of images."""
    if Path(path).suffix.lower() in IMAGE_SUFFIXES:
        return read_image(path)
    return Video(path, fps=1).first_image


def read_frames(paths: Iterable[str | Path]) -> Iterator[tuple[str, np.ndarray]]:
    """Each image, and a video's frames a moment apart, with a name for messages."""
    for path in map(Path, paths):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            yield str(path), read_image(path)
        elif path.is_dir():
            yield from ((f"{path}, image {frame.number}", frame.image) for frame in Video(path, fps=1))
        else:
            try:
                video = Video(path)
            except NoFrameRate:  # the rate only thins the frames out
                video = Video(path, USUAL_FPS)
            step = max(round(VIDEO_STEP_S * video.fps), video.frame_count // MOST_VIDEO_FRAMES, 1)
            chosen = (frame for frame in video if (frame.number - 1) % step == 0)
            yield from ((f"{path}, frame {frame.number}", frame.image) for frame in chosen)


def find_views(frames: Iterable[tuple[str, np.ndarray]], board: Board) -> Views:
    views, first = None, None
    for name, image in frames:
        size_px = (image.shape[1], image.shape[0])
        views, first = views or Views(size_px), first or (name, image)
        if size_px != views.size_px:
            raise InputError(
                f"{name} is {size_text(size_px)}, but {first[0]} is {size_text(views.size_px)}. "
                "Use one camera's images, at the size of the video that you will track."
            )
        if (corners := board.find(image)) is None:
            views.missed.append(name)
        else:
            views.found.append(View(name, corners))
    if views is None or first is None:
        raise InputError("Give some images or a video of the board.")
    if not views.found:
        others = f" or the {len(views.missed) - 1} after it" if len(views.missed) > 1 else ""
        raise InputError(f"No {board} was found in {first[0]}{others}. {why_not_found(board, first[1])}")
    distinct = _most_varied(views.found, float(np.hypot(*views.size_px)))
    return replace(views, found=distinct, repeats=len(views.found) - len(distinct))


def why_not_found(board: Board, image: np.ndarray) -> str:
    if not isinstance(board, Chessboard):
        return "Check the count of squares (columns x rows), --dictionary and --marker-m, or move it closer."
    if min(board.columns, board.rows) > 3:
        smaller = replace(board, columns=board.columns - 1, rows=board.rows - 1)
        if smaller.find(image) is not None:
            return f"Count inner corners, not squares: there is one of {smaller.columns}x{smaller.rows}."
    return "Count its inner corners, not its squares, and keep all of it in view, with a white margin."


def _most_varied(views: list[View], diagonal_px: float) -> list[View]:
    """Take the view least like those already taken, until the rest are repeats."""
    shapes = np.array([_shape(view.corners.pixels) for view in views]) / diagonal_px
    taken, gaps = [0], np.full(len(views), np.inf)
    while len(taken) < MAX_VIEWS:
        gaps = np.minimum(gaps, np.abs(shapes - shapes[taken[-1]]).max(axis=1))
        if gaps.max() < SAME_POSE:
            break
        taken.append(int(gaps.argmax()))
    return [views[index] for index in sorted(taken)]


def _shape(pixels: np.ndarray) -> np.ndarray:
    """How far the corners reach in each of 16 directions, which does not depend on their order."""
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return (pixels @ [np.cos(angles), np.sin(angles)]).max(axis=0)
