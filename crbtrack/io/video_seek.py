"""Picking frames out of a long video by their numbers, without decoding the stretches between them."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.io.frames import images_in
from crbtrack.io.pyav import Pictures, av
from crbtrack.io.video import read_image
from crbtrack.io.video_file import VideoFile
from crbtrack.io.video_packets import HIDDEN, opened, packets


class Seeker:
    """Frames are numbered as `Video` numbers them. Ask in rising order, as going back starts afresh.

    `last_frame` is the last number in an earlier pass, which shows whether each packet is a frame.
    """

    def __init__(self, path: Path, fps: float | None = None, last_frame: int | None = None) -> None:
        self._path, self._last_frame = path, last_frame
        self._images = images_in(path) if path.is_dir() else []
        self._file = None if self._images else VideoFile(path, fps)
        self._wanted, self._at = 0, 0
        self._frames: Generator[tuple[int, Any], None, None] | None = None
        self._frame: Any = None
        self._pictures = Pictures()

    def image(self, number: int) -> np.ndarray | None:
        """None if the video lacks that frame."""
        if not self._file:
            return read_image(self._images[number - 1]) if 0 < number <= len(self._images) else None
        if self._frames is None or number < self._wanted:
            self.close()
            self._frames, self._at = self._decoded(self._file), 0
        self._wanted = number
        while self._at < number:
            self._at, self._frame = next(self._frames, (2**62, None))
            if getattr(self._frame, "key_frame", False):  # it may be the only one to state the rotation
                self._pictures(self._frame)
        if self._at != number:
            return None
        return self._frame if isinstance(self._frame, np.ndarray) else self._pictures(self._frame)

    def close(self) -> None:
        if self._frames:
            self._frames.close()

    def _decoded(self, file: VideoFile) -> Generator[tuple[int, Any], None, None]:
        found = file.survey
        numbers = np.arange(len(found.timeline.lost)) + found.timeline.lost
        numbers += 1 - numbers[found.first_key]
        is_plain = (
            not (found.first_key or found.is_corrupt)
            if self._last_frame is None
            else numbers[-1] == self._last_frame
        )
        with opened(self._path, found.by_index) as (container, stream):
            decoder = stream.codec_context
            if not is_plain or (decoder.has_b_frames and not found.knows_order):
                yield from ((number, image) for number, _, image in file)  # only decoding can count these
                return
            decoder.thread_type, waiting = "AUTO", list[Any]()
            own = (packet for packet in packets(container) if packet.stream is stream)
            for slot, packet in zip(found.slots.tolist(), own, strict=False):
                packet.pts = packet.dts = number = 0 if slot == HIDDEN else int(numbers[slot])
                if packet.is_keyframe and waiting and 0 < number <= self._wanted:
                    waiting.clear()
                    yield from _frames(decoder, [None])
                    decoder.flush_buffers()
                waiting.append(packet)
                if number >= self._wanted:
                    yield from _frames(decoder, waiting)
                    waiting.clear()
            yield from _frames(decoder, [*waiting, None])


def _frames(decoder: Any, own: list[Any]) -> Generator[tuple[int, Any], None, None]:
    for packet in own:
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            continue
        yield from ((frame.pts or 0, frame) for frame in frames)
