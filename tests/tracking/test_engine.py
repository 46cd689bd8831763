"""The engine behind its front-end protocol, and cameras whose pictures are a sub-stream's."""

import pickle
from collections import deque

import numpy as np
import pytest

import crbtrack
from crbtrack.fusion.engine import Engine
from crbtrack.geometry.boxes import iou, pose_of
from crbtrack.geometry.person import person_box
from crbtrack.perception.protocol import Birth, Measurement, Report
from crbtrack.radio.tags import TagRegistry
from crbtrack.simulation.walks import walk_through
from tracking.own_tracks import ANN, BOB, worn
from tracking.stage import FPS, FRONT, SIZE_PX, readings_of, scene_of, site_with, walker

CAMERAS = FRONT | {"back": crbtrack.Camera.looking_at((7, 15, 3.6), (7, 4, 0.8), SIZE_PX, 70)}
WALKS = {ANN: walk_through([(3, 2), (11, 2)]), BOB: walk_through([(11, 6), (3, 6)])}


class Remote:
    """A front end that knows the truth, gets only pickles, and answers `delay` requests late."""

    __slots__ = ("_camera", "_delay", "_waiting", "sizes")

    def __init__(self, camera, delay):
        self._camera, self._delay, self._waiting, self.sizes = camera, delay, deque(), []

    def observe(self, request):
        request, measurements, births = self._sent(request), {}, []
        for id_, walk in () if request.is_idle else WALKS.items():
            box = person_box(self._camera, xy_m := walk.at(request.time_s))
            measurement = Measurement(pose_of(box), np.eye(3), 6.0, source_id=id_)
            known = [one.target for one in request.predicted if np.hypot(*(one.xy_m - xy_m)) < 1.5]
            if known:
                measurements[known[0]] = measurement
            else:
                births.append(Birth(measurement, xy_m, {}))
        self._waiting.append(self._sent(Report(request.time_s, measurements, births)))
        return [self._waiting.popleft()] if len(self._waiting) > self._delay else []

    def _sent(self, message):
        self.sizes.append(len(data := pickle.dumps(message)))
        return pickle.loads(data)


def engine_with(delays):
    site, tags = site_with({name: CAMERAS[name] for name in delays}), TagRegistry()
    tags.queue(worn(site, WALKS, {"ann": ANN}))
    front_ends = {name: Remote(CAMERAS[name], delay) for name, delay in delays.items()}
    return Engine(site, front_ends, tags), front_ends


@pytest.mark.parametrize(
    "delays",
    [{"front": 3}, {"front": 0, "back": 0}, {"front": 0, "back": 3}, {"front": 2, "back": 4}],
    ids=str,
)
def test_reports_may_be_late_and_cameras_out_of_step(delays):
    (engine, front_ends), clocks, tracks = engine_with(delays), {"front": (0, 0.1), "back": (0.001, 0.13)}, []
    for time_s, name in sorted(
        (t, n) for n in delays for t in np.arange(clocks[n][0], 5, clocks[n][1]).tolist()
    ):
        tracks += engine.step(time_s, [name], [name], {})
    later = [track for track in tracks if track.time_s > 2]
    assert {track.camera for track in later} == set(delays) and {track.state for track in later} == {
        "tracked"
    }
    assert min(iou(t.box, person_box(CAMERAS[t.camera], WALKS[ANN].at(t.time_s))) for t in later) > 0.6
    assert len(engine.bank.targets) == len(WALKS)
    assert max(size for one in front_ends.values() for size in one.sizes) < 5000


def test_a_camera_that_stops_reporting_sees_nobody():
    engine, states = engine_with({"front": 0})[0], []
    for number in range(35):
        tracks = engine.step(number / 10, ["front"], ["front"] * (number < 25), {})
        states.append([track.state for track in tracks])
    assert states[24] == ["tracked"] and states[30:] == [["coasting"]] * 5


@pytest.mark.parametrize("stamp_s", [0.0, 3.9], ids=["stale", "older than the last"])
def test_a_report_out_of_its_turn_is_left_out(stamp_s):
    engine, _ = engine_with({"front": 0})
    for number in range(41):
        engine.step(number / 10, ["front"], ["front"], {})
    stranger = Measurement(pose_of(person_box(CAMERAS["front"], (2, 4))), np.eye(3), 6.0)
    for time_s, count in ((stamp_s, 2), (4.0, 3)):
        engine.receive("front", Report(time_s, {}, [Birth(stranger, np.array([2.0, 4.0]), {})]))
        assert len(engine.bank.targets) == count


@pytest.fixture(scope="module")
def sub_stream():
    """A site that was calibrated at twice the size of its camera's pictures, its readings, and the shots."""
    scene = scene_of({"ann": walker((3, 3), (11, 4))})
    full = site_with({"front": crbtrack.Camera.looking_at((7, -7, 3.6), (7, 4, 0.8), (960, 540), 70)})
    return full, readings_of(scene, ["ann"]), list(scene.film("front", FPS, 2))


def test_a_sub_stream_through_wrap(sub_stream):
    site, readings, shots = sub_stream
    tracker = crbtrack.wrap("eco", site, readings)
    tracker.init(shots[0].image, shots[0].labels["ann"].box)
    for shot in shots[1:]:
        ok, box = tracker.update(shot.image, shot.time_s)
    assert ok and iou(box, shot.labels["ann"].box) > 0.5
    assert np.hypot(*np.subtract(tracker.location.xy_m, shot.labels["ann"].xy_m)) < 0.5


@pytest.mark.parametrize("mode", ["fused", "paper"])
def test_a_sub_stream_through_the_site_tracker(sub_stream, mode):
    site, readings, shots = sub_stream
    tracker = crbtrack.SiteTracker(site, mode)
    tracker.hear(readings)
    tracker.start("ann", "front", shots[0].labels["ann"].box)
    for shot in shots:
        (track,) = tracker.update({"front": shot.image}, shot.time_s)
    assert iou(track.box, shot.labels["ann"].box) > 0.5
    assert np.hypot(*np.subtract(track.xy_m, shot.labels["ann"].xy_m)) < 1
    assert site.cameras["front"].size_px == (960, 540)
    with pytest.raises(crbtrack.InputError, match="960 x 540"):
        tracker.update({"front": np.zeros((540, 960, 3), np.uint8)}, 3)


def test_a_first_box_is_checked_against_the_sub_streams_size(sub_stream):
    site, _, shots = sub_stream
    tracker = crbtrack.SiteTracker(site)
    tracker.start("ann", "front", (600, 300, 40, 100))
    with pytest.raises(crbtrack.InputError, match="outside the 480 x 270 frame"):
        tracker.update({"front": shots[0].image}, 0)
