"""What stands still in a scene: the floor, walls and solid blocks, traced once a camera."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.building import Wall
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.obstacles import MOUNT_M, ON_OUTLINE_M
from crbtrack.opencv import cv2
from crbtrack.simulation.figures import Colour

TEXTURE_PX, TEXTURE_M = 256, 8.0  # the pattern repeats at this size
TILE_M = 1.0
FLOOR_COLOUR, WALL_COLOUR = (150, 160, 166), (196, 192, 182)
PARTITION_COLOUR, POST_COLOUR, GLASS_TINT = (176, 208, 222), (70, 90, 115), (1.08, 1.0, 0.86)
POST_M = 0.07  # each end of a wall is darker for this far, so that a doorway shows
RAY_STEP_PX = 4  # rays between these are interpolated


class Occluder(NamedTuple):
    """A block on the floor, such as a pillar or a shelf."""

    bounds_m: tuple[float, float, float, float]
    """The least x and y, then the greatest."""
    height_m: float = 2.4
    colour: Colour = (95, 125, 160)
    floor: str | None = None
    """In a building, the floor that it stands on. None is each of them."""


class Backdrop(NamedTuple):
    image: np.ndarray
    clear_m: np.ndarray
    """For each pixel, the distance along the floor to the wall or block that it shows; infinite for none."""


def trace_backdrop(
    camera: Camera,
    room_m: Sequence[float],
    occluders: Sequence[Occluder],
    seed: int,
    walls: Sequence[Wall] = (),
) -> Backdrop:
    """The room has these bounds and no ceiling. Its sides are seen from inside only, so they hide nobody.

    `walls` rise out of the picture, as nobody sees over them. The camera is a `Site.view`.
    """
    origin, rays = camera.position_m.astype(np.float32), _rays(camera)
    _, exits = _crossings(origin, rays, room_m, 1e4)
    face, reach = exits.argmin(axis=0), exits.min(axis=0)
    surface = (face != 2).astype(np.uint16)
    for number, occluder in enumerate(occluders, 4):
        entries, exits = _crossings(origin, rays, occluder.bounds_m, occluder.height_m)
        entry = entries.max(axis=0)
        hit = (entry > 0) & (entry < exits.min(axis=0)) & (entry < reach)
        face[hit], reach[hit], surface[hit] = entries[:, hit].argmax(axis=0), entry[hit], number
    for ends in _faces(camera, [wall for wall in walls if not wall.transparent]):
        hit, entry = _meeting(origin, rays, ends, reach)
        face[hit], reach[hit] = np.abs(ends[1] - ends[0]).argmin(), entry[hit]
        to_ends_m = np.linalg.norm(origin[:2] + (entry[hit] * rays[:2, hit]).T - ends[:, None], axis=-1)
        surface[hit] = np.where(to_ends_m.min(axis=0) < POST_M, 3, 2)
    x, y, z = (origin[:, None, None] + reach * rays) * np.float32(TEXTURE_PX / TEXTURE_M)
    across, along = np.where(face == 0, y, x) % TEXTURE_PX, np.where(face == 2, y, z) % TEXTURE_PX
    pattern = cv2.remap(_texture(seed), across, along, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    for ends in _faces(camera, [wall for wall in walls if wall.transparent]):
        pattern[_meeting(origin, rays, ends, reach)[0]] *= GLASS_TINT
    colours = np.array(
        [FLOOR_COLOUR, WALL_COLOUR, PARTITION_COLOUR, POST_COLOUR, *(one.colour for one in occluders)],
        np.float32,
    )
    light = np.array([0.8, 0.92, 1.0], np.float32)[face]
    image = cv2.convertScaleAbs(cv2.GaussianBlur(pattern * colours[surface] * light[..., None], (3, 3), 0.6))
    return Backdrop(image, np.where(surface >= 2, reach * np.hypot(rays[0], rays[1]), np.inf))


def _faces(camera: Camera, walls: Sequence[Wall]) -> np.ndarray:
    """The ends (n, 2, 2) of the straight pieces that the camera can see, less the one that it hangs on."""
    ends = np.reshape([pair for wall in walls for pair in pairwise(wall.line_m)], (-1, 2, 2))
    lines, eye = shapely.linestrings(ends), camera.position_m[:2]
    bracket = shapely.LineString([eye, eye + MOUNT_M * camera.R[2, :2]])
    is_seen = shapely.dwithin(camera.clear, lines, MOUNT_M) & ~shapely.dwithin(bracket, lines, ON_OUTLINE_M)
    return ends[is_seen].astype(np.float32)


def _meeting(
    origin: np.ndarray, rays: np.ndarray, ends: np.ndarray, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each ray meets an upright face within its reach, and how far along it does."""
    (ax, ay), (bx, by) = ends - origin[:2]
    to_a, to_b = rays[0] * ay - rays[1] * ax, rays[0] * by - rays[1] * bx
    is_between = (to_a > 0) != (to_b > 0)
    entry = (ax * by - ay * bx) / np.where(is_between, to_b - to_a, np.float32(1))
    return is_between & (entry > 0) & (entry < reach), entry


def _rays(camera: Camera) -> np.ndarray:
    """World directions (3, rows, columns)."""
    axes = [np.linspace(0, side, 2 * (side // RAY_STEP_PX + 1) + 1)[1::2] for side in camera.size_px]
    normalised = np.nan_to_num(camera.normalised_from_pixels(np.stack(np.meshgrid(*axes), axis=-1)))
    rays = (np.dstack([normalised, np.ones(normalised.shape[:2])]) @ camera.R).astype(np.float32)
    rays = np.ascontiguousarray(np.moveaxis(cv2.resize(rays, camera.size_px), -1, 0))
    return np.where(rays == 0, np.float32(1e-9), rays)


def _crossings(
    origin: np.ndarray, rays: np.ndarray, bounds_m: Sequence[float], height_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """How far along each ray it enters and leaves a block's extent in x, y and z."""
    corners = np.array([[*bounds_m[:2], 0], [*bounds_m[2:], height_m]], np.float32)
    low, high = (corners - origin)[:, :, None, None] / rays
    return np.minimum(low, high), np.maximum(low, high)


def _texture(seed: int) -> np.ndarray:
    """Gains near 1: tiles of differing tint, with joints and grain."""
    rng, tiles = np.random.default_rng(seed), round(TEXTURE_M / TILE_M)
    tints = rng.normal(1, 0.05, (tiles, tiles, 1)) + rng.normal(0, 0.012, (tiles, tiles, 3))
    side = TEXTURE_PX // tiles
    texture = tints.repeat(side, axis=0).repeat(side, axis=1)
    texture += cv2.GaussianBlur(rng.normal(0, 0.12, (TEXTURE_PX, TEXTURE_PX)), (0, 0), 1.2)[..., None]
    texture[::side] *= 0.86
    texture[:, ::side] *= 0.86
    return texture.astype(np.float32)
