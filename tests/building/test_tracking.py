"""A user's own tracks in a house of two storeys. The radio and the boxes are simulated."""

import numpy as np
import pytest

import crbtrack
from building import house

FPS = 4


def run(site, people, seconds, sigma=3.0, **options):
    """Each moment's tracks and locations. Person 1 wears the tag."""
    tracker = crbtrack.SiteTracker(site, tracker=None, **options)
    tracker.hear(house.hear(people[1], seconds, sigma))
    moments = [
        (tracker.update({}, time_s, tracks=house.seen(people, time_s)), tracker.locations())
        for time_s in np.arange(seconds * FPS) / FPS
    ]
    return list(tracker.smoothed()) if tracker.smooth else moments


@pytest.mark.parametrize("mode", ["fused", "radio"])
def test_a_tag_has_no_box_in_a_camera_of_another_room_or_storey(tmp_path, mode):
    people = {
        1: house.route((5, 1.5, 1, 20)),
        2: house.route((7, 1.5, 1, 20)),
        3: house.route((7, 1.5, 0, 20)),
    }
    moments = run(house.site(tmp_path), people, 15, mode=mode)
    assert not [track for tracks, _ in moments[2 * FPS :] for track in tracks]
    assert moments[-1][1][0].zone == "first-west"
    # The camera's frame does hold that place.
    assert run(house.site(tmp_path, walls=()), people, 4, mode=mode)[-1][0]


@pytest.mark.parametrize("smooth", [False, True])
def test_a_wearer_is_named_after_coming_through_the_door_upstairs(tmp_path, smooth):
    wearer = house.route((4, 3, 1, 4), (*house.DOOR, 1), (8, 3, 1, 30))
    people = {1: wearer, 2: house.route((7, 1, 1, 40)), 3: house.route((8, 3, 0, 40))}
    moments = run(house.site(tmp_path), people, 20, smooth=smooth)
    tracked = [track for tracks, _ in moments for track in tracks if track.state == "tracked"]
    assert {(track.camera, track.track_id) for track in tracked} == {("first", 1)}
    (track,), (at,) = moments[-1]
    assert track.state == "tracked" and track.xy_m == pytest.approx((8, 3), abs=0.3)
    assert (at.floor, at.zone, at.xy_m) == ("first", "first-east", track.xy_m)


def test_a_wearer_who_leaves_by_the_door_is_not_coasted_behind_the_wall(tmp_path):
    people = {1: house.route((8, 3, 0, 8), (*house.DOOR, 0), (5, 4, 0), (4, 1, 0, 20))}
    moments = run(house.site(tmp_path), people, 22)
    assert moments[10 * FPS][0][0].state == "tracked"
    assert not [track for tracks, _ in moments[15 * FPS :] for track in tracks]
    assert moments[-1][1][0].zone == "ground-west"


def test_a_wearer_who_is_glimpsed_through_the_door_stays_in_their_own_room(tmp_path):
    people = {1: house.route((4.6, 5.8, 0, 6), (5.5, 5.4, 0), (5.5, 1, 0, 5))}
    moments = run(house.site(tmp_path), people, 12)
    assert moments[6 * FPS][0][0].track_id == 1
    assert {at.zone for _, (at,) in moments[6 * FPS :]} == {"ground-west"}


def test_a_wearer_next_door_does_not_put_a_sound_camera_in_doubt(tmp_path, caplog):
    people = {1: house.route((5, 2, 0, 90)), 2: house.route((7.2, 2, 0, 90))}
    run(house.site(tmp_path, sigma=1.0), people, 40, sigma=1.0)
    assert "disagree" not in caplog.text
