"""What a sensor reports about one person: when, where, and what they looked like."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.io.clips import Clip, ClipRow
from crbtrack.radio.ids import id_key
from crbtrack.reid.embedding import Embedding

CAMERA_RADIUS_M = 0.4  # how far two calibrated cameras usually disagree about where a person stands
ROUTER_RADIUS_M = 3.0  # a router senses a person anywhere in a small room


@dataclass(frozen=True, eq=False)
class Visit:
    """A person's stay with one sensor, sampled at one time or more."""

    sensor: str
    time_s: np.ndarray
    """(n,), rising."""
    xy_m: np.ndarray | None = None
    """(n, 2) on the floor."""
    radius_m: float = CAMERA_RADIUS_M
    """The usual error of `xy_m`."""
    on_camera: bool = True
    """A camera sees each person once, so two of its visits at one time are two people."""
    boxes: np.ndarray | None = None
    """(n, 4) in the camera's frame, which join up its tracks even if it is not calibrated."""
    floor: str | None = None

    @property
    def start_s(self) -> float:
        return float(self.time_s[0])

    @property
    def end_s(self) -> float:
        return float(self.time_s[-1])


@dataclass(frozen=True, eq=False)
class Sighting:
    """One person, as a camera, a router or a pair of them saw them. All but the sensor may be left out."""

    sensor: str
    time_s: ArrayLike | None = None
    """One time, or several from first to last."""
    clip: Clip = field(default_factory=Clip)
    xy_m: ArrayLike | None = None
    """One place on the floor, or one for each time. For a router, its own."""
    tag: str = ""
    radius_m: float | None = None
    embedding: Embedding | None = None
    """The clip's vectors, if they are already worked out."""
    source: str = ""
    """The path of its video, or else its CSI, kept so that a match can be shown."""

    @classmethod
    def of_row(cls, row: ClipRow) -> "Sighting":
        clip, source = row.load(), row.video or row.csi
        time_s = (
            None
            if row.time_s is None
            else [row.time_s, row.time_s + (clip.csi.duration_s if clip.csi else 0)]
        )
        return cls(
            row.sensor,
            time_s,
            clip,
            row.xy_m,
            id_key(row.tag),
            source=str(source.resolve()) if source else "",
        )

    def visit(self, on_camera: bool) -> Visit | None:
        if self.time_s is None:
            return None
        time_s = np.array(self.time_s, float, ndmin=1)
        if time_s.ndim > 1 or not len(time_s) or not np.isfinite(time_s).all() or (np.diff(time_s) < 0).any():
            raise InputError(
                f"A sighting's time_s must be one finite time, or rising ones, not {self.time_s}."
            )
        radius_m = self.radius_m or (CAMERA_RADIUS_M if on_camera else ROUTER_RADIUS_M)
        if not 0 < radius_m < math.inf:
            raise InputError(f"A sighting's radius_m must be above 0, not {radius_m}.")
        xy_m = None if self.xy_m is None else np.array(self.xy_m, float)
        if xy_m is not None:
            if xy_m.shape not in ((2,), (len(time_s), 2)) or not np.isfinite(xy_m).all():
                raise InputError("A sighting's xy_m must be one finite x and y, or a pair for each time.")
            xy_m = np.broadcast_to(xy_m, (len(time_s), 2))
        return Visit(self.sensor, time_s, xy_m, radius_m, on_camera)
