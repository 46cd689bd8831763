"""The box of one standing body, for compiled loops. `person.person_box` is the same for arrays."""

import math

import numpy as np

from crbtrack.compiling import exact, in_loops
from crbtrack.geometry import lens
from crbtrack.geometry.camera import NEAREST_DEPTH_M, Optics
from crbtrack.target import PERSON_WIDTH_M

SHORT_ADULT_M = 1.55

for formula in (lens.distorted, lens.radial_gain, lens.decentring):
    in_loops(formula)


@in_loops
def body_width_m(height_m: float) -> float:
    """Children are narrower than adults, but not in proportion."""
    return PERSON_WIDTH_M * math.sqrt(min(max(height_m / SHORT_ADULT_M, 0.1), 1.0))


@in_loops
def body_pose(
    optics: Optics, x: float, y: float, height_m: float, width_m: float
) -> tuple[float, float, float, float]:
    """The centre x, centre y, height and width of the box of an upright ellipsoid; NaN behind the camera."""
    foot_u, foot_v = _pixel(optics, x, y, 0.0)
    head_u, head_v = _pixel(optics, x, y, height_m)
    waist_u, waist_v = _pixel(optics, x, y, height_m / 2)
    east_u, east_v = _pixel(optics, x + width_m / 2, y, height_m / 2)
    north_u, north_v = _pixel(optics, x, y + width_m / 2, height_m / 2)
    width = _length(head_u - foot_u, 2 * (east_u - waist_u), 2 * (north_u - waist_u))
    height = _length(head_v - foot_v, 2 * (east_v - waist_v), 2 * (north_v - waist_v))
    if math.isnan(height):
        return math.nan, math.nan, math.nan, math.nan
    return (head_u + foot_u) / 2, (head_v + foot_v) / 2, height, width


@in_loops
def put_box(boxes: np.ndarray, row: int, u: float, v: float, height: float, width: float) -> None:
    boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3] = u - width / 2, v - height / 2, width, height


@exact
def fill_boxes(optics: Optics, bodies: np.ndarray) -> None:
    """Replace each row's x, y, height and width in metres with its box."""
    for row in range(len(bodies)):
        u, v, height, width = body_pose(
            optics, bodies[row, 0], bodies[row, 1], bodies[row, 2], bodies[row, 3]
        )
        put_box(bodies, row, u, v, height, width)


@in_loops
def _pixel(optics: Optics, x: float, y: float, z: float) -> tuple[float, float]:
    pose, matrix, terms, max_radius = optics
    depth = pose[8] * x + pose[9] * y + pose[10] * z + pose[11]
    if depth < NEAREST_DEPTH_M:
        return math.nan, math.nan
    right = (pose[0] * x + pose[1] * y + pose[2] * z + pose[3]) / depth
    down = (pose[4] * x + pose[5] * y + pose[6] * z + pose[7]) / depth
    right, down = lens.distorted(terms, max_radius, right, down)
    return matrix[0] * right + matrix[1] * down + matrix[2], matrix[4] * down + matrix[5]


@in_loops
def _length(a: float, b: float, c: float) -> float:
    return math.sqrt(a * a + b * b + c * c)
