"""A stranger in view, 2 m from a wearer who is behind a wall, with rendered video."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

import crbtrack
from crbtrack.geometry.boxes import iou
from crbtrack.geometry.building import Building, Wall
from crbtrack.radio.anchors import Anchor
from crbtrack.simulation.figures import Walker
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.scene import Scene
from crbtrack.simulation.walks import walk_through

FPS, LEAVES_S, THROUGH_S, END_S = 5, 11.5, 17.0, 24.0
# On the two faces of the wall, so that distance alone cannot tell the two people apart.
PLACES = [(0.5, 3.9, 2.5), (3, 4.1, 2.5), (6.5, 3.9, 2.5), (9.5, 4.1, 2.5)]
SITE = crbtrack.Site(
    shapely.box(0, 0, 10, 8),
    tuple(Anchor(f"a{n}", place, "rss", 3.0, -50.0, 2.2) for n, place in enumerate(PLACES)),
    {"c": crbtrack.Camera.looking_at((5, -3, 3), (5, 4, 1), (320, 180), 80)},
    building=Building((Wall(((0, 4), (7, 4)), 4.0), Wall(((8.2, 4), (10, 4)), 4.0))),
)
# They arrive abreast, on either side of the wall, and stand. Then the wearer comes through the door.
WALKS = {
    "tag": walk_through(
        [(1, 5), (5, 5), (7.6, 4.8), (7.6, 2.5), (8, 1), (6.5, 1.5), (8, 2)], pauses_s=[0, 9, 0, 0, 0, 0, 9]
    ),
    "stranger": walk_through([(1, 3), (5, 3)], pauses_s=[0, 30]),
}


@pytest.fixture(scope="module")
def shots():
    shots = list(Scene(SITE, {name: Walker(walk) for name, walk in WALKS.items()}).film("c", FPS, END_S))
    for shot in shots[4 * FPS : round(LEAVES_S * FPS)]:
        assert list(shot.labels) == ["stranger"] and shot.labels["stranger"].visible > 0.99
        assert np.hypot(*(WALKS["tag"].at(shot.time_s) - shot.labels["stranger"].xy_m)) == pytest.approx(
            2, 0.01
        )
    return shots


def claims(site, shots, seed):
    """The time of each `tracked` box, and whom it is on."""
    tracker = crbtrack.SiteTracker(site)
    tracker.hear(simulate_readings(SITE, {"tag": WALKS["tag"]}, rate_hz=5, seed=seed))
    return [
        (shot.time_s, next((name for name, at in shot.labels.items() if iou(track.box, at.box) > 0.3), None))
        for shot in shots
        for track in tracker.update({"c": shot.image}, shot.time_s)
        if track.state == "tracked"
    ]


@pytest.mark.parametrize("seed", range(2))
def test_the_stranger_is_never_tracked_and_the_wearer_is_once_through_the_door(shots, seed):
    found = claims(SITE, shots, seed)
    assert {name for _, name in found} == {"tag"}
    assert sum(time_s >= THROUGH_S for time_s, _ in found) > 0.5 * FPS * (END_S - THROUGH_S)


def test_with_the_wall_left_out_of_the_site_the_stranger_is_taken_for_the_wearer(shots):
    bare, waiting = replace(SITE, building=Building()), shots[: round(LEAVES_S * FPS)]
    assert sum(name == "stranger" for _, name in claims(bare, waiting, 0)) > FPS
