"""A detector's boxes in the fused mode, and a detector that the radio steers."""

import threading

import numpy as np
import pytest

import crbtrack
from crbtrack.geometry.boxes import Box, iou
from crbtrack.geometry.person import person_box
from crbtrack.opencv import cv2
from crbtrack.radio.readings import Positions
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.walks import walk_through
from tracking.stage import FRONT, SIZE_PX, site_with

SITE, CAMERA = site_with(), FRONT["front"]
BLANK = np.full((*SIZE_PX[::-1], 3), 128, np.uint8)  # so that only the detections can show anyone
GRAIN = np.random.default_rng(0).integers(60, 160, (*SIZE_PX[::-1], 1), np.uint8).repeat(3, axis=2)
NOISE = np.random.default_rng(1)
ACROSS = walk_through([(3, 3), (11, 3)])


def body(xy, height_m=1.72):
    return person_box(CAMERA, xy, height_m)


def painted(*boxes):
    """A grey room, in which people are red above and blue below."""
    image = GRAIN.copy()
    for x, y, w, h in np.rint(boxes).astype(int).reshape(-1, 4):
        image[y : y + h, x : x + w], image[y + h // 2 : y + h, x : x + w] = (0, 0, 220), (220, 0, 0)
    return image + NOISE.integers(0, 4, image.shape, np.uint8)


def find_painted(image):
    stats = cv2.connectedComponentsWithStats((np.ptp(image, axis=2) > 100).astype(np.uint8))[2]
    return [[*row[:4], 0.99] for row in stats[1:]]


def follow(walk, seconds, shows, fps=5, **keys):
    """Each frame's time and ann's track. `shows` gives the image and the detections at a time."""
    tracker = crbtrack.wrap("eco", SITE, simulate_readings(SITE, {"ann": walk}, 2), **keys)
    results = []
    for time_s in np.arange(0, seconds, 1 / fps):
        image, detections = shows(time_s)
        tracker.update(image, time_s, detections=detections)
        results.append((time_s, tracker.track))
    return results


def states(results, after_s=0.0):
    return {track and track.state for time_s, track in results if time_s >= after_s}


@pytest.mark.parametrize(("first_score", "state"), [(0.99, "tracked"), (0.35, "coasting")])
def test_weak_boxes_keep_a_track_alive_but_start_none(first_score, state):
    def shows(time_s):
        return BLANK, [[*body(ACROSS.at(time_s)), first_score if time_s < 1.5 else 0.35]]

    results = follow(ACROSS, 5.5, shows)
    assert states(results, 2) == {state}
    if state == "tracked":
        assert all(iou(track.box, body(ACROSS.at(time_s))) > 0.7 for time_s, track in results[10:])


def test_a_detector_whose_best_scores_are_modest_still_starts_tracks():
    tracker = crbtrack.SiteTracker(SITE)
    for time_s in np.arange(0, 2, 0.2):
        tracker.hear(Positions.of([time_s], "ann", xy_m=[(7, 3)], sigma_m=[3.0]))
        tracks = tracker.update({"front": BLANK}, time_s, {"front": [[*body((6, 3)), 0.68]]})
    assert iou(tracks[0].box, body((6, 3))) > 0.8


@pytest.mark.parametrize(
    ("box", "people"),
    [
        (body((7, 3)), 1),
        (body((7, 3)) - [0, 90, 0, 0], 0),  # a poster, high on a wall
        (Box.around((240, 140), (90, 240)), 0),  # a giant
        (body((7, 14)), 0),  # a reflection, beyond the glass that ends the area
    ],
)
def test_geometry_rejects_what_cannot_be_a_person(box, people):
    tracker = crbtrack.SiteTracker(SITE)
    for time_s in np.arange(0, 1, 0.2):
        tracker.hear(Positions.of([time_s], "ann", xy_m=[(7, 4)], sigma_m=[3.0]))
        tracker.update({"front": BLANK}, time_s, {"front": [[*box, 0.99]]})
    assert len(tracker._mode.engine.bank.targets) == people


@pytest.mark.parametrize(("passer_x_m", "is_kept"), [(7, True), (4, False)])
def test_only_someone_behind_a_nearer_person_is_expected_to_be_missed(passer_x_m, is_kept):
    tracker, far, near = crbtrack.SiteTracker(SITE), body((7, 3)), body((passer_x_m, 2), 1.9)
    for time_s in np.arange(0, 3.8, 0.2):
        tracker.hear(Positions.of([time_s], "ann", xy_m=[(7, 4)], sigma_m=[3.0]))
        boxes = [far] if time_s < 1 else [near]
        tracker.update({"front": BLANK}, time_s, {"front": boxes})
    first = [target for target in tracker._mode.engine.bank.targets if target.id == 1]
    assert any(target.existence > 3 for target in first) == is_kept


@pytest.mark.parametrize("height_m", [1.72, 1.25, 0.95], ids=["stands", "sits", "stoops"])
def test_someone_who_stays_for_minutes_is_tracked_in_any_posture(height_m):
    walk = walk_through([(4, 3), (7, 3), (11, 3)], pauses_s=[0, 125, 0])

    def own(time_s):
        return body(walk.at(time_s), np.interp(time_s, (4, 5, 124, 125), (1.72, height_m, height_m, 1.72)))

    results = follow(walk, 129, lambda t: (painted(own(t)), None), 2, detector=find_painted)
    stayed = [(time_s, track) for time_s, track in results if 7 < time_s < 124 or time_s > 126.5]
    assert states(stayed) == {"tracked"}
    assert min(iou(track.box, own(time_s)) for time_s, track in stayed) > 0.6
    assert max(np.hypot(*(track.xy_m - walk.at(time_s))) for time_s, track in stayed) < 0.7


def test_the_detector_sees_enlarged_crops_and_rests_once_the_wearer_is_known():
    calls = []

    def detector(image):
        calls.append((now[0], [row[3] for row in find_painted(image)]))
        return find_painted(image)

    def shows(time_s):
        now[0] = time_s
        return painted(body(ACROSS.at(time_s)), body((1, 7.5))), None

    now = [-1.0]
    results = follow(ACROSS, 5.5, shows, 10, detector=detector)
    assert states(results, 2) == {"tracked"}
    late = [heights for time_s, heights in calls if time_s > 2.4]
    assert 3 <= len(late) <= 4  # once a second, where doubt would make it three times
    assert all(max(heights) > 2 * body((7, 3))[3] for heights in late)
    assert all(len(heights) == 1 for heights in late), "the stranger across the room is not looked at"


def test_the_detector_does_not_run_with_no_tag_near():
    calls = []
    tracker = crbtrack.SiteTracker(SITE, detector=lambda image: calls.append(image) or [])
    calls.clear()
    for time_s in np.arange(0, 2, 0.1):
        tracker.update({"front": painted(body((7, 3)))}, time_s)
    assert not calls


def test_live_the_frames_never_wait_for_the_detector():
    go, done, threads = threading.Semaphore(0), threading.Semaphore(0), set()

    class Slow:
        """It answers only when it is let, and sees what the frames do not show."""

        input_px = None

        def __call__(self, image):
            threads.add(threading.current_thread())
            assert go.acquire(timeout=20)
            done.release()
            return np.reshape(find_painted(image), (-1, 5))

    def shows(time_s):
        if threads and round(time_s * 10) % 4 == 0:
            go.release()
            done.acquire(timeout=0.2)
        return painted(body((7, 3))), None

    # Someone who is there from the first frame and never stirs is background, but for a detector.
    still = walk_through([(7, 3), (7.01, 3)], pauses_s=[9, 0])
    results = follow(still, 5, shows, 10, detector=Slow(), live=True)
    go.release(5)
    assert threads and threading.current_thread() not in threads
    assert "tracked" not in states(results[:4]) and states(results, 4) == {"tracked"}
    assert iou(results[-1][1].box, body((7, 3))) > 0.7


def test_live_a_detector_that_is_too_slow_is_named_and_tracking_goes_on(monkeypatch, caplog):
    monkeypatch.setattr("crbtrack.perception.video.STALE_S", 0.05)  # less than a frame
    results = follow(
        ACROSS, 5, lambda t: (painted(body(ACROSS.at(t))), None), 10, detector=find_painted, live=True
    )
    assert caplog.text.count("its boxes are not used") == 1 and states(results, 4) == {"tracked"}


@pytest.mark.parametrize("live", [False, True])
def test_a_detector_that_fails_stops_the_run_with_its_own_error(live):
    class Broken:
        input_px = None

        def __call__(self, image):
            raise MemoryError("no room")

    with pytest.raises(MemoryError, match="no room"):
        follow(ACROSS, 5, lambda t: (painted(body(ACROSS.at(t))), None), 10, detector=Broken(), live=live)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"detector": find_painted, "mode": "paper"}, "in the fused mode"),
        ({"detector": find_painted, "tracker": None}, "works on video"),
        ({"detector_options": {"rate_hz": 2}}, "need a detector"),
        ({"detector": find_painted, "detector_options": {"rate_hz": "often"}}, "rate_hz is a number"),
        ({"detector": find_painted, "detector_options": {"rate_hz": 0}}, "above 0"),
        ({"detector": "absent.onnx"}, "no such file"),
    ],
)
def test_a_bad_choice_of_detector_is_refused_at_once(keys, message):
    with pytest.raises(crbtrack.InputError, match=message):
        crbtrack.SiteTracker(SITE, **keys)
