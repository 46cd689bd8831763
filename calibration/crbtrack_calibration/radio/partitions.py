"""A building's partitions, which are its walls and slabs, and the paths that pass through them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from scipy import sparse

from crbtrack.geometry.building import Building, Wall
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site
from crbtrack_calibration.radio.samples import Samples

MOST_COUNTS = 4_000_000  # of paths times partitions, at once


class Partitions:
    """One for each `loss_db` that a site file can hold: first the walls', then the floors'."""

    def __init__(self, site: Site) -> None:
        self.site, walls, floors = site, site.building.walls, site.building.floors
        rings = {
            (floor.id, tuple(ring.coords))
            for floor in site.floors
            for ring in shapely.get_rings(floor.polygon)
        }
        # `outline = true` gives an outline and its holes one loss.
        tables = [replace(w, line_m=()) if (w.floor, w.line_m) in rings else n for n, w in enumerate(walls)]
        numbers: dict[Wall | int, int] = {}
        self.of_wall = np.array([numbers.setdefault(table, len(numbers)) for table in tables], int)
        self.walls = [walls[first] for first in np.unique(self.of_wall, return_index=True)[1]]
        self.stated_db = np.array([one.loss_db for one in (*self.walls, *floors)], float)
        self.is_slab = np.arange(len(self.stated_db)) >= len(self.walls)
        lowest_m = min(site.sheet.z_m)
        self.is_passable = np.array(
            [not w.blocks for w in self.walls] + [f.z_m > lowest_m for f in floors], bool
        )

    def crossings(self, samples: Samples) -> sparse.csr_array:
        """How often (samples, partitions) each reading came through each, on average over its window."""
        site, size, points = self.site, len(self.stated_db), samples.path_m.shape[1]
        columns = np.append(self.of_wall, np.flatnonzero(self.is_slab))
        merge = sparse.eye_array(size, format="csr")[columns]
        blocks, order = [], np.argsort(samples.anchor, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(samples.anchor[order])) + 1):
            anchor_m = site.anchors[samples.anchor[rows[0]]].position_m
            for part in np.array_split(rows, len(rows) * points * len(columns) // MOST_COUNTS + 1):
                points_m = site.sheet.world(samples.path_m[part].reshape(-1, 2), site.tag_height_m)
                counts = site.sheet.obstacles.crossings(points_m, anchor_m)[:, : len(columns)]
                blocks.append(sparse.csr_array(counts.reshape(-1, points, len(columns)).mean(axis=1)) @ merge)
        return sparse.vstack(blocks, format="csr")[np.argsort(order)]

    def building(self, loss_db: np.ndarray) -> Building:
        building, walls_db, slabs_db = self.site.building, loss_db[self.of_wall], loss_db[self.is_slab]
        walls = (replace(w, loss_db=db) for w, db in zip(building.walls, walls_db.tolist(), strict=True))
        floors = (replace(f, loss_db=db) for f, db in zip(building.floors, slabs_db.tolist(), strict=True))
        return building._replace(walls=tuple(walls), floors=tuple(floors))


def loss_along(site: Site, path_m: np.ndarray, anchors: Sequence[Anchor]) -> np.ndarray:
    """The mean loss (n, anchors) over each path (n, points, 2) on the sheet."""
    if not site.sheet.obstacles:
        return np.zeros((len(path_m), len(anchors)))
    points_m = site.sheet.world(path_m.reshape(-1, 2), site.tag_height_m)
    loss_db = site.sheet.obstacles.loss_db(points_m, np.array([anchor.position_m for anchor in anchors]))
    return loss_db.reshape(*path_m.shape[:2], len(anchors)).mean(axis=1)
