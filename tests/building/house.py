"""A house of two storeys, with radio and boxes that owe nothing to the product's walls.

On each storey a wall at x = 6 parts a west room from an east one, with a door from y = 4.5 to 5.5.
"""

import numpy as np
import shapely

import crbtrack
from crbtrack.geometry.person import person_box, share_in_frame
from crbtrack.radio.readings import Readings

STOREY_M, WALL_DB, SLAB_DB = 3.0, 6.0, 12.0
FLOORS, WALLS = ("ground", "first"), ([[6, 0], [6, 4.5]], [[6, 5.5], [6, 6]])
PLACES = [(x, y, z + 2.4) for z in (0, STOREY_M) for x, y in ((0.5, 1), (3, 5.5), (9, 0.5), (11.5, 5))]
DOOR, STAIRS = (6, 5), (1, 5)


def box(left, bottom, right, top):
    return [[left, bottom], [right, bottom], [right, top], [left, top]]


def lens(z_m=0.0):
    """In the east room's far corner, with the wall in the middle of its picture."""
    return crbtrack.Camera.looking_at([11.8, 0.3, z_m + 2.6], [6, 2.5, z_m + 0.8], (960, 720), 85)


def site_text(sigma=3.0, walls=WALLS, stairs=True):
    text = f'[radio]\nkind = "rss"\nrss_at_1m_dbm = -50.0\npath_loss_exponent = 2.2\nsigma = {sigma}\n'
    for storey, floor in enumerate(FLOORS):
        camera = lens(z_m := storey * STOREY_M)
        text += (
            f'[[floor]]\nid = "{floor}"\nz_m = {z_m}\npolygon_m = {box(0, 0, 12, 6)}\nloss_db = {SLAB_DB}\n'
        )
        text += f'[[camera]]\nid = "{floor}"\nsize_px = [960, 720]\n'
        text += "".join(f"{key} = {getattr(camera, key).tolist()}\n" for key in ("K", "R", "T_m"))
        for line in walls:
            text += f'[[wall]]\nfloor = "{floor}"\nline_m = {line}\nloss_db = {WALL_DB}\n'
        for side, left in (("west", 0), ("east", 6)):
            text += f'[[zone]]\nid = "{floor}-{side}"\nfloor = "{floor}"\n'
            text += f"polygon_m = {box(left, 0, left + 6, 6)}\n"
    text += f'[[stairs]]\nfloors = ["ground", "first"]\npolygon_m = {box(0, 3, 2, 6)}\n' * stairs
    return text + "".join(
        f'[[anchor]]\nid = "a{n}"\nposition_m = {list(at)}\n' for n, at in enumerate(PLACES)
    )


def site(folder, text=None, **keys):
    (folder / "site.toml").write_text(text or site_text(**keys))
    return crbtrack.load_site(folder / "site.toml")


def route(*stops):
    """Feet (..., 3) at given times, from stops of x, y, storey and perhaps seconds of waiting."""
    points, times_s = [], []
    for x, y, storey, *wait_s in stops:
        point = np.array([x, y, storey * STOREY_M])
        arrival_s = times_s[-1] + np.linalg.norm(point - points[-1]) if points else 0.0
        points, times_s = [*points, point, point], [*times_s, arrival_s, arrival_s + sum(wait_s)]
    return lambda time_s: np.stack(
        [np.interp(time_s, times_s, axis) for axis in np.transpose(points)], axis=-1
    )


def walls_between(xy, other):
    paths = shapely.linestrings(np.stack([xy, np.broadcast_to(other, xy.shape)], axis=1))
    return shapely.intersects(paths[:, None], shapely.linestrings(WALLS)).sum(axis=1)


def hear(feet, seconds, sigma=3.0, seed=0, tag="tag"):
    times_s, rng = np.arange(float(seconds)), np.random.default_rng(seed)
    at = feet(times_s) + np.array([0, 0, 1])
    values = [
        -50
        - 22 * np.log10(np.linalg.norm(at - place, axis=1))
        - WALL_DB * walls_between(at[:, :2], place[:2])
        - SLAB_DB * ((at[:, 2] > STOREY_M) != (place[2] > STOREY_M))
        for place in PLACES
    ]
    anchors, values = np.arange(len(PLACES)).repeat(len(times_s)), np.ravel(values)
    return Readings.of(np.tile(times_s, len(PLACES)), tag, anchor=anchors, value=rng.normal(values, sigma))


def seen(people, time_s):
    """By camera: rows of id, x, y, w, h. `people` are routes by id."""
    feet, tracks = np.array([route(time_s) for route in people.values()]), {}
    for storey, floor in enumerate(FLOORS):
        boxes = person_box(lens(), feet[:, :2])
        shows = (np.abs(feet[:, 2] - storey * STOREY_M) < 0.1) & (share_in_frame(lens(), boxes) > 0.9)
        shows &= walls_between(feet[:, :2], lens().position_m[:2]) == 0
        tracks[floor] = np.column_stack([list(people), boxes])[shows]
    return tracks
