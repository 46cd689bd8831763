"""How often `calibrate walk` accepts a wearer or a stranger, and whether its clock's error is as it states.

Everything is simulated: a 20 x 12 m hall, 170 s of walking, and a camera's tracks, which break and wander.

Usage: python benchmarks/walk_calibration.py [--seeds 40] [--radios badge,uwb] [--scenes alone,crowd]
"""

import argparse
from dataclasses import replace

import numpy as np
import shapely
from scipy.ndimage import gaussian_filter1d

from crbtrack.errors import InputError
from crbtrack.radio.anchors import Anchor
from crbtrack.radio.noise import LosMixture
from crbtrack.radio.readings import Readings
from crbtrack.simulation.readings import Shadowing, simulate_readings
from crbtrack.simulation.walks import Walk, random_walk, walk_through
from crbtrack.site import Site
from crbtrack_calibration.radio.walking import find_wearers

HALL, SECONDS, FPS = shapely.box(0, 0, 20, 12), 170.0, 8
RSS = {"kind": "rss", "sigma": 4.0, "rss_at_1m_dbm": -50.0, "path_loss_exponent": 2.2}
UWB = {"kind": "range", "sigma": 0.15, "noise": LosMixture(0.1, 8.0, 6.0)}
# The anchors' keys and grid, readings a second, shadowing in dB, and the body's dB from front to back.
RADIOS = {
    "badge": (RSS, (4, 3), 0.5, 3.0, 5.0),
    "ble": (RSS, (4, 3), 5.0, 3.0, 0.0),
    "uwb": (UWB, (3, 2), 5.0, 0.0, 0.0),
}
WITH_WEARER = ("alone", "hip", "laps", "crowd", "half seen")
WITHOUT_WEARER = ("stranger", "strangers", "companion")


def heard(radio: str, walk: Walk, rng: np.random.Generator, worn_rad: float) -> tuple[Site, Readings]:
    keys, (columns, rows), rate_hz, shadowing_db, body_db = RADIOS[radio]
    places_m = np.array([(x, y, 2.5) for x in np.linspace(0, 20, columns) for y in np.linspace(0, 12, rows)])
    site = Site(HALL, tuple(Anchor(f"a{n}", tuple(at), **keys) for n, at in enumerate(places_m)))
    shadowing = Shadowing(len(places_m), shadowing_db, seed=int(rng.integers(2**31)))
    readings = simulate_readings(site, {"tag": walk}, rate_hz, loss=0.2, shadowing=shadowing, seed=rng)
    way_m = places_m[readings.anchor, :2] - walk.at(readings.time_s)
    facing = np.cos(np.arctan2(way_m[:, 1], way_m[:, 0]) - walk.motion(readings.time_s)[2] - worn_rad)
    return site, replace(readings, value=readings.value + body_db / 2 * facing)


def tracks_of(walk: Walk, rng: np.random.Generator, seen_to_x_m: float = np.inf) -> list[np.ndarray]:
    times_s = np.arange(0, SECONDS, 1 / FPS)
    wander_m = gaussian_filter1d(rng.normal(size=(len(times_s), 2)), FPS, axis=0)
    xy_m = walk.at(times_s) + 0.12 * wander_m / wander_m.std() + rng.normal(0, 0.03, wander_m.shape)
    pieces = np.split(np.column_stack([times_s, xy_m]), np.sort(rng.integers(len(times_s), size=5)))
    seen = [piece[FPS:][piece[FPS:, 1] < seen_to_x_m] for piece in pieces]
    return [piece for piece in seen if len(piece) > FPS]


def trial(radio: str, scene: str, seed: int) -> tuple[float, float, float] | None:
    """The clock's error, its stated sigma, and the share of readings put on a stranger. None if refused."""
    rng = np.random.default_rng(seed)
    wearer, *others = (random_walk(HALL, SECONDS, rng) for _ in range(6))
    if scene == "laps":
        corners_m = np.tile([(2, 2), (18, 2), (18, 10), (2, 10)], (6, 1)) + rng.uniform(-1, 1, (24, 2))
        wearer = walk_through(corners_m, rng.uniform(1.0, 1.5, 23))
        wearer = Walk(others[0].time_s, wearer.at(others[0].time_s))
    heading = gaussian_filter1d(wearer.motion(wearer.time_s)[2], 20)
    beside = Walk(wearer.time_s, wearer.xy_m + 2.0 * np.column_stack([-np.sin(heading), np.cos(heading)]))
    in_view = {
        "crowd": [wearer, *others],
        "half seen": [wearer, *others],
        "stranger": others[:1],
        "strangers": others,
        "companion": [beside],
    }.get(scene, [wearer])
    tracks = [one for walk in in_view for one in tracks_of(walk, rng, 10 if scene == "half seen" else np.inf)]
    site, readings = heard(radio, wearer, rng, np.pi / 2 if scene == "hip" else 0.0)
    offset_s = rng.uniform(-5, 5)
    try:
        late = replace(readings, time_s=readings.time_s + offset_s)
        clock, paths_m = find_wearers(site, late, "hall", tracks)
    except InputError:
        return None
    error_s = clock.offset_s - offset_s
    misses_m = np.hypot(*(paths_m[:, 0] - wearer.at(readings.time_s - error_s)).T)
    return error_s, clock.sigma_s, np.mean(misses_m[np.isfinite(misses_m)] > 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--radios", default=",".join(RADIOS))
    parser.add_argument("--scenes", default=",".join(WITH_WEARER + WITHOUT_WEARER))
    given = parser.parse_args()
    print("| Radio | Scene | Accepted | Clock: mean error | rms | Stated | Within 2 sigma | On a stranger |")
    print("|---" * 8 + "|")
    for radio in given.radios.split(","):
        for scene in given.scenes.split(","):
            found = [trial(radio, scene, given.first_seed + seed) for seed in range(given.seeds)]
            errors_s, sigmas_s, wrong = np.reshape([one for one in found if one], (-1, 3)).T
            row = f"| {radio} | {scene} | {len(errors_s)} of {given.seeds} |"
            if len(errors_s) and scene in WITH_WEARER:
                row += f" {errors_s.mean():+.2f} s | {np.sqrt(np.mean(errors_s**2)):.2f} s |"
                row += f" {np.median(sigmas_s):.2f} s | {np.sum(np.abs(errors_s) < 2 * sigmas_s)} |"
                row += f" {wrong.mean():.0%} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
