"""The fused mode on rendered scenes with simulated radio, against the renderer's own boxes."""

import pickle
import types

import numpy as np
import pytest
import shapely

import crbtrack
from crbtrack.geometry.boxes import iou
from crbtrack.perception.tracker_registry import tracker_factory
from crbtrack.perception.video import VideoFrontEnd
from crbtrack.radio.readings import Positions
from crbtrack.simulation.backdrop import Occluder
from crbtrack.simulation.readings import simulate_readings
from tracking.stage import FRONT, GREEN, SIZE_PX, Run, readings_of, scene_of, site_with, walker


def crossing(**keys):
    """Two people in the same clothes pass each other."""
    return scene_of({"ann": walker((3, 3), (11, 4)), "bob": walker((11, 3), (3, 4))}, **keys)


def test_radio_picks_the_wearer_from_a_look_alike_and_reports_nobody_else():
    scene = crossing()
    run = Run(scene, readings_of(scene, ["ann"]), 5.5)
    assert run.success("ann", 0.5) > 0.9
    assert np.mean([row.tracked for row in run.rows("ann")]) > 0.6
    assert run.wrong("ann") == 0
    assert {track.tag for tracks, _ in run.results for track in tracks} == {"ann"}


def test_two_tags_on_one_person_both_follow_them():
    scene = scene_of({"ann": walker((3, 3), (11, 3))})
    run = Run(
        scene, simulate_readings(scene.site, dict.fromkeys(["ann", "twin"], scene.walkers["ann"].walk)), 4
    )
    assert all(len(tracks) == 2 for tracks, _ in run.results[4:])
    assert run.success("ann", 1) > 0.9
    assert all(tracks[0].box == tracks[1].box for tracks, _ in run.results[8:])


def test_tags_on_neighbours_are_told_apart():
    scene = scene_of({"ann": walker((3, 3), (11, 3)), "bob": walker((4.3, 3.4), (12.3, 3.4), clothes=GREEN)})
    run = Run(scene, readings_of(scene, ["ann", "bob"]), 5)
    assert min(run.success("ann", 1.5), run.success("bob", 1.5)) > 0.9


def test_a_wrong_first_box_is_undone():
    scene = scene_of(
        {
            "ann": walker((3, 2), (6, 6), pauses_s=[0, 3]),
            "bob": walker((11, 2), (9, 6), pauses_s=[0, 3], clothes=GREEN),
        }
    )
    run = Run(scene, readings_of(scene, ["ann"]), 5, shown={"ann": "bob"})
    assert run.rows("ann")[0].overlap == 0
    assert run.success("ann", 2.5) > 0.9
    assert run.wrong("ann", 1.0) == 0


def test_a_hidden_wearer_coasts_and_is_found_again():
    scene = scene_of({"ann": walker((2, 4), (12, 4))}, occluders=[Occluder((5.8, 2.0, 8.2, 2.3))])
    run = Run(scene, readings_of(scene, ["ann"]), 7, shown={"ann": "ann"})
    hidden = [row for row in run.rows("ann") if row.label.visible == 0]
    assert len(hidden) > 8
    assert all(row.track.state == "coasting" for row in hidden)
    assert np.mean([row.track.confidence for row in hidden]) < 0.7
    assert run.success("ann", 5.5) > 0.9


@pytest.mark.parametrize("shown", [{"ann": "ann"}, None])
def test_someone_who_stands_still_from_the_first_frame(shown):
    scene = scene_of(
        {"ann": walker((6, 2), (9, 2), pauses_s=[5, 0]), "bob": walker((11, 4), (2, 4), clothes=GREEN)}
    )
    run = Run(scene, readings_of(scene, ["ann"]), 7, shown=shown)
    assert run.success("ann", 1) > 0.9
    assert np.mean([row.tracked for row in run.rows("ann", 1.5, 5)]) > 0.9


def test_a_sudden_change_of_light():
    scene = crossing(light=lambda time_s: 1.0 if time_s < 1.5 else 0.55)
    run = Run(scene, readings_of(scene, ["ann"], outages_s=[(1, 9)]), 5.5, shown={"ann": "ann"})
    assert run.success("ann") > 0.9


def test_a_box_is_cut_at_the_frames_edge_and_ends_outside_it():
    scene = scene_of({"ann": walker((9, 0.2), (13.9, 0.2), pauses_s=[0, 2])})
    run = Run(scene, readings_of(scene, ["ann"]), 5.5, shown={"ann": "ann"})
    cut = [row for row in run.rows("ann") if row.label and 0.4 < row.label.visible < 0.95]
    assert cut and all(row.overlap > 0.5 and row.track.box.x + row.track.box.w <= SIZE_PX[0] for row in cut)
    assert not any(row.track for row in run.rows("ann", 4.5))
    assert np.hypot(*np.subtract(run.results[-1][1][0].xy_m, (13.9, 0.2))) < 1.5


def test_a_silent_tag_is_kept_while_its_wearer_is_seen():
    scene = scene_of({"ann": walker((2, 2), (12, 2), (12, 6), (3, 6))})
    run = Run(scene, readings_of(scene, ["ann"], outages_s=[(2, 99)]), 15, rates={"front": (5, 0)})
    assert all(row.tracked and row.overlap > 0.5 for row in run.rows("ann", 13))


@pytest.mark.parametrize(("outages_s", "is_tracked"), [([], True), ([(2.5, 99)], False)])
def test_someone_who_is_cut_by_the_frame_keeps_their_name_only_while_it_is_heard(outages_s, is_tracked):
    scene = scene_of({"ann": walker((10, 0.2), (12.2, 0.2), pauses_s=[0, 9])})
    run = Run(scene, readings_of(scene, ["ann"], outages_s=outages_s), 7, shown={"ann": "ann"})
    rows = run.rows("ann", 6)
    assert all(row.label.box.x + row.label.box.w > SIZE_PX[0] and row.overlap > 0.5 for row in rows)
    assert {row.tracked for row in rows} == {is_tracked}


def test_a_silent_tag_that_has_left_does_not_come_back_on_looks():
    scene = scene_of({"ann": walker((10, 0.2), (13.9, 0.2), (9, 0.4), pauses_s=[0, 1, 0])})
    run = Run(scene, readings_of(scene, ["ann"], outages_s=[(1.5, 99)]), 7, shown={"ann": "ann"})
    back = [row for row in run.rows("ann", 4.5) if row.label and row.label.visible > 0.9]
    assert back and not any(row.tracked for row in back)


def test_handover_through_a_blind_area_between_unlike_cameras(monkeypatch):
    cameras = {
        "left": crbtrack.Camera.looking_at((2, -6, 3.5), (2, 3, 0.8), SIZE_PX, 36),
        "right": crbtrack.Camera.looking_at((12, -6, 3), (12, 3, 0.8), (320, 240), 36),
    }
    scene = scene_of(
        {"ann": walker((1, 3), (13, 3)), "bob": walker((13.5, 5), (10.5, 5), pauses_s=[1, 9])},
        site_with(cameras),
    )
    looked, observe = [], VideoFrontEnd.observe

    def counted(front_end, request):
        if reports := observe(front_end, request):
            looked.append((front_end._image.shape[1], request.time_s, len(pickle.dumps((request, reports)))))
        return reports

    monkeypatch.setattr(VideoFrontEnd, "observe", counted)
    run = Run(scene, readings_of(scene, ["ann"]), 8.5, rates={"left": (8, 0), "right": (11, 0.33)})
    assert run.success("ann", 0.5) > 0.85
    assert run.rows("ann")[-1].tracked or run.rows("ann")[-2].tracked
    assert run.wrong("ann") == 0
    assert not [time_s for width, time_s, _ in looked if width == 320 and 1.5 < time_s < 3]
    assert max(size for _, _, size in looked) < 20_000
    walk = scene.walkers["ann"].walk
    held = [
        shapely.intersects_xy(at.region, *walk.at(at.time_s)) for _, places in run.results for at in places
    ]
    assert np.mean(held) > 0.9


def test_positions_from_a_commercial_system():
    scene, times = (
        crossing(site=crbtrack.Site(shapely.box(0, 0, 14, 8), cameras=FRONT)),
        np.arange(0, 5.5, 0.5),
    )
    xy = scene.walkers["ann"].walk.at(times) + np.random.default_rng(0).normal(0, 0.7, (len(times), 2))
    run = Run(scene, Positions.of(times, "ann", xy_m=xy, sigma_m=np.full(len(times), 0.7)), 5.5)
    assert run.success("ann", 0.5) > 0.85


@pytest.mark.parametrize("as_supervision", [False, True])
def test_the_users_detector_finds_someone_whom_nothing_else_can(as_supervision):
    def detector(labels):
        boxes = np.array([label.box for label in labels.values()])
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
        return types.SimpleNamespace(xyxy=corners) if as_supervision else boxes

    far = {"far": crbtrack.Camera.looking_at((7, -16, 6), (7, 4, 0.8), SIZE_PX, 70)}  # too small for HOG
    scene = scene_of({"ann": walker((6, 4), (7, 4), pauses_s=[9, 0])}, site_with(far))
    readings = readings_of(scene, ["ann"])
    assert not any(row.tracked for row in Run(scene, readings, 3).rows("ann"))
    assert all(
        row.tracked and row.overlap > 0.5 for row in Run(scene, readings, 3, detector=detector).rows("ann", 2)
    )


def test_smoothing_settles_what_was_unknown_at_the_time():
    scene = scene_of(
        {"ann": walker((3, 3), (5, 3), (5, 7)), "bob": walker((4, 3), (12, 3))}, site_with(sigma=9.0)
    )
    run = Run(scene, readings_of(scene, ["ann"], outages_s=[(0.3, 2.5)]), 4.4, smooth=True)
    online, smoothed = (
        run.rows("ann", 0.3, 2.4),
        run.rows("ann", 0.3, 2.4, results=list(run.tracker.smoothed())),
    )
    assert not any(row.tracked for row in online)
    assert np.mean([row.overlap > 0.5 for row in smoothed]) > 0.9
    assert np.mean([row.track.confidence for row in online]) < 0.6
    assert np.mean([row.track.confidence for row in smoothed]) > 0.75


def joined_in(name, spoil=lambda candidates: candidates):
    """The run, its boxes, and how well the adapter's best answer to each search overlapped the wearer."""
    scene, make, labels, overlaps = crossing(), tracker_factory(name), {}, []
    render = scene.render

    def noting_labels(camera, time_s):
        image, shown = render(camera, time_s)
        labels.update(shown)
        return image, shown

    def watched():
        tracker = make()

        def search(frame, region):
            found = spoil(tracker.search(frame, region))
            overlaps.append(float(iou(found[0].box, labels["ann"].box)) if found else 0.0)
            return found

        return types.SimpleNamespace(
            abilities=tracker.abilities, start=tracker.start, learn=tracker.learn, search=search
        )

    scene.render = noting_labels
    run = Run(scene, readings_of(scene, ["ann"]), 4, tracker=watched)
    return run, [row.track and row.track.box for row in run.rows("ann")], np.array(overlaps)


@pytest.fixture(scope="module")
def boxes_with_only_nans():
    return joined_in("kcf", lambda _: [crbtrack.Candidate(crbtrack.Box(*[np.nan] * 4), np.nan)])[1]


@pytest.mark.parametrize("tracker", ["csrt", "kcf", "mil"])
def test_every_adapter_joins_in(tracker, boxes_with_only_nans):
    run, boxes, overlaps = joined_in(tracker)
    assert run.success("ann", 0.5) > 0.85
    assert (overlaps > 0.5).any()
    assert boxes != boxes_with_only_nans


def test_an_adapter_that_finds_nothing_changes_nothing(boxes_with_only_nans):
    _, boxes, overlaps = joined_in("mil", lambda _: [])
    assert len(overlaps) and boxes == boxes_with_only_nans


def test_whoever_was_in_the_first_frame_leaves_no_ghost_to_track():
    scene = scene_of({"ann": walker((4, 3), (9, 3), pauses_s=[5, 0])})
    run = Run(scene, readings_of(scene, ["ann"], outages_s=[(0, 4.6)]), 8)
    assert run.success("ann", 5.5) > 0.9
    assert run.wrong("ann") == 0


def test_the_wrapped_tracker_is_asked_and_taught_but_learns_nothing_while_the_wearer_is_hidden():
    calls, now = [], {}

    class Spy:
        abilities = crbtrack.Abilities()

        def start(self, frame, box):
            self.learn(frame, box)

        def search(self, frame, region):
            calls.append(("search", now["ann"].visible))
            return [crbtrack.Candidate(now["ann"].box, 0.8)]

        def learn(self, frame, box):
            calls.append(("learn", now["ann"].visible))

    scene = scene_of({"ann": walker((1, 4), (13, 4))}, occluders=[Occluder((5.8, 2.0, 8.2, 2.3))])
    tracker = crbtrack.wrap(Spy, scene.site, readings_of(scene, ["ann"]))
    for shot in scene.film("front", 8, 8.5):
        now.update(shot.labels)
        tracker.update(shot.image, shot.time_s)
    learnt = [visible for call, visible in calls if call == "learn"]
    assert len(learnt) >= 2 and len(calls) > len(learnt)
    assert min(learnt) > 0.5
