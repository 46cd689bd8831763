"""Decoding a video file. A frame keeps its number and its time, whatever is lost before it."""

import heapq
import logging
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.pyav import Pictures, av
from crbtrack.io.video_packets import HIDDEN, Survey, is_bare, opened, packets, survey

SHORT_S = 0.1  # a healthy file may end this far, or a frame, from where its header says
TRIMMED_FRAMES = 4  # a cut without re-encoding drops B-frames from among this many last ones

logger = logging.getLogger(__name__)


class NoFrameRate(InputError):
    """A folder of images or a bare stream that needs to be given its rate."""


class VideoFile:
    def __init__(self, path: Path, fps: float | None) -> None:
        """`fps` serves a bare stream that states no rate."""
        self._path, self._warned, self._uses_stamps = path, set[str](), fps is None
        with opened(path) as (container, stream):
            own = (packet for packet in packets(container) if packet.stream is stream)
            decoder, bare = stream.codec_context, is_bare(container)
            if bare:  # the stream's own decoder has been told FFmpeg's default rate
                decoder = av.CodecContext.create(decoder.name, "r")
            first = next(filter(None, _decoded(decoder, own)), None)
            if first is None:
                raise InputError(f"{path}: not a video that FFmpeg can read, or one with no frames.")
            self.first_image = Pictures()(first)
            self._bare_fps = (fps or float(decoder.framerate or 0)) if bare else None
        if bare and not self._bare_fps:
            raise NoFrameRate(f"{path}: a bare stream that states no frame rate. Give one with --fps.")

    @cached_property
    def survey(self) -> Survey:
        return survey(self._path, self._bare_fps)

    def __iter__(self) -> Iterator[tuple[int, float, np.ndarray]]:
        """Each frame's number, its time from the start, and its image."""
        line, pictures = self.survey.timeline, Pictures()
        number, last, gaps, lost, damaged = 0, -1, 0, 0, self.survey.is_corrupt
        for slot, frame in self._slotted():
            damaged |= frame is None
            if frame is None or slot <= last:
                continue
            if not number:  # a recording may begin between key frames
                last = min(self.survey.first_key, slot) - 1
            absent = int(line.lost[slot] - line.lost[last + (not number)])
            damaged |= absent > 0
            # In a healthy file, a packet that gives no frame is a second field or a hidden reference.
            missed = absent + (slot - last - 1) * damaged
            trimmed = slot == last + 1 and slot >= len(line.time_s) - TRIMMED_FRAMES
            if missed and not (trimmed and missed < TRIMMED_FRAMES and self.survey.is_reordered):
                gaps, lost = gaps + 1, lost + missed
                self._report_gap(number + 1, missed, line.time_s[slot])
            number, last = number + missed + 1, slot
            if line.moved[slot] and self._uses_stamps:
                fault = f"frame {number}'s time stamp is not after the last one, so it is moved on."
                self._warn("order", f"{fault} If the stamps are wrong, give the frame rate with --fps.")
            yield number, float(line.time_s[slot]), pictures(frame)
        if gaps > 1:
            self._warn("gaps", f"in all, {lost:,} frames are lost, in {gaps:,} places.")
        if self.survey.is_corrupt and not line.is_steady:
            self._warn("gap", "it is damaged, and as its rate varies, any lost frames cannot be counted.")
        self._check_end(number, last, damaged)

    def _slotted(self) -> Iterator[tuple[int, Any]]:
        """Each frame and its slot. A frame of None stands for an error."""
        slots, waiting = iter(self.survey.slots), list[int]()

        def labelled(own: Iterable[Any]) -> Iterator[Any]:
            for packet in own:
                if (slot := next(slots, None)) is None:
                    return  # the file has grown since its survey
                packet.pts = packet.dts = int(slot)  # the decoder hands it on to the packet's frame
                if not self.survey.knows_order and slot >= self.survey.first_key:
                    heapq.heappush(waiting, int(slot))
                yield packet

        with opened(self._path, self.survey.by_index) as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            own = (packet for packet in packets(container) if packet.stream is stream)
            for frame in _decoded(stream.codec_context, labelled(own)):
                slot = HIDDEN if frame is None or frame.pts is None else frame.pts
                if waiting and (frame is None or slot >= self.survey.first_key):
                    slot = heapq.heappop(waiting)
                yield slot, frame

    def _report_gap(self, first: int, count: int, until_s: float) -> None:
        which = f"frames {first:,} to {first + count - 1:,} are" if count > 1 else f"frame {first:,} is"
        cause = "It is damaged, or its recorder dropped some. Later frames keep their numbers and times."
        self._warn("gap", f"{which} lost, before {until_s:.1f} s. {cause}")

    def _check_end(self, number: int, last: int, damaged: bool) -> None:
        line, missing_s = self.survey.timeline, self.survey.missing_s
        unread = (len(line.time_s) - 1 - last) * damaged
        if missing_s > max(SHORT_S, 1.5 * line.period_s):
            found = f"its header promises {number + unread + round(missing_s / line.period_s):,} frames"
        elif unread:
            found = f"it holds {number + unread:,} frames"
        else:
            return
        end = f"but the last that could be read is frame {number:,}, at {line.time_s[last]:.1f} s"
        self._warn("short", f"{found}, {end}. It seems to be cut short or damaged.")

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            logger.warning("%s: %s", self._path, message)


def _decoded(decoder: Any, own: Iterable[Any]) -> Iterator[Any]:
    """The packets' frames, and None for each packet that is damaged."""
    for packet in chain(own, [None]):
        try:
            yield from decoder.decode(packet)
        except av.FFmpegError:
            yield None
