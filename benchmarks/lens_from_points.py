"""Monte Carlo trials of `calibrate extrinsics` with no lens or a wrong one, beside cv2.calibrateCamera.

Usage: python benchmarks/lens_from_points.py [--data DATA] [--trials N] [--seed N] [--only WORD]

The points are simulated. The true cameras are drawn at random in OpenCV's models, with an optical centre
off the middle and tangential distortion, or are the published calibrations of real cameras.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from crbtrack import Camera, InputError
from crbtrack.target import PERSON_HEIGHT_M
from crbtrack_calibration.cameras.camera_fit import fit_camera
from crbtrack_calibration.cameras.floor_points import CLICK_SIGMA, FloorPoints
from crbtrack_calibration.cameras.importing import Answers, import_camera
from crbtrack_calibration.cameras.intrinsics import Intrinsics, frame_grid
from crbtrack_calibration.cameras.storing import CameraEntry

FULL_HD = (1920, 1080)
REACH = 6  # camera heights: the floor that is measured and scored
COLUMNS = ("Case", "Refused", "Heads (px)", "OpenCV (px)", "Place (m)", "Error / stated", "Blamed / missed")
Rng = np.random.Generator


def mounted(rng: Rng, focal_px: float, dist: list[float], tilts_deg: tuple[float, float]) -> Camera:
    place_m, tilt_deg = (0, 0, rng.uniform(2.5, 6)), rng.uniform(*tilts_deg)
    angles = {"heading_deg": rng.uniform(0, 360), "tilt_deg": tilt_deg, "roll_deg": rng.normal(0, 2)}
    camera = Camera.mounted(place_m, **angles, fov_deg=90, size_px=FULL_HD)
    cx, cy = rng.normal((960, 540), 20)
    matrix = [[focal_px, 0, cx], [0, focal_px * rng.normal(1, 0.001), cy], [0, 0, 1]]
    model = "fisheye" if len(dist) == 4 else "pinhole"
    return replace(camera, K=np.array(matrix), dist=np.array(dist), lens_model=model, rough_lens=False)


def wide(rng: Rng, tilts_deg: tuple[float, float] = (20, 55)) -> Camera:
    """90 to 120 degrees across, with barrel distortion."""
    while True:
        k1 = rng.uniform(-0.35, -0.1)
        dist = [k1, k1**2 * rng.uniform(0.7, 1.3), *rng.normal(0, 0.0005, 2), k1**3 * rng.uniform(0, 0.5)]
        camera = mounted(rng, rng.uniform(900, 1150), dist, tilts_deg)
        if Intrinsics.of(camera).share_in_range() == 1:
            return camera


def any_lens(rng: Rng, tilts_deg: tuple[float, float] = (10, 65)) -> Camera:
    """Wide, undistorted, narrow or fisheye."""
    kind, tangential = rng.integers(4), rng.normal(0, 0.001, 2)
    if kind == 0:
        return wide(rng, tilts_deg)
    if kind == 1:
        return mounted(rng, rng.uniform(700, 1600), [], tilts_deg)
    if kind == 2:
        dist = [rng.uniform(-0.4, 0.1), rng.uniform(0, 0.2), *tangential, 0]
        return mounted(rng, rng.uniform(1600, 3000), dist, tilts_deg)
    return mounted(
        rng,
        rng.uniform(720, 1000),
        rng.normal([0.05, 0, 0, 0], [0.06, 0.015, 0.002, 0.0002]).tolist(),
        tilts_deg,
    )


def overhead(rng: Rng) -> Camera:
    return any_lens(rng, (80, 90))


def from_board(camera: Camera, rng: Rng, zoom: float = 1.0) -> Intrinsics:
    """The true lens, with the small errors of a good calibration."""
    matrix = camera.K @ np.diag([*[zoom * rng.normal(1, 0.002)] * 2, 1])
    matrix[:2, 2] += rng.normal(0, 2, 2)
    return replace(Intrinsics.of(camera), K=matrix)


def guessed(camera: Camera, rng: Rng) -> Intrinsics:
    """Centred and undistorted, with a focal length that is some 25% off."""
    focal_px, (width, height) = camera.K[0, 0] * rng.lognormal(0, 0.25), camera.size_px
    matrix = np.array([[focal_px, 0, width / 2], [0, focal_px, height / 2], [0, 0, 1]])
    return Intrinsics(camera.size_px, matrix, np.zeros(0))


@dataclass
class Case:
    name: str
    camera: Callable[[Rng], Camera] = any_lens
    count: int = 12
    click_px: float = 2.0
    tape_m: float = 0.015
    typos: int = 0
    raised: int = 0
    height_known: bool = False
    given: Callable[[Camera, Rng], Intrinsics] | None = None


def cases(data: Path | None) -> Iterator[Case]:
    yield Case("Wide lens, 1 px, exact places", wide, click_px=1, tape_m=0)
    yield Case("Wide lens", wide)
    yield Case("Any lens")
    yield from (Case(f"{count} points", count=count) for count in (6, 8, 24))
    yield Case("4 px and 4 cm", click_px=4, tape_m=0.04)
    yield Case("One typo", typos=1)
    yield Case("Three typos", typos=3)
    yield Case("One typo in 8", count=8, typos=1)
    yield Case("Overhead", overhead)
    yield Case("Overhead, with its height", overhead, height_known=True)
    yield Case("Overhead, 3 points on tables", overhead, raised=3)
    yield Case("Guessed lens", given=guessed)
    yield Case("Guessed lens, 5 points", count=5, given=guessed)
    yield Case("Guessed lens, overhead", overhead, given=guessed)
    yield Case("Board's lens", given=from_board)
    yield Case("Board's lens, one typo in 7", count=7, typos=1, given=from_board)
    yield Case("Board's lens, since zoomed by 15%", given=partial(from_board, zoom=1.15))
    if data:
        entry, folder = CameraEntry(data / "no-site.toml", "real"), data / "cameras"
        for path in sorted(folder.glob("tsai/*.xml")):
            camera = import_camera([path], entry, Answers()).camera
            yield Case(
                f"PETS {path.stem}",
                lambda _, camera=camera: camera,
                click_px=1,
                height_known=camera.size_px[0] == 720,
            )
        wildtrack = [
            import_camera(pair, entry, Answers(size_px=FULL_HD, units="cm")).camera
            for pair in zip(
                sorted(folder.glob("wildtrack/intrinsic_original/*")),
                sorted(folder.glob("wildtrack/extrinsic/*")),
                strict=True,
            )
        ]
        yield Case("WILDTRACK's seven", lambda rng: wildtrack[rng.integers(len(wildtrack))])


def floor_in_reach(camera: Camera) -> np.ndarray:
    """Places (n, 3) spread evenly over the picture of the floor."""
    places_m = camera.back_project(frame_grid(camera.size_px, 41))
    near = np.linalg.norm(places_m - camera.position_m[:2], axis=1) < REACH * camera.position_m[2]
    return np.column_stack([places_m[near], np.zeros(near.sum())])


def measured(case: Case, camera: Camera, rng: Rng) -> FloorPoints:
    """As a person spreads them: each is the farthest from the others of five random pixels on the floor."""
    floor_m = floor_in_reach(camera)
    pixels = camera.project(floor_m)
    inside = np.flatnonzero(((pixels > 15) & (pixels < np.subtract(camera.size_px, 15))).all(axis=1))
    chosen = [rng.choice(inside)]
    while len(chosen) < case.count:
        tried = rng.choice(inside, 5)
        chosen.append(
            tried[np.linalg.norm(pixels[tried, None] - pixels[chosen], axis=2).min(axis=1).argmax()]
        )
    places_m, pixels = floor_m[chosen], pixels[chosen]
    places_m[: case.raised, :2] = camera.back_project(pixels[: case.raised], 0.75)
    places_m[: case.raised, 2] = 0.75
    places_m += rng.normal(0, case.tape_m, places_m.shape) * [1, 1, 0]
    for index in range(case.typos):
        places_m[index, rng.integers(2)] += rng.choice([-1, 1]) * rng.uniform(0.5, 3)
    return FloorPoints(
        "points",
        [str(index) for index in range(case.count)],
        places_m,
        rng.normal(pixels, case.click_px),
        CLICK_SIGMA * np.hypot(*camera.size_px),
        size_px=camera.size_px,
        camera_height_m=rng.normal(camera.position_m[2], 0.02) if case.height_known else None,
    )


def with_opencv(points: FloorPoints) -> Camera:
    """The focal length, k1 and k2, which did best of the choices of what to hold fixed."""
    names = ("FIX_PRINCIPAL_POINT", "FIX_ASPECT_RATIO", "ZERO_TANGENT_DIST", "FIX_K3", "USE_INTRINSIC_GUESS")
    flags, (width, height) = sum(getattr(cv2, f"CALIB_{name}") for name in names), points.size_px
    guess = np.array([[0.7 * width, 0, (width - 1) / 2], [0, 0.7 * width, (height - 1) / 2], [0, 0, 1]])
    views = [np.float32(points.points_m)], [np.float32(points.pixels)]
    _, matrix, dist, turns, shifts = cv2.calibrateCamera(*views, points.size_px, guess, None, flags=flags)
    return Camera(points.size_px, matrix, cv2.Rodrigues(turns[0])[0], shifts[0], dist)


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def head_errors_px(fitted: Camera, camera: Camera, heads_m: np.ndarray) -> np.ndarray:
    gaps = fitted.pixels_from_normalised(fitted.normalise(heads_m)) - camera.project(heads_m)
    return np.nan_to_num(np.linalg.norm(gaps, axis=1), nan=1e4)


def trial(case: Case, rng: Rng) -> dict[str, float]:
    heads_m = []
    while len(heads_m) < 20:  # a narrow lens that looks steeply down sees nobody whole
        camera = case.camera(rng)
        heads_m = np.add(floor_in_reach(camera), [0, 0, PERSON_HEIGHT_M])
        heads_m = heads_m[camera.sees(heads_m)]
    points, row = measured(case, camera, rng), {}
    try:
        row["opencv_px"] = rms(head_errors_px(with_opencv(points), camera, heads_m))
    except (cv2.error, InputError):
        row["opencv_px"] = 1e4
    try:
        fit = fit_camera(points, case.given and case.given(camera, rng))
    except InputError:
        return row
    floor_m, errors_px = floor_in_reach(camera), head_errors_px(fit.camera, camera, heads_m)
    floor_errors_m = np.linalg.norm(fit.camera.back_project(camera.project(floor_m)) - floor_m[:, :2], axis=1)
    place_m = np.linalg.norm(fit.camera.position_m - camera.position_m)
    return row | {
        "head_px": rms(errors_px),
        "worst_head_px": errors_px.max(),
        "place_m": place_m,
        "place_sigmas": place_m / fit.position_sigma_m,
        "floor_sigmas": rms(np.nan_to_num(floor_errors_m / fit.floor_sigma_m(floor_m[:, :2]))),
        "head_sigmas": rms(errors_px / fit.head_sigma_px(heads_m[:, :2])),
        "blamed": not fit.kept[case.typos :].all(),
        "missed": fit.kept[: case.typos].any(),
    }


def summary(case: Case, rows: list[dict[str, float]]) -> list[str]:
    def column(name: str) -> np.ndarray:
        return np.array([row[name] for row in rows if name in row] or [np.nan])

    def spread(name: str, digits: int) -> str:
        return " / ".join(f"{value:.{digits}f}" for value in np.quantile(column(name), [0.5, 0.9]))

    ratios = [column(f"{name}_sigmas") for name in ("place", "floor", "head")]
    return [
        case.name,
        f"{np.mean(['head_px' not in row for row in rows]):.0%}",
        spread("head_px", 1),
        spread("opencv_px", 1),
        spread("place_m", 2),
        " / ".join(f"{rms(each):.2f}" for each in ratios),
        f"{column('blamed').mean():.0%} / {column('missed').mean():.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the cases whose names hold this")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    print("|", " | ".join(COLUMNS), "|")
    print("|---" * len(COLUMNS) + "|")
    started, fits, notes = time.process_time(), 0, []
    for case in cases(options.data):
        if options.only in case.name:
            rows = [trial(case, np.random.default_rng([options.seed, n])) for n in range(options.trials)]
            fits += len(rows)
            print("|", " | ".join(summary(case, rows)), "|", flush=True)
            if case.tape_m == 0:
                within = {
                    name: np.mean([row.get(name, np.inf) <= 8 for row in rows])
                    for name in ("head_px", "worst_head_px", "opencv_px")
                }
                notes.append(
                    "{}: heads are within 8 px RMS in {:.0%} of trials, and every head in {:.0%}. "
                    "OpenCV's are within 8 px RMS in {:.0%}.".format(case.name, *within.values())
                )
    print("", *notes, f"A trial takes {(time.process_time() - started) / fits:.2f} s of CPU.", sep="\n")


if __name__ == "__main__":
    main()
