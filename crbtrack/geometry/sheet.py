"""A building's storeys side by side on one plane, as an architect draws them on one sheet.

A place on the sheet is two numbers that also say the storey. So solvers, filters and tracks work in a
building as on one floor, and only what users give and get is converted. One floor is its own sheet.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import ArrayLike

from crbtrack.errors import InputError, suggest
from crbtrack.geometry.building import Building, Floor
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.floor import edges_of
from crbtrack.geometry.obstacles import HEADROOM_M, Obstacles
from crbtrack.geometry.passages import passages

GAP_M = 40.0  # between storeys: no region, gate or view reaches half as far past a floor's edge
OPEN_M = 1000.0  # how far a camera may see past the edge of a site's only floor
MOUNTED_NEAR_M = 2.0  # a camera or an anchor this near a floor's outline may be on that floor


class Sheet:
    """`floors` are the ones drawn, and a *storey* is an index into them. Radio meets all `obstacles`."""

    def __init__(self, floors: Sequence[Floor], building: Building) -> None:
        self.floors, self.building = tuple(floors), building
        self.obstacles = Obstacles(building.floors or floors, building.walls)
        self.stairs = (*building.stairs, *passages(building))
        self.plans = [self._with_stairs(floor) for floor in floors]
        """Where people can be on each storey, on the plan."""
        low, high = np.reshape(shapely.total_bounds(self.plans), (2, 2))
        axis = int((high - low).argmax())  # end to end, which leaves the least of it blank
        stride_m = float(np.ceil(high[axis] - low[axis] + GAP_M))
        self.frame = axis, float(low[axis] - GAP_M / 2), stride_m, len(floors)
        """The axis along which the storeys lie, where they begin, their spacing and their number."""
        self.shifts_m = np.outer(np.arange(len(floors)), stride_m * np.eye(2)[axis])
        self._borders_m = self.frame[1] + stride_m * np.arange(1, len(floors))
        self.z_m = np.array([floor.z_m for floor in floors])
        self.areas = [self.drawn(plan, storey) for storey, plan in enumerate(self.plans)]
        self.area = self.areas[0] if len(floors) == 1 else shapely.union_all(self.areas)
        self._around = shapely.box(*low, *high).buffer(GAP_M / 2 if len(floors) > 1 else OPEN_M, quad_segs=1)

    @cached_property
    def is_plain(self) -> bool:
        """One open floor at z = 0."""
        return not (self.obstacles or self.z_m.any())

    def storey_of(self, floor: str | None) -> int:
        """A floor's id may be left out where there is only one."""
        ids = [one.id for one in self.floors]
        if floor in ids or (floor is None and len(ids) == 1):
            return ids.index(floor) if floor in ids else 0
        names = [id_ for id_ in ids if id_ is not None]
        if floor is None:
            raise InputError(f"Say which floor is meant: {', '.join(names)}.")
        raise InputError(f"There is no floor {floor!r}. {suggest(floor, names)}")

    def storeys(self, xy_m: np.ndarray) -> np.ndarray:
        """The storey of each place (..., 2) on the sheet."""
        return self._borders_m.searchsorted(xy_m[..., self.frame[0]])

    def storey_under(self, point_m: ArrayLike) -> int:
        """Of a camera or an anchor: the highest floor below it, unless only others are anywhere near."""
        x, y, z = np.asarray(point_m, float).tolist()
        away_m = shapely.distance([floor.polygon for floor in self.floors], shapely.Point(x, y))
        is_below = (self.z_m < z) | (self.z_m.min() >= z)
        is_near = is_below & (away_m <= away_m[is_below].min() + MOUNTED_NEAR_M)
        is_top = is_near & (self.z_m > self.z_m[is_near].max() - HEADROOM_M)  # with those beside it
        return int(np.lexsort((-self.z_m, away_m, ~is_top))[0])

    def place(self, plan_m: ArrayLike, storey: ArrayLike) -> np.ndarray:
        """From the plan to the sheet."""
        return np.asarray(plan_m, float) + self.shifts_m[np.asarray(storey)]

    def plan(self, xy_m: np.ndarray) -> np.ndarray:
        """From the sheet to the plan."""
        return xy_m if len(self.floors) == 1 else xy_m - self.shifts_m.take(self.storeys(xy_m), axis=0)

    def world(self, xy_m: np.ndarray, height_m: float) -> np.ndarray:
        """Points (..., 3) in the building, this high over places on the sheet."""
        storeys = self.storeys(xy_m)
        return np.concatenate([xy_m - self.shifts_m[storeys], self.z_m[storeys, None] + height_m], axis=-1)

    def drawn(self, shape: shapely.Geometry, storey: int, back: bool = False) -> shapely.Geometry:
        """A shape of the plan on the sheet, or `back`."""
        shift_m = self.shifts_m[storey] * (-1 if back else 1)
        return shapely.transform(shape, lambda xy: xy + shift_m) if storey else shape

    def view(self, camera: Camera) -> Camera:
        """The camera as it stands over its storey of the sheet, with z = 0, and with what walls leave it."""
        if self.is_plain or camera.clear is not None:
            return camera
        storey = (
            self.storey_under(camera.position_m) if camera.floor is None else self.storey_of(camera.floor)
        )
        floor = self.floors[storey]
        reach_m = shapely.hausdorff_distance(self._around, shapely.Point(camera.position_m[:2]))
        clear = self._around.difference(self.obstacles.hidden(camera, floor, reach_m))
        moved_m = np.append(self.shifts_m[storey], -floor.z_m)
        return replace(
            camera, T_m=camera.T_m - camera.R @ moved_m, floor=floor.id, clear=self.drawn(clear, storey)
        )

    @cached_property
    def edges(self) -> np.ndarray:
        """Of the area, as rows of two corners."""
        return edges_of(self.area)

    @cached_property
    def walls(self) -> np.ndarray:
        """Their straight pieces on the sheet, as rows of two corners."""
        shifts_m = np.tile(self.shifts_m, 2)
        return np.vstack(
            [self.obstacles.segments(floor) + shifts_m[n] for n, floor in enumerate(self.floors)]
        )

    @cached_property
    def barriers(self) -> np.ndarray:
        """The walls and the edges."""
        return np.vstack([self.walls, self.edges])

    def stops(self, starts_m: np.ndarray, ends_m: np.ndarray) -> np.ndarray:
        """Whether a wall is in the way of each step (n, 2) on the sheet."""
        if not self.building.walls:
            return np.zeros(len(starts_m), bool)
        from crbtrack.geometry.crossing import free_shares  # numba is slow to import

        return free_shares(self.walls, *np.array([*starts_m.T, *ends_m.T], float)) < 1

    def in_sight(self, from_m: np.ndarray, to_m: np.ndarray) -> np.ndarray:
        """Whether one could walk straight from one place (2,) to each of others (n, 2)."""
        clear = self.storeys(to_m) == self.storeys(from_m)
        clear[clear] = ~self.stops(np.broadcast_to(from_m, (clear.sum(), 2)), to_m[clear])
        return clear

    @cached_property
    def flights(self) -> tuple[np.ndarray, np.ndarray]:
        """The edges of all stairs on the sheet, and a row for each staircase on each storey.

        A row holds that storey, the start and the end of its edges, and the next storeys down and up.
        """
        edges, rows, ids = np.zeros((0, 4)), [], [floor.id for floor in self.floors]
        for stairs in self.stairs:
            served = sorted({ids.index(id_) for id_ in stairs.floors if id_ in ids}, key=self.z_m.item)
            for rank, storey in enumerate(served if len(served) > 1 else ()):
                others = [one for one in served[max(rank - 1, 0) : rank + 2] if one != storey]
                first, edges = len(edges), np.vstack([edges, edges_of(self.drawn(stairs.polygon, storey))])
                rows.append((storey, first, len(edges), others[0], others[-1]))
        return edges, np.array(rows, np.intp).reshape(-1, 5)

    def _with_stairs(self, floor: Floor) -> shapely.Geometry:
        """Stairs belong to each floor that they serve, also where its outline leaves a well for them."""
        more = [
            s.polygon for s in self.stairs if floor.id in s.floors and not floor.polygon.covers(s.polygon)
        ]
        return shapely.union_all([floor.polygon, *more]) if more else floor.polygon
