"""Every box in which a camera could see someone standing, and the search of them for newcomers."""

import math

import numpy as np
import shapely

from crbtrack.compiling import helper, kernel
from crbtrack.geometry.boxes import pose_of
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.floor import grid_points
from crbtrack.geometry.person import floor_in_view, person_box, share_in_frame

MARGIN_M = 1.0  # people just outside the area still hide and resemble those inside it
FINEST_M, MOST_POINTS = 0.12, 40_000  # of the grid on the floor
ALIKE = 0.05  # in heights: boxes that differ by less are one
LEAST_IN_FRAME = 0.4  # less of a body cannot be told from anything else
SHORTEST_PX = 16  # a smaller person is a few pixels wide
BODY_AREA, RING_AREA = 0.56, 0.6  # of a box: its core, and the margin round it, as `best_place` cuts them
FILL = 0.3  # a newcomer's share of foreground, less that round them
MOVING = 0.04  # and their share of pixels that have just changed: a ghost in the background has none


class Places:
    def __init__(self, camera: Camera, area: shapely.Geometry) -> None:
        floor = camera.clear_part(floor_in_view(camera, area.buffer(MARGIN_M), 1.0).buffer(MARGIN_M))
        if floor.is_empty:
            self.xy_m, self.boxes = np.zeros((0, 2)), np.zeros((0, 4))
            return
        xy = grid_points(floor, max(FINEST_M, math.sqrt(floor.area / MOST_POINTS)))
        boxes = person_box(camera, xy)
        usable = (share_in_frame(camera, boxes) >= LEAST_IN_FRAME) & (boxes[:, 3] >= SHORTEST_PX)
        xy, boxes = xy[usable], boxes[usable]
        size = np.round(np.log(boxes[:, 3]) / ALIKE)
        x, y = np.round(boxes[:, :2].T / (ALIKE * np.exp(size * ALIKE)))
        _, distinct = np.unique((size * 4096 + y) * 4096 + x, return_index=True)
        self.xy_m, self.boxes = xy[distinct], boxes[distinct]

    def nearest(self, box: np.ndarray) -> tuple[np.ndarray, float]:
        """The floor point whose box is most like this one, and how unlike it is, in heights."""
        gaps = np.linalg.norm(pose_of(self.boxes) - pose_of(box), axis=1) / box[3]
        return self.xy_m[gaps.argmin()], float(gaps.min())


@kernel
def best_place(boxes: np.ndarray, unexplained: np.ndarray, moving: np.ndarray, free: np.ndarray) -> int:
    """The box best filled with unexplained foreground, or -1. The maps are integral images."""
    best, best_worth = -1, 0.0
    for index in range(len(boxes)):
        x, y, w, h = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        body = (x + 0.2 * w, y + 0.03 * h, x + 0.8 * w, y + 0.97 * h)
        inner = _sum(unexplained, body)
        if inner < 0.25 * FILL * BODY_AREA * w * h:
            continue
        room = _sum(free, body)
        around = (x - 0.15 * w, y - 0.12 * h, x + 1.15 * w, y + 1.12 * h)
        whole = (x, y, x + w, y + h)
        outer = (_sum(unexplained, around) - _sum(unexplained, whole)) / (RING_AREA * w * h)
        upper = _sum(unexplained, (x + 0.2 * w, y + 0.1 * h, x + 0.8 * w, y + 0.5 * h))
        balance = min(upper, inner - upper) / inner  # half a body is not a person
        fill = inner / (0.75 * room + 0.25 * BODY_AREA * w * h) - outer
        worth = (fill - FILL / 2) * h  # or a torso alone, as a smaller and more distant person, would win
        if fill > FILL and worth > best_worth and balance > 0.2 and _sum(moving, body) > MOVING * room:
            best, best_worth = index, worth
    return best


@helper
def _sum(integral: np.ndarray, edges: tuple[float, float, float, float]) -> float:
    rows, columns = integral.shape[0] - 1, integral.shape[1] - 1
    left, right = min(max(int(edges[0] + 0.5), 0), columns), min(max(int(edges[2] + 0.5), 0), columns)
    top, bottom = min(max(int(edges[1] + 0.5), 0), rows), min(max(int(edges[3] + 0.5), 0), rows)
    return integral[bottom, right] - integral[top, right] - integral[bottom, left] + integral[top, left]
