"""The paper's mode and the bare tracker: the box's size, and what `tracked` means. The radio is simulated."""

import numpy as np
import pytest

import crbtrack
from crbtrack import Box, Candidate
from crbtrack.geometry.boxes import iou
from crbtrack.geometry.person import search_region
from crbtrack.radio.readings import Positions
from crbtrack.simulation.backdrop import Occluder
from trackers.plain import Plain
from tracking.real_scenes import RealScene
from tracking.stage import FPS, SIZE_PX, readings_of, scene_of, site_with, walker

LOW = {"front": crbtrack.Camera.looking_at((7, -2.5, 1.0), (7, 4, 1.0), SIZE_PX, 70)}
WAY = (8.5, 7.5), (6.8, 0.8)
BLANK = np.zeros((*SIZE_PX[::-1], 3), np.uint8)


def filmed(scene, seconds):
    return scene, list(scene.film("front", FPS, seconds))


@pytest.fixture(scope="module")
def approach():
    return filmed(scene_of({"ann": walker(*WAY)}, site_with(LOW)), 5)


@pytest.fixture(scope="module")
def behind_a_wall():
    return filmed(scene_of({"ann": walker((3, 4), (12, 4))}, occluders=[Occluder((5.8, 2, 8.2, 2.3))]), 6.2)


def follow(scene, shots, choice="eco", mode="paper", readings=None, first_box=None):
    """Each later frame's label and track."""
    readings = readings or readings_of(scene, ["ann"], rate_hz=FPS, in_step=True)
    tracker, rows = crbtrack.wrap(choice, scene.site, readings, mode=mode), []
    tracker.init(shots[0].image, first_box or shots[0].labels["ann"].box, shots[0].time_s)
    for shot in shots[1:]:
        ok, _ = tracker.update(shot.image, shot.time_s)
        assert ok == (bool(tracker.track) and tracker.track.state == "tracked")
        rows.append((shot.labels["ann"], tracker.track))
    return rows


def positions(shots, sigma_m):
    xy_m = np.array([shot.labels["ann"].xy_m for shot in shots])
    return Positions.of([shot.time_s for shot in shots], "ann", xy_m=xy_m, sigma_m=[sigma_m] * len(shots))


def assert_follows_the_size(rows):
    assert np.mean([abs(np.log(track.box.h / label.box.h)) for label, track in rows]) < 0.08
    assert np.mean([iou(track.box, label.box) > 0.5 for label, track in rows]) > 0.85


@pytest.mark.parametrize("choice", ["eco", "kcf", Plain])
def test_the_box_grows_with_someone_who_walks_up_to_a_low_camera(approach, choice):
    rows = follow(*approach, choice)
    assert rows[-1][0].box.h > 2.3 * rows[0][0].box.h
    assert_follows_the_size(rows)


def test_a_plain_class_also_serves_the_fused_mode(behind_a_wall):
    label, track = follow(*behind_a_wall, Plain, "fused")[-1]
    assert track.state == "tracked" and iou(track.box, label.box) > 0.6


@pytest.mark.parametrize("every", [1, FPS - 1])
def test_a_system_that_gives_smooth_or_rare_positions_also_gives_the_size(approach, every):
    assert_follows_the_size(follow(*approach, readings=positions(approach[1][::every], 0.4)))


def test_the_bare_tracker_follows_the_size_by_itself(approach):
    label, track = follow(*approach, mode="vision")[-1]
    assert track.box.h == pytest.approx(label.box.h, rel=0.1)


def test_a_first_box_that_the_frame_has_cut_becomes_the_whole_person():
    high = {"front": crbtrack.Camera.looking_at((7, -2, 1.7), (7, 4, 1.7), SIZE_PX, 70)}
    scene, shots = filmed(scene_of({"ann": walker(*WAY[::-1])}, site_with(high)), 3.5)
    whole = shots[0].labels["ann"].box
    assert whole.clipped(SIZE_PX).h < 0.7 * whole.h
    assert_follows_the_size(follow(scene, shots, first_box=whole.clipped(SIZE_PX)))


@pytest.mark.parametrize("mode", ["paper", "vision"])
def test_someone_who_is_hidden_is_not_tracked(behind_a_wall, mode):
    rows = follow(*behind_a_wall, mode=mode)
    hidden = [track for label, track in rows if label.visible == 0]
    assert len(hidden) > 5 and all(track.state == "coasting" for track in hidden)
    assert all(track.state == "tracked" for _, track in rows[:8])
    assert all(iou(track.box, label.box) > 0.1 for label, track in rows if track.state == "tracked")
    assert rows[-1][1].state == ("tracked" if mode == "paper" else "coasting")


class Scripted:
    """Answers with these boxes and scores in turn, and keeps what it is given."""

    abilities = crbtrack.Abilities()

    def __init__(self, boxes, scores):
        self.answers, self.regions, self.learnt = map(Candidate, boxes, scores), [], []

    def start(self, frame, box):
        pass

    def search(self, frame, region):
        self.regions.append(region)
        return [next(self.answers)]

    def learn(self, frame, box):
        self.learnt.append(box)


def test_a_poor_match_is_neither_reported_nor_learnt(approach):
    boxes, scores = [shot.labels["ann"].box for shot in approach[1][1:]], [0.6] * 10 + [0.2] * 3 + [0.6] * 26
    tracker = Scripted(boxes, scores)
    rows = follow(*approach, lambda: tracker)
    assert [track.state == "tracked" for _, track in rows] == [score > 0.2 for score in scores]
    assert tracker.learnt == boxes[:10] + boxes[13:]


def test_a_tracker_that_holds_on_to_the_background_is_not_believed(behind_a_wall):
    scene, shots = behind_a_wall
    rows = follow(scene, shots, lambda: Scripted([shots[0].labels["ann"].box] * 99, [0.9] * 99))
    assert all(track.state == "coasting" for _, track in rows[2 * FPS :])
    assert np.mean([iou(track.box, label.box) for label, track in rows[2 * FPS :]]) > 0.3


def test_the_window_is_the_projection_of_each_frames_own_ellipse(approach):
    scene, shots = approach
    own = Scripted([shot.labels["ann"].box for shot in shots[1:]], [0.6] * 99)
    tracker = crbtrack.wrap(lambda: own, scene.site, readings_of(scene, ["ann"]), mode="paper")
    tracker.init(BLANK, shots[0].labels["ann"].box, 0.0)
    for shot in shots[1:10]:
        tracker.update(BLANK, shot.time_s)
        projected = search_region(LOW["front"], tracker.location.region, tracker.location.xy_m)
        assert own.regions[-1].centres_px == pytest.approx(projected.centres_px)


@pytest.mark.parametrize(
    "box", [(200, 0, 30, 20), (0, 0, *SIZE_PX), (-100, -100, 700, 500), (9, 250, 400, 8)]
)
def test_a_first_box_that_fits_nobody_does_no_harm(approach, box):
    scene, shots = approach
    tracks = [track for _, track in follow(scene, shots[:10], first_box=Box(*box)) if track]
    assert tracks and all(np.isfinite(track.box).all() and min(track.box.size) > 0 for track in tracks)


def test_people_who_circle_a_table_near_the_camera(real_data):
    office, found = RealScene(real_data / "video/office/scene.json"), {}
    tracker, first = crbtrack.SiteTracker(office.site, "paper"), office.first_row("p1")
    tracker.hear(office.readings.only("p1"))
    office.worn = {"p1": office.worn["p1"][office.worn["p1"][:, 0] <= 350]}
    for number, time_s, image in crbtrack.Video(office.video, office.fps):
        if number == first[0]:
            tracker.start("p1", office.camera, first[2:6])
        if number >= first[0]:
            found |= {(number, track.tag): track for track in tracker.update({office.camera: image}, time_s)}
        if number == 350:
            break
    _, success, tracked, wrong = office.scores(found, {"p1": first[0]})
    assert success > 0.75 and tracked > 0.5 and wrong <= 0.03
