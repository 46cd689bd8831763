"""Simulated clips of walkers, on video and in WiFi CSI at once.

Each clip has its own clothes, skin and hair, route, room, camera and routers. Only the body and its gait
carry over from one of a person's clips to the next, and even the gait varies a little.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.clips import Clip
from crbtrack.io.csi import write_npz
from crbtrack.io.video_writer import VideoWriter
from crbtrack.io.writing import write_table
from crbtrack.simulation.csi import ADULT_HEIGHT_M, Radio, Room, simulate_csi
from crbtrack.simulation.figures import Clothes, Walker
from crbtrack.simulation.gait import Body
from crbtrack.simulation.pairs_video import film_crops
from crbtrack.simulation.walks import Walk

CLIP_S, FPS = 5.0, 10.0
# Children, adults and the elderly, as ViFi-ReID's own people were.
HEIGHTS_M = (1.25, 1.95)
STEP_SHARES = (0.28, 0.48)  # of the height: from a frail step to a long one
CADENCE_HZ, CADENCE_SPREAD = 1.8, 0.11  # an adult's steps a second, and its relative spread among people
WALK_SPREAD = 0.015  # relative spread of one person's cadence, and of their step, from walk to walk
PACE_WANDER, WANDER_S = 0.02, 4.0  # within a walk, the pace swings by this share over about this period
HEADING_DEG = 30.0  # routes run either way along the room, up to this far off its axis
BEND_RAD_M = 0.1
SURGE = 0.12  # within each step the body speeds up and slows by this share, fastest on both feet
ROUTE_STEP_S = 0.02
ROOM_SIZES_M = ((12.0, 8.0, 2.6), (14.0, 10.0, 3.4))
MAX_CLIPS = 100_000


@dataclass(frozen=True)
class Person:
    body: Body
    cadence_hz: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Person":
        height_m = rng.uniform(*HEIGHTS_M)
        body = replace(Body.random(rng), height_m=height_m, step_m=height_m * rng.uniform(*STEP_SHARES))
        pendulum = math.sqrt(ADULT_HEIGHT_M / height_m)  # shorter legs swing faster
        return cls(body, CADENCE_HZ * pendulum * math.exp(CADENCE_SPREAD * np.clip(rng.normal(), -2, 2)))

    def on_one_walk(self, spread: float, rng: np.random.Generator) -> "Person":
        cadence, step = np.exp(rng.normal(0, spread, 2))
        return Person(replace(self.body, step_m=self.body.step_m * step), self.cadence_hz * cadence)


class Pair(NamedTuple):
    person: str
    sensor: str
    """Names the room, which no other clip shares."""
    clip: Clip
    gait: Person
    """The truth on this walk."""


def simulate_pairs(
    people: int, clips: int, seed: int = 0, radio: Radio | None = None, walk_spread: float = WALK_SPREAD
) -> Iterator[Pair]:
    """`clips` for each of `people`. Another seed gives other people, with other names."""
    if min(people, clips) < 1 or people * clips > MAX_CLIPS or seed < 0:
        raise InputError(f"Simulate from 1 to {MAX_CLIPS} clips in all, with a seed of 0 or more.")
    for number in range(people):
        name, person = f"sim{seed}-{number + 1:04d}", Person.random(np.random.default_rng([seed, number, 0]))
        for take in range(1, clips + 1):
            rng = np.random.default_rng([seed, number, take])
            gait = person.on_one_walk(walk_spread, rng)
            yield Pair(name, f"room-{name}-{take}", _record(gait, radio or Radio(), rng), gait)


def write_pairs(pairs: Iterable[Pair], folder: str | Path) -> Path:
    """Write each pair's video and CSI, and the clips file that lists them. Returns that file."""
    table, rows = Path(folder) / "clips.csv", []
    if table.parent.is_dir() and table.exists():
        raise InputError(f"{table}: it exists already. Choose another folder.")
    for person, sensor, clip, _ in pairs:
        with VideoWriter(table.parent / sensor, FPS, for_browser=False) as video:
            for frame in clip.frames:
                video.write(frame)
        assert clip.csi is not None
        write_npz(table.parent / f"{sensor}.npz", clip.csi)
        rows.append([person, sensor, video.path.name, f"{sensor}.npz"])
    write_table(table, ["person", "sensor", "video", "csi"], rows)
    return table


def _record(person: Person, radio: Radio, rng: np.random.Generator) -> Clip:
    room = _random_room(rng)
    length_m, width_m, _ = size_m = room.size_m
    mount_m = [length_m / 2 + rng.uniform(-1.5, 1.5), 0.05, rng.uniform(2.0, 2.5)]
    camera = Camera.looking_at(mount_m, [length_m / 2, width_m / 2, 0.8], (256, 128), fov_deg=130)
    walk = _route(person, size_m, rng)
    time_s = np.arange(round(CLIP_S * FPS)) / FPS
    frames = film_crops(camera, size_m, Walker(walk, person.body, Clothes.random(rng)), time_s, rng)
    csi = simulate_csi(room, radio, person.body, walk, rng).between(0, CLIP_S)
    return Clip(frames, csi, frame_times_s=time_s.tolist())


def _random_room(rng: np.random.Generator) -> Room:
    """The routers stand anywhere along opposite end walls, so people walk between them."""
    size_m = rng.uniform(*ROOM_SIZES_M)
    gaps_m = rng.uniform(0.1, 0.4, 2)
    routers_m = [
        np.array([x_m, rng.uniform(0.5, size_m[1] - 0.5), rng.uniform(0.8, 2.0)])
        for x_m in rng.permutation([gaps_m[0], size_m[0] - gaps_m[1]])
    ]
    return Room(size_m, routers_m[0], routers_m[1], reflection=rng.uniform(0.3, 0.6))


def _route(person: Person, size_m: np.ndarray, rng: np.random.Generator) -> Walk:
    """An arc through the middle of the room. The clip begins at any point of the stride."""
    time_s = np.arange(-rng.uniform(0, 2 / person.cadence_hz), CLIP_S + ROUTE_STEP_S, ROUTE_STEP_S)
    wander = PACE_WANDER * np.sin(2 * np.pi * (time_s / (WANDER_S * rng.uniform(0.7, 1.4)) + rng.random()))
    steps = np.cumsum(person.cadence_hz * (1 + wander) * np.diff(time_s, prepend=time_s[0]))
    along_m = person.body.step_m * (steps - SURGE * np.sin(2 * np.pi * steps) / (2 * np.pi))
    middle = np.searchsorted(time_s, CLIP_S / 2)
    heading = np.pi * rng.integers(2) + np.radians(rng.uniform(-HEADING_DEG, HEADING_DEG))
    heading = heading + rng.uniform(-BEND_RAD_M, BEND_RAD_M) * (along_m - along_m[middle])
    moves_m = np.diff(along_m, prepend=0)[:, None] * np.column_stack([np.cos(heading), np.sin(heading)])
    xy_m = np.cumsum(moves_m, axis=0)
    return Walk(time_s, xy_m - xy_m[middle] + size_m[:2] / 2 + rng.uniform([-0.5, 0], [0.5, 0.5]))
