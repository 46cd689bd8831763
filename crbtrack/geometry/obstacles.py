"""What walls and slabs do: they stop people, hide the floor from cameras, and weaken radio.

Points are (..., 3), in the building's own coordinates.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import shapely
from numpy.typing import ArrayLike

from crbtrack.geometry.building import Floor, Wall
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.floor import confine, edges_of

BLOCKED_DB = 1000.0  # the loss of a wall that lets nothing through
HEADROOM_M = 1.5  # a floor that is less far above another is beside it, not over it
ENDLESS_M = 1e9
SLAB_EDGE_M = 1.0  # a path this near a floor's outline still passes through the building
ON_OUTLINE_M = 0.01  # an anchor this near the outline is on its inner side
MOUNT_M = 0.4  # a camera this far behind a wall that it faces hangs on that wall: no calibration is exact
NEAREST_WALLS = 16  # to a camera: most of the others are in their shadow, and add nothing to it


class Obstacles:
    def __init__(self, floors: Sequence[Floor], walls: Sequence[Wall]) -> None:
        self.floors, self.walls = tuple(floors), tuple(walls)
        by_id = {floor.id: floor for floor in floors}
        spans = {id_: self._span_m(floor) for id_, floor in by_id.items()}
        # With one floor, a wall need not name it.
        whole = (-ENDLESS_M, ENDLESS_M)
        faces = [
            (*start, *end, *spans.get(wall.floor, whole), index)
            for index, wall in enumerate(walls)
            for start, end in pairwise(wall.line_m)
        ]
        table = np.reshape(np.array(faces, float), (-1, 7))
        self._faces, self._wall_of = np.ascontiguousarray(table[:, :6]), table[:, 6].astype(np.intp)
        self._losses_db = np.array([BLOCKED_DB if wall.blocks else wall.loss_db for wall in walls], float)
        self._slabs = [
            shapely.Polygon(f.polygon.exterior).buffer(SLAB_EDGE_M, join_style="mitre") for f in floors
        ]
        self._slab_edges = [edges_of(slab) for slab in self._slabs]
        self._outlines = [floor.polygon.boundary for floor in floors]

    def __bool__(self) -> bool:
        return bool(self.walls) or len(self.floors) > 1

    def loss_db(self, points_m: np.ndarray, anchors_m: np.ndarray) -> np.ndarray:
        """What radio loses (points, anchors) on the straight path. From `BLOCKED_DB` on, all of it."""
        from crbtrack.geometry.crossing import add_crossed, add_pierced  # numba is slow to import

        points, anchors = np.ascontiguousarray(np.transpose(points_m), float), self._mounted(anchors_m)
        loss_db, faces_db = np.zeros((len(anchors), len(points_m))), self._losses_db[self._wall_of]
        first_row = np.zeros_like(self._wall_of)
        for row, anchor in enumerate(anchors if self.walls else ()):
            add_crossed(anchor, points, self._faces, faces_db, first_row, loss_db[row : row + 1])
        for floor, edges in zip(self.floors, self._slab_edges, strict=True):
            if floor.loss_db:
                add_pierced(anchors, points, edges, float(floor.z_m), float(floor.loss_db), loss_db)
        return loss_db.T

    def crossings(self, points_m: np.ndarray, anchor_m: ArrayLike) -> np.ndarray:
        """How often (points, walls + floors) the path to one anchor passes each wall, and then each slab."""
        from crbtrack.geometry.crossing import add_crossed, add_pierced

        points = np.ascontiguousarray(np.transpose(points_m), float)
        anchors = self._mounted(np.reshape(anchor_m, (1, 3)))
        counts = np.zeros((len(self.walls) + len(self.floors), len(points_m)))
        add_crossed(anchors[0], points, self._faces, np.ones(len(self._faces)), self._wall_of, counts)
        for row, (floor, edges) in enumerate(
            zip(self.floors, self._slab_edges, strict=True), len(self.walls)
        ):
            add_pierced(anchors, points, edges, float(floor.z_m), 1.0, counts[row : row + 1])
        return counts.T

    def segments(self, floor: Floor) -> np.ndarray:
        """A floor's walls on the plan, as rows of two corners."""
        return self._faces[self._are_on(floor), :4]

    def hidden(self, camera: Camera, floor: Floor, reach_m: float) -> shapely.Geometry:
        """The plan of what this floor's walls hide from a camera, to at least `reach_m` from it."""
        opaque = np.array([not wall.transparent for wall in self.walls], bool)
        segments = self._faces[opaque[self._wall_of] & self._are_on(floor), :4]
        eye, ahead = (camera.position_m[:2] + m * camera.R[2, :2] for m in (ON_OUTLINE_M, MOUNT_M))
        lines = shapely.linestrings(ends := segments.reshape(-1, 2, 2))
        if shapely.intersects(lines, shapely.LineString([eye, ahead])).any():
            eye = ahead
        ways = _unit(ends - eye)
        # With a corner between the two, a wall that fills nearly half of the view still casts a long shadow.
        far = eye + 2 * reach_m * np.stack([ways[:, 1], _unit(ways.sum(axis=1)), ways[:, 0]], axis=1)
        shadows = shapely.convex_hull(shapely.multipoints(np.concatenate([ends, far], axis=1)))
        order = np.argsort(shapely.distance(lines, shapely.Point(eye)), kind="stable")
        nearest, others = np.split(order[shapely.area(shadows[order]) > 0], [NEAREST_WALLS])
        shapely.prepare(hidden := shapely.union_all(shadows[nearest]))
        return shapely.union_all([hidden, *shadows[others[~shapely.covers(hidden, lines[others])]]])

    def _span_m(self, floor: Floor) -> tuple[float, float]:
        """The heights of a floor's walls. The lowest have no bottom, and the highest no top."""
        stacked = [other.z_m for other in self.floors if other.polygon.intersection(floor.polygon).area > 0]
        is_lowest = min(stacked) > floor.z_m - HEADROOM_M
        above = [z_m for z_m in stacked if z_m >= floor.z_m + HEADROOM_M]
        return -ENDLESS_M if is_lowest else floor.z_m, min(above, default=ENDLESS_M)

    def _are_on(self, floor: Floor) -> np.ndarray:
        """A mask of the faces."""
        return np.array([wall.floor in (None, floor.id) for wall in self.walls], bool)[self._wall_of]

    def _mounted(self, anchors_m: np.ndarray) -> np.ndarray:
        anchors_m = np.array(anchors_m, float, order="C")
        for floor, outline in zip(self.floors, self._outlines, strict=True) if self.walls else ():
            on_edge = shapely.dwithin(outline, shapely.points(anchors_m), ON_OUTLINE_M)
            if on_edge.any():
                anchors_m[on_edge, :2] = confine(floor.polygon.buffer(-ON_OUTLINE_M), anchors_m[on_edge, :2])
        return anchors_m


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
