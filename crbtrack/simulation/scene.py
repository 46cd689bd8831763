"""A rendered scene: walkers, walls and occluders as a site's cameras see them, with the true boxes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import share_in_frame
from crbtrack.opencv import cv2
from crbtrack.simulation.backdrop import Backdrop, Occluder, trace_backdrop
from crbtrack.simulation.figures import Walker, draw_figure
from crbtrack.simulation.walks import LONGEST_WALK_S, Walk, random_walk
from crbtrack.site import Site

WALL_GAP_M = 1.0  # between the area's bounds and the walls
POSES_AT_ONCE = 256
NOISE_SLACK_PX = 64  # each frame's noise is one sheet, shifted by up to this


class Label(NamedTuple):
    """One person in one frame. Someone behind a block or a person has one too, but not behind a wall."""

    box: Box
    """Round the whole body, uncut by the frame."""
    visible: float
    """The share of the body that is in the frame and not hidden."""
    xy_m: tuple[float, float]


class Shot(NamedTuple):
    """Begins like `io.video.Frame`."""

    number: int
    time_s: float
    image: np.ndarray
    labels: dict[str, Label]


class _Still(NamedTuple):
    """What is the same in each of a camera's frames. The camera is on the plan, with its floor at z = 0."""

    camera: Camera
    storey: int
    backdrop: Backdrop
    grain: np.ndarray


class Scene:
    """`noise` is the sensor's, in grey levels. `light` gives the brightness at a time, with 1 as normal."""

    def __init__(
        self,
        site: Site,
        walkers: Mapping[str, Walker],
        occluders: Sequence[Occluder] = (),
        noise: float = 2.0,
        light: Callable[[float], float] | None = None,
        seed: int = 0,
    ) -> None:
        self.site, self.walkers, self.occluders = site, walkers, occluders
        self.noise, self.light, self.seed = noise, light, seed
        self._stills: dict[str, _Still] = {}

    def film(self, camera_id: str, fps: float, duration_s: float, start_s: float = 0.0) -> Iterator[Shot]:
        times = start_s + np.arange(round(duration_s * fps)) / fps
        for first in range(0, len(times), POSES_AT_ONCE):
            batch = times[first : first + POSES_AT_ONCE]
            joints = {name: walker.joints(batch) for name, walker in self.walkers.items()}
            for index, time_s in enumerate(batch.tolist()):
                poses = {name: poses[index] for name, poses in joints.items()}
                yield Shot(first + index + 1, time_s, *self._draw(camera_id, time_s, poses))

    def render(self, camera_id: str, time_s: float) -> tuple[np.ndarray, dict[str, Label]]:
        """The BGR image, and a label for each walker in its frame. The same call gives the same image."""
        return self._draw(camera_id, time_s, {name: one.joints(time_s) for name, one in self.walkers.items()})

    def _draw(
        self, camera_id: str, time_s: float, poses: Mapping[str, np.ndarray]
    ) -> tuple[np.ndarray, dict[str, Label]]:
        camera, storey, backdrop, grain = self._still(camera_id)
        places = {
            name: walker.walk.at(time_s)
            for name, walker in self.walkers.items()
            if walker.walk.storey_at(time_s, self.site.sheet) == storey
        }
        ranges = {name: math.dist(xy, camera.position_m[:2]) for name, xy in places.items()}
        present = sorted((name for name in ranges if math.isfinite(ranges[name])), key=ranges.__getitem__)
        image, owner, drawn = backdrop.image.copy(), np.zeros(backdrop.clear_m.shape, np.uint16), []
        for number, name in enumerate(reversed(present), 1):
            if figure := draw_figure(camera, self.walkers[name], poses[name]):
                pixels = figure.pixels * (backdrop.clear_m[figure.window] > ranges[name])[..., None]
                behind = cv2.multiply(image[figure.window], 255 - pixels[..., [3, 3, 3]], scale=1 / 255)
                image[figure.window] = cv2.add(behind, pixels[..., :3])
                owner[figure.window][pixels[..., 3] > 127] = number
                if camera.is_clear(places[name]):
                    drawn.append((number, name, figure))
        labels = {}
        for number, name, (box, window, pixels) in drawn:
            clear = int((owner[window] == number).sum()) / max(int((pixels[..., 3] > 127).sum()), 1)
            x, y = places[name].tolist()
            labels[name] = Label(box, float(clear * share_in_frame(camera, np.array(box))), (x, y))
        rng = np.random.default_rng([self.seed, abs(round(time_s * 1e4))])
        (top, left), (width, height) = rng.integers(NOISE_SLACK_PX, size=2), camera.size_px
        gain = self.light(time_s) if self.light else 1.0
        return cv2.addWeighted(image, gain, grain[top : top + height, left : left + width], 1, -128), labels

    def _still(self, camera_id: str) -> _Still:
        if camera_id not in self._stills:
            floor = self.site.view(camera_id).floor
            storey = self.site.sheet.storey_of(floor)
            camera, plan = self.site.on_floor(floor).camera(camera_id), self.site.sheet.plans[storey]
            room = np.add(plan.bounds, WALL_GAP_M * np.array([-1, -1, 1, 1])).tolist()
            blocks = [block for block in self.occluders if block.floor in (None, floor)]
            walls = [wall for wall in self.site.building.walls if wall.floor in (None, floor)]
            shape = (*np.add(camera.size_px[::-1], NOISE_SLACK_PX), 3)
            grain = np.random.default_rng(self.seed).standard_normal(shape, np.float32) * self.noise + 128
            self._stills[camera_id] = _Still(
                camera,
                storey,
                trace_backdrop(camera, room, blocks, self.seed, walls),
                np.rint(grain).clip(0, 255).astype(np.uint8),
            )
        return self._stills[camera_id]


def crowd_scene(site: Site, walks: Mapping[str, Walk], bystanders: int, rng: np.random.Generator) -> Scene:
    """Random people on these walks, and others who wander meanwhile. The floors' holes become blocks."""
    if not site.cameras:
        raise InputError(f"{site.name}: this needs a calibrated [[camera]].")
    spans = np.array([walk.span_s for walk in walks.values()])
    if np.ptp(spans) > LONGEST_WALK_S:
        raise InputError(f"The walks span {np.ptp(spans):g} s, and a scene {LONGEST_WALK_S:g} s at most.")
    others = {
        f"bystander {number + 1}": random_walk(site, np.ptp(spans), rng, start_s=spans.min())
        for number in range(bystanders)
    }
    walkers = {name: Walker.random(walk, rng) for name, walk in {**walks, **others}.items()}
    blocks = [
        Occluder(hole.bounds, floor=floor.id if len(site.floors) > 1 else None)
        for floor, plan in zip(site.floors, site.sheet.plans, strict=True)
        for part in shapely.get_parts(plan)
        for hole in part.interiors
    ]
    return Scene(site, walkers, blocks)
