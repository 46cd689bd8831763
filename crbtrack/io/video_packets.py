"""What a video file's packets say about its frames. They are read in one quick pass, with no decoding."""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.pyav import av, open_input, video_stream
from crbtrack.io.video_timeline import Timeline, timeline

MOST_BAD_READS = 300  # in a row, after which the rest of a file is given up
USUAL_FPS = 25.0  # where a file with time stamps states no rate, this spaces frames that lack one
IMAGES = ("_pipe", "image2")  # how the names end of FFmpeg's formats for pictures, alone or joined
STRAY_SHARE = 0.02  # in a transport stream, so few packets with no stamp are the remains of damage
HIDDEN = -1  # in place of the slot of a packet that is decoded but not shown


class Survey(NamedTuple):
    timeline: Timeline
    slots: np.ndarray
    """By packet."""
    first_key: int
    """The slot of the first key frame."""
    knows_order: bool
    """Whether packets say when their frames are shown. If not, a packet's slot is only its own turn."""
    is_reordered: bool
    is_corrupt: bool
    missing_s: float
    """How much longer than its packets the header says that the file is."""
    by_index: bool
    """Whether the packets were found through an AVI's index, and must be again."""


@contextmanager
def opened(path: Path, by_index: bool = False) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream."""
    refusal = InputError(f"{path}: not a video that FFmpeg can read, or one with no frames.")
    path.open("rb").close()  # so that a file that may not be read is reported as that
    options = {"fflags": "+sortdts"} if by_index else {}
    try:
        container = open_input(f"file:{path}", options=options)  # a colon in a name is no protocol
    except av.FFmpegError:
        raise refusal from None
    with container:
        stream = video_stream(container)
        if stream is None or container.format.name == "tty":  # FFmpeg would draw a text file
            raise refusal
        yield container, stream


def packets(container: Any) -> Iterator[Any]:
    """Of every stream, and on past damage."""
    bad_reads = 0
    while bad_reads < MOST_BAD_READS:
        try:
            for packet in container.demux():
                if packet.size:
                    bad_reads = 0
                    yield packet
            return
        except av.FFmpegError:
            bad_reads += 1
        except IndexError:  # PyAV, at the end of a file in which damage has made up a stream
            return


def is_bare(container: Any) -> bool:
    """Whether it has no time stamps, so that FFmpeg would make some up."""
    name = container.format.name
    return bool(container.format.flags & av.format.Flags.no_timestamps.value) or name.endswith(IMAGES)


def survey(path: Path, bare_fps: float | None, by_index: bool = False) -> Survey:
    """A bare stream's frames are spaced at `bare_fps`."""
    rows, is_corrupt, ends = array("d"), False, dict[int, int]()
    with opened(path, by_index) as (container, stream):
        for packet in packets(container):
            index, pts, dts = packet.stream.index, packet.pts, packet.dts
            if (stamp := dts if pts is None else pts) is not None:
                ends[index] = max(ends.get(index, 0), stamp + (packet.duration or 0))
            if index == stream.index:
                rows.extend(np.nan if each is None else each for each in (pts, dts))
                rows.extend((packet.is_keyframe, packet.is_discard))
                is_corrupt |= packet.is_corrupt
        kind, missing_s = container.format.name.split(",")[0], _missing_s(container, stream, ends)
        period_s, tick_s = 1 / float(bare_fps or stream.guessed_rate or USUAL_FPS), float(stream.time_base)
    table = np.reshape(rows, (-1, 4))
    unstamped, kept = np.isnan(table[:, 0]), table[:, 3] == 0  # an edit list hides what was trimmed off
    if kind == "mpegts" and unstamped.mean() < STRAY_SHARE:
        kept &= ~unstamped
    shown, decoded, keys, _ = table[kept].T
    knows_order = not (bare_fps or kind == "avi" or np.isnan(shown).any())
    stamps_s = (shown if knows_order else decoded) * tick_s
    if bare_fps or np.isnan(stamps_s).all():
        stamps_s = np.arange(len(keys)) * period_s
    line = timeline(_filled(stamps_s, period_s), period_s, lists_every_frame=kind == "mov")
    slots = np.full(len(table), HIDDEN)
    slots[kept] = line.slots
    first_key, is_reordered = int(line.slots[np.argmax(keys)]), bool((np.diff(line.slots) < 0).any())
    found = Survey(line, slots, first_key, knows_order, is_reordered, is_corrupt, missing_s, by_index)
    if kind == "avi" and missing_s > period_s / 2 and not by_index:
        # An AVI's frames are only counted, so damage shifts them. Its index knows better, if it is whole.
        return min(found, survey(path, bare_fps, by_index=True), key=lambda each: each.missing_s)
    return found


def _filled(stamps_s: np.ndarray, period_s: float) -> np.ndarray:
    """A packet with no stamp is put in step with its neighbours."""
    known, beat_s = np.flatnonzero(~np.isnan(stamps_s)), np.arange(len(stamps_s)) * period_s
    guesses_s = beat_s + np.interp(np.arange(len(stamps_s)), known, (stamps_s - beat_s)[known])
    return np.where(np.isnan(stamps_s), guesses_s, stamps_s)


def _missing_s(container: Any, stream: Any, ends: dict[int, int]) -> float:
    """Only these formats state a length; FFmpeg guesses the others'."""
    ends_s = {index: end * float(container.streams[index].time_base or 0) for index, end in ends.items()}
    match container.format.name.split(",")[0]:
        case "avi" | "mov" as kind:
            length = stream.frames if kind == "avi" else stream.duration
            return (length or 0) * float(stream.time_base) - ends_s.get(stream.index, 0)
        case "matroska" | "flv":  # it is the longest stream's, which may be the sound
            return (container.duration or 0) / av.time_base - max(ends_s.values(), default=0)
    return 0.0
