"""`Obstacles.loss_db` for one place and the anchors that were heard, from inside a compiled loop."""

from typing import Any, NamedTuple

import numpy as np

from crbtrack.geometry.crossing import add_crossed
from crbtrack.geometry.obstacles import Obstacles
from crbtrack.radio.kinds import MOST_LOSS_DB
from crbtrack.radio.solving.channels import LEVEL
from crbtrack.radio.solving.plane import edges_of, inner, is_inside


class Walls(NamedTuple):
    anchors_m: np.ndarray
    """Where each channel's paths start. Empty if nothing is in the way."""
    faces: np.ndarray
    losses_db: np.ndarray
    columns: np.ndarray
    slabs: np.ndarray
    """Rows of a height and a loss."""
    slab_edges: np.ndarray
    slab_rows: np.ndarray


def walls_of(obstacles: Obstacles | None, channels: np.ndarray) -> Walls:
    anchors_m = np.column_stack([channels[axis] for axis in "xyz"])[: None if obstacles else 0]
    obstacles = obstacles or Obstacles((), ())
    return Walls(
        obstacles._mounted(anchors_m),
        obstacles._faces,
        obstacles._losses_db[obstacles._wall_of],
        0 * obstacles._wall_of,
        np.array([(floor.z_m, floor.loss_db) for floor in obstacles.floors], float).reshape(-1, 2),
        *edges_of(obstacles._slabs),
    )


@inner
def add_losses(walls: Walls, channels: np.ndarray, heard: np.ndarray, at_m: Any, rows: np.ndarray) -> None:
    """To the residuals of signal strength."""
    tag, anchors, losses_db = np.empty(3), np.empty((3, len(heard))), np.zeros((1, len(heard)))
    tag[0], tag[1], tag[2] = at_m[0], at_m[1], at_m[2]
    for path in range(len(heard)):
        for axis in range(3):
            anchors[axis, path] = walls.anchors_m[heard[path], axis]
        if channels[heard[path]].formula == LEVEL:
            tag[2] = at_m[2] + channels[heard[path]].tag_height_m
    add_crossed(tag, anchors, walls.faces, walls.losses_db, walls.columns, losses_db)
    for path in range(len(heard)):
        loss_db, to_z = losses_db[0, path], tag[2]
        x, y, z = anchors[0, path], anchors[1, path], anchors[2, path]
        for slab in range(len(walls.slabs)):
            if (z >= walls.slabs[slab, 0]) != (to_z >= walls.slabs[slab, 0]):
                share = (walls.slabs[slab, 0] - z) / (to_z - z)
                through_x, through_y = x + share * (at_m[0] - x), y + share * (at_m[1] - y)
                first, last = walls.slab_rows[slab, 0], walls.slab_rows[slab, 1]
                if is_inside(walls.slab_edges, first, last, through_x, through_y):
                    loss_db += walls.slabs[slab, 1]
        if channels[heard[path]].formula == LEVEL:
            rows[heard[path], 0] += min(loss_db, MOST_LOSS_DB)
