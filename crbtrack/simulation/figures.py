"""A dressed walker, drawn as shaded capsules between their joints."""

import colorsys
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.geometry.boxes import Box
from crbtrack.geometry.camera import Camera
from crbtrack.opencv import cv2
from crbtrack.simulation.gait import HEAD_RADIUS, JOINTS, SIDES, Body
from crbtrack.simulation.walks import Walk

Colour = tuple[int, int, int]
"""Blue, green and red."""

SUPERSAMPLING = 3
NEAREST_M = 0.3  # someone closer to the lens than this is not drawn
SKINS: tuple[Colour, ...] = ((165, 190, 232), (125, 160, 210), (90, 125, 170), (60, 80, 115))
HAIRS: tuple[Colour, ...] = ((25, 25, 30), (35, 50, 80), (80, 140, 175), (150, 150, 150))
SHADES = ((1.0, 0.72), (0.75, 0.9), (0.4, 1.0))  # shares of a limb's width and of its colour: a round look

# From, to, the radius as a share of the height, and what covers it.
_LIMB_BONES = (
    ("shoulder", "elbow", 0.031, "top"),
    ("elbow", "hand", 0.025, "sleeve"),
    ("hand", "hand", 0.027, "skin"),
    ("hip", "knee", 0.047, "trousers"),
    ("knee", "ankle", 0.035, "trousers"),
    ("ankle", "toe", 0.028, "shoes"),
)
_BONES = (
    *((f"{side}_{a}", f"{side}_{b}", radius, part) for side in SIDES for a, b, radius, part in _LIMB_BONES),
    ("neck", "head", 0.028, "skin"),
)
_ENDS = np.array([[JOINTS.index(a), JOINTS.index(b)] for a, b, *_ in _BONES])
_TRUNK = [JOINTS.index(name) for name in ("left_shoulder", "right_shoulder", "right_hip", "left_hip")]
TRUNK_RADIUS = 0.058


@dataclass(frozen=True)
class Clothes:
    top: Colour = (50, 50, 190)
    trousers: Colour = (90, 55, 35)
    shoes: Colour = (35, 35, 35)
    skin: Colour = SKINS[1]
    hair: Colour = HAIRS[1]
    band: Colour | None = None
    """A stripe across the chest."""
    short_sleeves: bool = False

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Clothes":
        def dye(saturation: float, value: float) -> Colour:
            red, green, blue = colorsys.hsv_to_rgb(
                rng.random(), rng.uniform(0, saturation), rng.uniform(0.12, value)
            )
            return round(255 * blue), round(255 * green), round(255 * red)

        skin, hair = SKINS[rng.integers(len(SKINS))], HAIRS[rng.integers(len(HAIRS))]
        band = dye(0.9, 1.0) if rng.random() < 0.4 else None
        return cls(dye(0.95, 0.95), dye(0.6, 0.6), dye(0.3, 0.7), skin, hair, band, rng.random() < 0.3)


@dataclass(frozen=True, eq=False)
class Walker:
    walk: Walk
    body: Body = field(default_factory=Body)
    clothes: Clothes = field(default_factory=Clothes)

    @classmethod
    def random(cls, walk: Walk, seed: int | np.random.Generator) -> "Walker":
        rng = np.random.default_rng(seed)
        return cls(walk, Body.random(rng), Clothes.random(rng))

    def joints(self, time_s: ArrayLike) -> np.ndarray:
        """World positions (..., len(gait.JOINTS), 3) in metres."""
        return self.body.joints(self.walk, time_s)


class Figure(NamedTuple):
    box: Box
    """Round the whole body, uncut by the frame."""
    window: tuple[slice, slice]
    """The frame's rows and columns that `pixels` covers."""
    pixels: np.ndarray
    """Blue, green, red and opacity, the colours already multiplied by it."""


def draw_figure(camera: Camera, walker: Walker, joints: np.ndarray) -> Figure | None:
    """The walker in this pose, as the camera would see them with nothing in the way; None if out of frame."""
    points, ranges_m = camera.project(joints), np.linalg.norm(joints - camera.position_m, axis=1)
    if not np.isfinite(points).all() or ranges_m.min() < NEAREST_M:
        return None
    centre = joints[JOINTS.index("pelvis")]
    nudged = camera.pixels_from_normalised(camera.normalise([centre, centre + 0.01 * camera.R[0]]))
    height_px = 100 * np.linalg.norm(nudged[1] - nudged[0]) * walker.body.height_m
    margins = np.full((len(JOINTS), 1), 0.03 * height_px)
    margins[0], margins[_TRUNK] = HEAD_RADIUS * height_px, 0.06 * height_px
    low, high = (points - margins).min(axis=0), (points + margins).max(axis=0)
    left, top = np.maximum(np.floor(low - 0.04 * height_px), 0).astype(int)
    right, bottom = np.minimum(np.ceil(high + 0.04 * height_px), camera.size_px).astype(int)
    box = Box(*low.tolist(), *(high - low).tolist())
    if min(box.clipped(camera.size_px).size) <= 0:
        return None
    canvas = np.zeros(((bottom - top) * SUPERSAMPLING, (right - left) * SUPERSAMPLING, 4), np.uint8)
    paint(canvas, (points - (left, top)) * SUPERSAMPLING, ranges_m, height_px * SUPERSAMPLING, walker)
    pixels = cv2.resize(canvas, (right - left, bottom - top), interpolation=cv2.INTER_AREA)
    return Figure(box, (slice(top, bottom), slice(left, right)), pixels)


def paint(
    canvas: np.ndarray, points: np.ndarray, ranges_m: np.ndarray, height_px: float, walker: Walker
) -> None:
    """Far limbs, then the trunk, then near arms, then the head."""
    clothes, girth, diameter_px = walker.clothes, float(walker.body.girth), 2 * float(height_px)

    def stroke(line: np.ndarray, radius: float, colour: Colour) -> None:
        corners, is_closed = line.astype(np.int32), len(line) > 2
        for width, shade in _shades(colour):
            cv2.polylines(canvas, [corners], is_closed, shade, max(round(radius * width * diameter_px), 1))
        if is_closed:
            cv2.fillConvexPoly(canvas, corners, (*colour, 255))

    def bones(indices: np.ndarray) -> None:
        for index in indices.tolist():
            *_, radius, part = _BONES[index]
            part = part if part != "sleeve" else "skin" if clothes.short_sleeves else "top"
            stroke(points[_ENDS[index]], radius * (1 if part == "shoes" else girth), getattr(clothes, part))

    shoulders = ranges_m[_TRUNK[:2]]
    in_front = np.zeros(len(_BONES), bool)
    in_front[np.arange(3) + len(_LIMB_BONES) * shoulders.argmin()] = True
    behind = np.flatnonzero(~in_front)
    bones(behind[np.argsort(-ranges_m[_ENDS[behind]].mean(axis=1))])
    trunk = points[_TRUNK]
    trunk = trunk + 0.22 * (trunk.mean(axis=0) - trunk)  # the stroke's width makes up the rest
    stroke(trunk, TRUNK_RADIUS * girth, clothes.top)
    if clothes.band is not None:
        stroke(0.65 * trunk[:2] + 0.35 * trunk[:1:-1], 0.04 * girth, clothes.band)
    bones(np.flatnonzero(in_front))
    head, neck = points[:2]
    stroke(np.array([head, head]), HEAD_RADIUS, clothes.hair)
    toes, ankles = ([JOINTS.index(f"{side}_{name}") for side in SIDES] for name in ("toe", "ankle"))
    if ranges_m[toes].sum() - ranges_m[ankles].sum() < 0.1:  # not turned away
        face = head + 0.2 * (neck - head) + 0.08 * (points[toes] - points[ankles]).sum(axis=0) * (1, 0)
        stroke(np.array([face, face]), 0.75 * HEAD_RADIUS, clothes.skin)


@lru_cache(maxsize=1024)
def _shades(colour: Colour) -> list[tuple[float, tuple[float, ...]]]:
    return [(width, (*(light * value for value in colour), 255)) for width, light in SHADES]
