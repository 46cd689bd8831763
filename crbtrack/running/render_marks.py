"""The marks that rendered videos are made of: captions, boxes and regions."""

from itertools import pairwise

import numpy as np
import shapely

from crbtrack.geometry.boxes import Box
from crbtrack.opencv import cv2

Colour = tuple[int, int, int]
"""Blue, green and red."""

WHITE: Colour = (255, 255, 255)
INK: Colour = (40, 36, 32)
TAG_COLOURS: tuple[Colour, ...] = (
    (0, 215, 255),
    (255, 190, 60),
    (90, 220, 60),
    (220, 120, 255),
    (40, 130, 255),
    (220, 240, 90),
    (255, 140, 170),
    (130, 130, 255),
)
FONT = cv2.FONT_HERSHEY_SIMPLEX
NAME_SCALE = 0.38
DASH_PX = 6
LONGEST_CAPTION = 60
FAR_PX = 10_000  # further than any canvas reaches, and near enough for OpenCV's integers
SUBPIXEL_BITS = 3


def caption(
    canvas: np.ndarray, text: str, corner_px: tuple[float, float], ground: Colour = INK, scale: float = 0.45
) -> None:
    """Text on a patch whose bottom left corner is here, or as near as keeps it on the canvas."""
    (width, height), below = cv2.getTextSize(shown := _printable(text), FONT, scale, 1)
    width, height = width + 6, height + below + 3
    left = int(max(min(corner_px[0], canvas.shape[1] - width), 0))
    bottom = int(min(max(corner_px[1], height), canvas.shape[0]))
    cv2.rectangle(canvas, (left, bottom - height), (left + width, bottom), ground, -1)
    ink = WHITE if max(ground) < 160 else INK
    cv2.putText(canvas, shown, (left + 3, bottom - below - 1), FONT, scale, ink, 1, cv2.LINE_AA)


def name_within(
    canvas: np.ndarray, text: str, middle_px: tuple[float, float], width_px: float, colour: Colour
) -> None:
    """Small text about a point, unless it is wider than the place that it names."""
    (width, height), _ = cv2.getTextSize(shown := _printable(text), FONT, NAME_SCALE, 1)
    if width <= width_px:
        corner = round(middle_px[0] - width / 2), round(middle_px[1] + height / 2)
        cv2.putText(canvas, shown, corner, FONT, NAME_SCALE, colour, 1, cv2.LINE_AA)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text[:LONGEST_CAPTION])


def frame_box(canvas: np.ndarray, box: Box, colour: Colour, dashed: bool = False, width_px: int = 2) -> None:
    left, top, right, bottom = np.clip([*box[:2], box.x + box.w, box.y + box.h], -9, max(canvas.shape) + 9)
    lines = list(np.array([[[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]]))
    if dashed:
        sides = (
            np.linspace(a, b, 2 * int(np.abs(b - a).max() / DASH_PX / 2) + 2) for a, b in pairwise(lines[0])
        )
        lines = [dash for side in sides for dash in side.reshape(-1, 2, 2)]
    cv2.polylines(canvas, [np.rint(line).astype(np.int32) for line in lines], False, colour, width_px)


def shade(canvas: np.ndarray, region_px: shapely.Geometry, colour: Colour, opacity: float = 0.2) -> None:
    """Tint and outline polygons, leaving their holes clear."""
    rings = [
        np.rint(np.clip(shapely.get_coordinates(ring), -FAR_PX, FAR_PX) * 2**SUBPIXEL_BITS).astype(np.int32)
        for ring in shapely.get_rings(shapely.get_parts(region_px))
    ]
    if not rings:
        return
    left, top, right, bottom = np.clip(region_px.bounds, 0, FAR_PX).astype(int)
    window = canvas[top : bottom + 1, left : right + 1]
    if window.size:
        tinted, corner = window.copy(), np.array([left, top], np.int32) << SUBPIXEL_BITS
        cv2.fillPoly(tinted, [ring - corner for ring in rings], colour, shift=SUBPIXEL_BITS)
        window[:] = cv2.addWeighted(tinted, opacity, window, 1 - opacity, 0)
    cv2.polylines(canvas, rings, True, colour, 1, cv2.LINE_AA, SUBPIXEL_BITS)


class Palette:
    """A colour for each tag, in the order in which they first appear."""

    def __init__(self) -> None:
        self._colours: dict[str, Colour] = {}

    def __getitem__(self, tag: str) -> Colour:
        return self._colours.setdefault(tag, TAG_COLOURS[len(self._colours) % len(TAG_COLOURS)])
