"""The demo's inputs: a hall with three cameras and a screen, an office, a tag's wearer and a look-alike."""

from itertools import product
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.atomic import write_text
from crbtrack.io.readings_file import write_readings, write_truth
from crbtrack.io.site_file import parse_site
from crbtrack.simulation.backdrop import Occluder
from crbtrack.simulation.figures import HAIRS, SKINS, Clothes, Walker
from crbtrack.simulation.footage import footage_names, write_footage
from crbtrack.simulation.gait import Body
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.scene import Scene
from crbtrack.simulation.walks import Walk, truth_of, walk_through

FPS, FULL_LENGTH_S, SIZE_PX = 10, 20.0, (640, 360)
TAG = "tag1"
SCREEN = Occluder((7.0, 5.2, 9.0, 5.5), 2.3)
# Where each camera hangs, what it looks at, and its field of view in degrees.
POSES = {
    "west": ((0.2, 0.2, 3.4), (5.5, 6.0, 0.6), 72),
    "middle": ((8.0, 0.1, 3.4), (8.0, 5.6, 0.8), 84),
    "east": ((15.8, 0.2, 3.4), (11.0, 5.5, 0.6), 72),
}
INPUT_NAMES = ["site.toml", "readings.csv", "truth.csv", *footage_names(POSES)]

SITE_HEAD = """\
# The demo's simulated hall and office. Copy this file to start your own site, and run `crbtrack check` on it.
# Units are metres, dBm and pixels. z is up, and the floor is z = 0.
format_version = 1

[area]
polygon_m = {outline}  # the floor's corners, in order
holes_m = [[[7, 5.2], [9, 5.2], [9, 5.5], [7, 5.5]]]  # where nobody can stand: here, the screen

{building}[tag]
height_m = 1.0  # how high it is worn

# Defaults for every anchor, which may override any of them. `crbtrack calibrate radio` measures them.
[radio]
kind = "rss"  # or range, tdoa or aoa
rss_at_1m_dbm = -50.0
path_loss_exponent = 3.0
sigma = 3.0  # one reading's noise, in its own unit

# Each id is as it stands in the anchor column of readings.csv."""
BUILDING = """\
[[wall]]  # stops people and sight, and weakens the radio
line_m = [[0, 9], [12.4, 9]]
loss_db = 4.0

[[wall]]  # the gap between the two is the office's door
line_m = [[13.8, 9], [16, 9]]
loss_db = 4.0

[[zone]]  # each position names its zone, and events say when a tag enters or leaves one
id = "hall"
polygon_m = [[0, 0], [16, 0], [16, 9], [0, 9]]

[[zone]]
id = "office"
polygon_m = [[9, 9], [16, 9], [16, 13], [9, 13]]

"""
CAMERA_HEAD = """\
# X_camera = R X_world + T_m, as in OpenCV. `crbtrack calibrate` measures or imports all of these.
# Each id is the name that `--video ID=PATH` takes."""


def write_inputs(folder: Path, seconds: float = FULL_LENGTH_S, seed: int = 0, office: bool = True) -> None:
    """Write INPUT_NAMES. The seed changes the noise, and the walks stay as they are.

    Without the `office`, the site is one open floor, which the wearer leaves after 11 s.
    """
    if not 1 <= seconds <= FULL_LENGTH_S:
        raise InputError(f"The demo lasts from 1 to {FULL_LENGTH_S:g} s, not {seconds:g}.")
    text, walkers = _site_text(office), _walkers()
    site, times = parse_site(text, folder / "site.toml"), np.arange(round(seconds * FPS) + 1) / FPS
    walks = {TAG: Walk(times, walkers[TAG].walk.at(times))}
    write_text(folder / "site.toml", text)
    write_readings(folder / "readings.csv", simulate_readings(site, walks, FPS, seed=seed), site)
    write_truth(folder / "truth.csv", truth_of(walks))
    write_footage(Scene(site, walkers, [SCREEN], seed=seed), folder, [TAG], FPS, seconds)


def _walkers() -> dict[str, Walker]:
    """Staged: the look-alike passes in front of the wearer, who then waits behind the screen.

    Later the wearer is in the office, while the look-alike stands in view, 2 m away across the wall.
    """
    red = Clothes(top=(45, 45, 195), trousers=(85, 50, 30))
    wearer = walk_through(
        [(3.2, 6.2), (8, 6.2), (12.6, 6.4), (13.1, 9.8), (11, 10), (13.1, 9.8), (13.3, 4.5)],
        pauses_s=[0, 1.5, 0, 0, 1.5, 0, FULL_LENGTH_S],
    )
    twin = walk_through(
        [(6.6, 5.7), (5.2, 5.6), (2.5, 7.0), (6, 7.4), (11, 8)],
        pauses_s=[0, 0.8, 2.0, 0, FULL_LENGTH_S],
    )
    first = walk_through([(14.5, 8), (12, 3), (5, 2.8), (1.5, 6), (6, 8.2)], 1.0, [0, 1, 0, 2, FULL_LENGTH_S])
    second = walk_through([(1.5, 8.2), (10, 8.2), (10, 4.5), (5, 4)], 1.1, [1, 1, 1, FULL_LENGTH_S])
    return {
        TAG: Walker(wearer, Body(1.75, step_m=0.68), red),
        "look-alike": Walker(twin, Body(1.73, step_m=0.66, arm_swing_deg=18), red),
        "first": Walker(first, Body(1.64, step_m=0.6), Clothes((170, 130, 40), (50, 50, 50), skin=SKINS[3])),
        "second": Walker(
            second, Body(1.84, 1.15), Clothes((70, 140, 70), (110, 130, 150), hair=HAIRS[2], band=(230,) * 3)
        ),
    }


def _site_text(office: bool) -> str:
    places = [*product((0.5, 4.25, 8.0, 11.75, 15.5), (0.5, 4.5, 8.5))]
    places += [(9.5, 12.5), (15.5, 12.5)] if office else []
    outline = [[0, 0], [16, 0], *([[16, 13], [9, 13], [9, 9]] if office else [[16, 9]]), [0, 9]]
    head = SITE_HEAD.format(outline=outline, building=BUILDING if office else "")
    anchors = [
        f'[[anchor]]\nid = "a{number:02}"\nposition_m = [{x}, {y}, 2.8]\n'
        for number, (x, y) in enumerate(places, 1)
    ]
    cameras = []
    for camera_id, (position_m, target_m, fov_deg) in POSES.items():
        camera = Camera.looking_at(position_m, target_m, SIZE_PX, fov_deg)
        matrix, rotation, shift = (
            (values.round(5) + 0).tolist() for values in (camera.K, camera.R, camera.T_m)
        )
        cameras.append(
            f'[[camera]]\nid = "{camera_id}"\nsize_px = {list(SIZE_PX)}\nK = {matrix}\n'
            f"dist = [-0.08, 0.01, 0, 0, 0]  # k1, k2, p1, p2, k3\nR = {rotation}\nT_m = {shift}\n"
        )
    return "\n".join([head, *anchors, CAMERA_HEAD, *cameras])
