"""`calibrate auto` on random rooms and cameras, with simulated boxes and radio: errors and refusals.

Run as `python benchmarks/auto_calibration.py [TRIALS]`.
"""

import logging
import sys
import time
from dataclasses import replace

import numpy as np
import shapely

from crbtrack import Site
from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import person_box
from crbtrack.radio.anchors import Anchor
from crbtrack.simulation.readings import Shadowing, simulate_readings
from crbtrack.simulation.walks import random_walk
from crbtrack_calibration.auto.bodies import Boxes, stand
from crbtrack_calibration.auto.fitting import Stored, check_people, fit_recording
from crbtrack_calibration.auto.tag_paths import TagPaths
from crbtrack_calibration.auto.tracklets import Sightings, link
from crbtrack_calibration.auto.unknowns import FEET, OFFSET, STATURE, WIDTH

SIZE_PX, FPS, PEOPLE, WEARERS, LATE_S = (1280, 720), 7, 4, 2, 3.3
RSS = {"kind": "rss", "sigma": 4.0, "rss_at_1m_dbm": -50.0, "path_loss_exponent": 2.2}
# The anchors' keys and grid, their rate, the shadowing that the site does not state, and the seconds.
RADIOS = {
    "UWB, 6 anchors at 5 Hz, 30 s": ({"kind": "range", "sigma": 0.15}, (3, 2), 5, 0.0, 30),
    "BLE, 12 anchors at 1 Hz, 120 s": (RSS, (4, 3), 1, 3.0, 120),
}


def random_camera(room_m, rng):
    place = np.array([rng.choice([0, rng.uniform(0, room_m[0])]), 0, rng.uniform(2.2, 5)])
    way = np.append(room_m / 2 + rng.normal(0, 1, 2), 0.5) - place
    heading, tilt = np.degrees([np.arctan2(way[1], way[0]), np.arctan2(-way[2], np.hypot(*way[:2]))])
    angles = {"heading_deg": heading, "tilt_deg": tilt, "roll_deg": rng.normal(0, 2)}
    ideal = Camera.mounted(place, **angles, fov_deg=rng.uniform(50, 95), size_px=SIZE_PX)
    k1, off_centre = rng.uniform(-0.25, 0), np.pad(rng.normal(0, 15, (2, 1)), ((0, 1), (2, 0)))
    return replace(ideal, K=ideal.K + off_centre, dist=[k1, rng.uniform(0.6, 1.4) * k1**2, 0, 0])


def detections(camera, walks, times_s, rng):
    """Loose and jittery, with a tenth missed, and with the legs hidden for a seventh of the time."""
    looseness, people = [0, rng.normal(0, 0.015), 0, rng.normal(0, 0.015)], []
    for walk in walks:
        boxes = person_box(camera, walk.at(times_s), rng.normal(1.72, 0.09), rng.normal(0.6, 0.06))
        errors = rng.normal(looseness, [0.035, 0.02, 0.035, 0.025], boxes.shape)
        errors[:, 3] -= rng.uniform(0.2, 0.45) * (
            np.sin(times_s / rng.uniform(1, 3) + rng.uniform(0, 6)) > 0.9
        )
        whole = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) + errors * boxes[:, 3:]
        cut = whole.clip(0, SIZE_PX * 2)
        cut[:, 2:] -= cut[:, :2]
        is_found = (cut[:, 2:].prod(axis=1) > 0.4 * boxes[:, 2:].prod(axis=1)) & (rng.random(len(cut)) > 0.1)
        people.append(np.where(is_found[:, None], cut, np.nan))
    return [
        (time_s, boxes[boxes[:, 2] > 2]) for time_s, boxes in zip(times_s, np.stack(people, 1), strict=True)
    ]


def misplacement_m(guess, camera, places_m):
    """The median, for the true boxes of people of the usual size who are wholly in the frame."""
    boxes = person_box(camera, places_m)
    whole = (boxes[:, :2] > 0).all(axis=1) & (boxes[:, :2] + boxes[:, 2:] < SIZE_PX).all(axis=1)
    none = np.zeros(whole.sum(), int)
    bodies = stand(
        guess.at([STATURE, WIDTH, FEET], [1.72, 0, 0]), Boxes.of(Sightings(none, none, boxes[whole], none))
    )
    return np.median(np.hypot(*(bodies.state[::2, :2] - places_m[whole]).T))


def trial(seed, radio, are_strangers):
    """The error, the stated error and the clock's error; or None if it refuses."""
    keys, grid, rate_hz, shadowing_db, seconds = radio
    rng = np.random.default_rng([seed, are_strangers])
    room_m = rng.uniform([8, 6], [20, 14])
    xs, ys = (np.linspace(0, side_m, count) for side_m, count in zip(room_m, grid, strict=True))
    anchors = tuple(Anchor(f"{x} {y}", (x, y, 2.5), **keys) for x in xs for y in ys)
    site, camera = Site(shapely.box(0, 0, *room_m), anchors), random_camera(room_m, rng)
    walks = [random_walk(site.area, seconds, rng) for _ in range(PEOPLE + WEARERS)]
    wearers = {str(n): walks[-1 - n if are_strangers else n] for n in range(WEARERS)}
    shadowing = Shadowing(len(anchors), shadowing_db, seed=seed)
    heard = simulate_readings(site, wearers, rate_hz, loss=0.2, shadowing=shadowing, seed=rng)
    times_s = np.arange(0, seconds, 1 / FPS)
    try:
        check_people(seen := link(detections(camera, walks[:PEOPLE], times_s, rng), SIZE_PX))
        paths = TagPaths(site, replace(heard, time_s=heard.time_s + LATE_S))
        fit = fit_recording(seen, paths, SIZE_PX, Stored(), 10)
    except InputError:
        return None
    error_m = misplacement_m(fit.best.guess, camera, np.vstack([walk.at(times_s) for walk in walks[:PEOPLE]]))
    return error_m, fit.floor_sigma_m, abs(fit.best.guess.values[OFFSET] - LATE_S)


def main(trials):
    logging.disable()
    for name, radio in RADIOS.items():
        began_s = time.process_time()
        found = np.array([one for seed in range(trials) if (one := trial(seed, radio, False))])
        each_s = (time.process_time() - began_s) / trials
        fooled = sum(trial(seed, radio, True) is not None for seed in range(trials))
        error_m, stated_m, clock_s = np.median(found, axis=0)
        within = (found[:, 0] < 2 * found[:, 1]).sum()
        print(
            f"{name}: calibrated {len(found)} of {trials}, in {each_s:.1f} s of CPU each. Median error "
            f"{error_m:.2f} m, stated {stated_m:.2f} m; {within} within twice the stated; worst "
            f"{found[:, 0].max():.2f} m. Clock error {clock_s:.2f} s. Only strangers: {fooled} accepted.",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30)
