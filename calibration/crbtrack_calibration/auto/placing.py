"""A fitted camera in its building: on its storey, and on the right side of the wall that it hangs on."""

from dataclasses import replace

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.building import Floor
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.obstacles import MOUNT_M
from crbtrack.geometry.sheet import Sheet
from crbtrack_calibration.auto.fitting import LEAST_LEAD
from crbtrack_calibration.auto.searching import FINE_SLACKS, Solution, refine
from crbtrack_calibration.auto.tag_paths import TagPaths
from crbtrack_calibration.auto.tracklets import Sightings
from crbtrack_calibration.auto.unknowns import Guess, X, Y
from crbtrack_calibration.cameras.storeys import raised

STEP_M = 0.2
IN_SIGHT = 0.8  # of the most that any place shows: some wearers are placed just past a wall


def over_floor(guess: Guess, one: Solution, sheet: Sheet) -> tuple[Camera, Floor]:
    """The floor that the solution's wearers walk on, and the guess's camera over the plan of that floor."""
    camera, storey = guess.camera, int(np.bincount(sheet.storeys(one.pairs.fixes.path_m)).argmax())
    return replace(camera, T_m=camera.T_m + camera.R[:, :2] @ sheet.shifts_m[storey]), sheet.floors[storey]


def before_walls(one: Solution, seen: Sightings, paths: TagPaths, sheet: Sheet) -> Solution:
    """A longer lens further back fits nearly as well, and would leave the camera blind behind its wall."""
    wearers_m, place_m = one.bodies.state[one.pairs.row, :2], one.guess.values[[X, Y]]

    def in_sight(at_m: np.ndarray) -> float:
        camera, floor = over_floor(one.guess.at([X, Y], at_m), one, sheet)
        view = sheet.view(replace(raised(camera, floor.z_m), floor=floor.id))
        return float(np.average(view.is_clear(wearers_m), weights=one.pairs.weight))

    if in_sight(place_m) >= IN_SIGHT:
        return one
    way_m = np.median(wearers_m, axis=0) - place_m
    length_m = np.hypot(*way_m)
    advances_m = np.arange(0, length_m, STEP_M)
    shares = np.array([in_sight(place_m + way_m * advance_m / length_m) for advance_m in advances_m])
    if not (advance_m := advances_m[np.argmax(shares >= IN_SIGHT * shares.max())]):
        return one
    inside = one.guess.at([X, Y], place_m + way_m * (advance_m + MOUNT_M) / length_m).holding([X, Y])
    again = refine(inside, seen, paths, np.append(FINE_SLACKS, FINE_SLACKS))
    if again.log_evidence < one.log_evidence - LEAST_LEAD:
        raise InputError(
            "the pose that fits best has a wall between it and the people. If the camera sees through or "
            "over that wall, mark it as `transparent`. Otherwise, check the walls, and record for longer."
        )
    return again._replace(covariance=one.covariance)  # the wall bounds the place, and does not fix it
