"""Radio names on tracks that break, swap, miss frames and lack feet, and on sites that are out of true."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

import crbtrack
from crbtrack.radio.anchors import Anchor
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.walks import random_walk, walk_through
from radio_sites import UWB, room
from tracking.own_tracks import ANN, BOB, CAT, OwnRun, crossing, worn
from tracking.stage import FRONT, SIZE_PX, site_with

SITE, WALKS = site_with(), crossing()
READINGS = worn(SITE, WALKS, {"ann": ANN})


def test_each_tag_names_its_own_track():
    run = OwnRun(SITE, WALKS, worn(SITE, WALKS, {"ann": ANN, "bob": BOB}), 7)
    for tag, wearer in (("ann", ANN), ("bob", BOB)):
        assert set(run.tracked_on(tag)) <= {0, wearer} and set(run.tracked_on(tag, 3)) == {wearer}
        assert run.held(tag, WALKS[wearer], 1) > 0.9 and run.error_m(tag, WALKS[wearer], 1) < 0.3


def test_a_name_survives_a_broken_id_while_the_radio_is_silent():
    def broken(time_s, rows):
        rows[:, 0] += 10 * (time_s > 4.5)

    on = OwnRun(SITE, WALKS, READINGS.between(-1, 4.2), 7, broken).tracked_on("ann", 5.2)
    assert set(on) == {ANN}


@pytest.mark.parametrize("swap_s", [3.2, 5.0], ids=["as they cross", "far apart"])
def test_swapped_ids_are_seen_through(swap_s):
    def swapped(time_s, rows):
        if time_s >= swap_s:
            rows[:2, 0] = BOB, ANN

    run = OwnRun(SITE, WALKS, READINGS, 7.5, swapped)
    assert set(run.tracked_on("ann", swap_s + 1.5)) == {ANN}
    assert (run.tracked_on("ann") == BOB).sum() <= 2


def test_a_wearer_whose_box_is_missed_coasts_and_is_named_again():
    def missed(time_s, rows):
        rows[0, 0] = -1 if 4.1 < time_s < 5.1 else ANN

    run = OwnRun(SITE, WALKS, READINGS, 7, missed)
    gap = [track for frame in run.between(4.1, 5.1) for track in frame.tracks]
    assert [(track.state, track.track_id) for track in gap] == [("coasting", None)] * 5
    assert run.error_m("ann", WALKS[ANN], 4.1, 5.1) < 0.6
    assert set(run.tracked_on("ann", 5.3)) == {ANN}


@pytest.mark.parametrize("from_s", [0.0, 2.0])
def test_a_box_with_no_feet_still_stands_in_the_right_place(from_s):
    def footless(time_s, rows):
        rows[0, 4] *= 0.55 if time_s >= from_s else 1

    run = OwnRun(SITE, WALKS, READINGS, 7, footless)
    assert np.mean(run.tracked_on("ann", 2) == ANN) > 0.9
    assert run.error_m("ann", WALKS[ANN], 2) < 0.8  # taken for the feet, its bottom is 2.8 m further off
    assert run.held("ann", WALKS[ANN], 2) > 0.85


def test_boxes_that_the_frame_cuts():
    near = site_with({"near": crbtrack.Camera.looking_at((7, -1, 2.2), (7, 6, 1.2), SIZE_PX, 70)})
    walks, bottoms = {ANN: walk_through([(7, 7), (6, 2), (8, 2)]), BOB: WALKS[CAT]}, []
    run = OwnRun(
        near,
        walks,
        worn(near, walks, {"ann": ANN}),
        5.5,
        lambda _, rows: bottoms.append(rows[0, [2, 4]].sum()),
    )
    assert np.allclose(bottoms[-8:], SIZE_PX[1])
    assert set(run.tracked_on("ann", 3)) == {ANN}
    assert run.error_m("ann", walks[ANN], 4) < 0.4


def test_one_range_anchor_is_enough():
    site = replace(SITE, anchors=(Anchor("a", (7, -7, 2.5), "range", 0.7),))
    walks = {
        ANN: walk_through([(5, 1), (6, 7), (9, 2)]),
        BOB: walk_through([(9, 7), (10, 1), (5, 5)]),
        CAT: walk_through([(3, 4), (12, 4), (8, 4)]),
    }
    run = OwnRun(site, walks, worn(site, walks, {"ann": ANN, "bob": BOB}, rate_hz=3), 9)
    for tag, wearer in (("ann", ANN), ("bob", BOB)):
        assert set(run.tracked_on(tag)) <= {0, wearer}
        assert np.mean(run.tracked_on(tag, 4) == wearer) > 0.9


def test_a_faulty_anchor_is_named_once_and_left_out(caplog):
    site = room(UWB, 14, 8, cameras=FRONT)
    walks = {id_: random_walk(shapely.box(2, 1, 12, 7), 20, id_) for id_ in (ANN, BOB)}
    readings = worn(site, walks, {"ann": ANN}, in_step=True)
    run = OwnRun(site, walks, replace(readings, value=readings.value + 3.0 * (readings.anchor == 2)), 20)
    assert caplog.text.count("'a2'") == 1
    assert np.mean(run.tracked_on("ann", 8) == ANN) > 0.9 and BOB not in run.tracked_on("ann")
    assert run.held("ann", walks[ANN], 8) >= 0.85


@pytest.mark.parametrize("site", [room(UWB, 14, 8, cameras=FRONT), SITE], ids=["uwb", "rss"])
@pytest.mark.parametrize(
    "fault",
    [{"lens": crbtrack.Camera.looking_at((8, -7, 3.6), (8, 4, 0.8), SIZE_PX, 70)}, {"late_s": 1.0}],
    ids=["camera 1 m off", "clock 1 s off"],
)
def test_regions_hold_when_the_camera_and_the_radio_disagree(site, fault):
    walks = {id_: random_walk(shapely.box(2, 1, 12, 7), 31, id_, start_s=-1) for id_ in (ANN, BOB, CAT)}
    readings = simulate_readings(site, {"ann": walks[ANN], "bob": walks[BOB]}, in_step=True)
    run = OwnRun(site, walks, readings, 30, **fault)
    assert (run.held("ann", walks[ANN], 8) + run.held("bob", walks[BOB], 8)) / 2 >= 0.85
    if "lens" in fault:
        assert np.mean([run.tracked_on("ann", 8) == ANN, run.tracked_on("bob", 8) == BOB]) > 0.7
