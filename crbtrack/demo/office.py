"""What `demo --serve` shows: an office of two storeys, whose video and radio are simulated as it runs."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
import shapely

from crbtrack.geometry.building import Building, Floor, Stairs, Wall, Zone
from crbtrack.geometry.camera import Camera
from crbtrack.io.frames import Frame
from crbtrack.radio.anchors import Anchor
from crbtrack.running.live import Moment
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.scene import crowd_scene
from crbtrack.simulation.walks import random_walk
from crbtrack.site import Site

FPS, READINGS_HZ, FULL_LENGTH_S, SIZE_PX = 8, 2.0, 900.0, (640, 360)
TAGS = ("ada", "ben", "chen", "dara", "emil", "fay", "gus", "hana")
BYSTANDERS = 2
ROOM_M, STOREY_M, DOOR_M = 6.0, 3.2, 1.4
SOUTH_M, NORTH_M, DEPTH_M = 5.0, 7.0, 12.0  # the corridor's sides, and the building's
# South of the corridor from west to east, and then north of it.
ROOMS = {
    "ground": ("stairs", "reception", "canteen", "store", "workshop", "lab"),
    "first": ("landing", "library", "studio", "kitchen", "meeting room", "office"),
}
WATCHED = ("reception", "canteen", "workshop", "meeting room")
UNPLUGGED, UNPLUGGED_S = "workshop-2", (30.0, 300.0)


def office_site() -> Site:
    floors, walls, zones, anchors, cameras = [], list[Wall](), [], [], {}
    for storey, (floor, names) in enumerate(ROOMS.items()):
        z_m = storey * STOREY_M
        floors.append(Floor(floor, shapely.box(0, 0, 3 * ROOM_M, DEPTH_M), z_m, 12.0))
        zones.append(Zone(f"{floor} corridor", shapely.box(0, SOUTH_M, 3 * ROOM_M, NORTH_M), floor))
        places = product([(SOUTH_M, 0.0), (NORTH_M, DEPTH_M)], [0.0, ROOM_M, 2 * ROOM_M])
        for name, ((front, back), west) in zip(names, places, strict=True):
            east, inwards = west + ROOM_M, math.copysign(0.4, back - front)
            zones.append(Zone(name, shapely.box(west, min(front, back), east, max(front, back)), floor))
            lines = [((west, front), (west + 1, front)), ((west + 1 + DOOR_M, front), (east, front))]
            lines += [((west, front), (west, back))] * (west > 0)
            walls += [Wall(line, 4.0, floor=floor) for line in lines]
            for number, (x, y) in enumerate([(west + 0.5, back - inwards), (east - 0.5, front + inwards)], 1):
                anchors.append(Anchor(f"{name}-{number}", (x, y, z_m + 2.5), "rss", 3.0, -50.0, 2.4))
            if name in WATCHED:
                corner = (east - 0.3, back - inwards, z_m + 2.9)
                middle = (west + 3, (front + back) / 2, z_m + 0.9)
                cameras[name] = Camera.looking_at(corner, middle, SIZE_PX, 100)
    stairs = Stairs(tuple(ROOMS), shapely.box(0, 0, ROOM_M, SOUTH_M))
    building = Building(tuple(walls), floors=tuple(floors), stairs=(stairs,), zones=tuple(zones))
    return Site(None, tuple(anchors), cameras, name="Demo office", building=building)


def office_moments(site: Site, seconds: float = FULL_LENGTH_S, seed: int = 0) -> Iterator[Moment]:
    rng = np.random.default_rng(seed)
    walks = {tag: random_walk(site, seconds, rng) for tag in TAGS}
    heard = simulate_readings(site, walks, READINGS_HZ, seed=rng)
    is_off = (heard.time_s > UNPLUGGED_S[0]) & (heard.time_s < UNPLUGGED_S[1])
    heard = heard[~(is_off & (heard.anchor == site.channels[UNPLUGGED]))]
    scene, last_s = crowd_scene(site, walks, BYSTANDERS, rng), -math.inf
    for shots in zip(*(scene.film(camera, FPS, seconds) for camera in site.cameras), strict=True):
        frames = {camera: Frame(*shot[:3]) for camera, shot in zip(site.cameras, shots, strict=True)}
        yield Moment(time_s := shots[0].time_s, frames, heard.between(last_s, time_s))
        last_s = time_s
