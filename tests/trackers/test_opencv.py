"""What is special to OpenCV's trackers: the canvas, the bare control, and the inputs that crash them."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from crbtrack import Box, InputError, SearchRegion
from crbtrack.errors import SetupError
from crbtrack.geometry.boxes import iou
from crbtrack.perception.tracker_registry import tracker_factory
from crbtrack_trackers.opencv import Csrt, Kcf, adapt
from crbtrack_trackers.opencv.adapter import OpenCvTracker
from crbtrack_trackers.opencv.kinds import KINDS

from .stage import START, follow, frame, moved, started

WALK = [frame(moved(START, 5 * step, step)) for step in range(1, 7)]


class Watched:
    """Makes real trackers, and keeps count of them and of their answers."""

    def __init__(self, name):
        self.name, self.made, self.answers = name, 0, []

    def adapter(self):
        return OpenCvTracker(KINDS[self.name], lambda: self)

    def init(self, image, box):
        self.made += 1
        self.real = getattr(cv2, self.name).create()
        self.real.init(image, box)

    def update(self, image):
        found, box = self.real.update(image)
        self.answers.append(Box(*box) if found else None)
        assert not found or Box(*box).clipped(image.shape[1::-1]).size == box[2:], "off its canvas"
        return found, box


@pytest.mark.parametrize("name", ["csrt", "kcf"])
def test_with_no_region_it_gives_the_plain_trackers_boxes_and_failures(name):
    plain, tracker = getattr(cv2, f"Tracker{name.upper()}").create(), started(tracker_factory(name))
    plain.init(frame(START), START)
    outcomes = set()
    for image in [*WALK, np.full_like(frame(), 128), *WALK[-2:]]:
        (found, box), candidates = plain.update(image), tracker.search(image, None)
        assert [candidate.box for candidate in candidates] == ([box] if found else [])
        outcomes.add(found)
        if found:
            tracker.learn(image, candidates[0].box)
    assert outcomes == {True, False}


def in_new_process(code):
    """A crash or a hang there fails one test, not the whole run."""
    start = "import cv2, numpy as np, crbtrack_trackers.opencv as adapters\nfrom stage import *\n"
    command = [sys.executable, "-B", "-c", start + code]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_with_no_region_mil_gives_the_plain_trackers_boxes():
    # It draws its features from the C library's generator, which only a new process resets.
    walk = "for step in range(4):\n    image = frame(moved(START, 7 * step))\n    print(*map(int, {}))"
    plain = "mil = cv2.TrackerMIL.create()\nmil.init(frame(START), START)\n" + walk.format(
        "mil.update(image)[1]"
    )
    wrapped = "mil = started(adapters.Mil)\n" + walk.format("follow(mil, image, None)")
    assert in_new_process(wrapped) == in_new_process(plain) != ""


@pytest.mark.parametrize("name", ["TrackerCSRT", "TrackerKCF", "TrackerMIL"])
def test_a_biased_guess_neither_walks_it_off_its_canvas_nor_costs_its_model(name):
    watched = Watched(name)
    tracker, bias_px = started(watched.adapter), {"TrackerCSRT": 9}.get(name, 4)
    steps = 110 // bias_px  # enough to reach the canvas's edge
    for _ in range(steps):
        # A region this small leaves the scout no choice, so the target is always off to one side.
        tracker.search(frame(START), SearchRegion.around(moved(START, bias_px).centre, 0.1, START.size))
    assert watched.made == 1
    assert len(watched.answers) > steps + 1, "it was never led back, so this shows nothing"
    assert min(box.x for box in watched.answers if box) > 60
    assert iou(follow(tracker, frame(START), SearchRegion.around(START.centre, 30)), START) > 0.65


def test_csrt_keeps_its_model_through_a_failure_that_throws_it_into_the_corner():
    watched, far = Watched("TrackerCSRT"), moved(START, 300, 150)
    tracker = started(watched.adapter)
    follow(tracker, frame(START), SearchRegion.around(START.centre, 30))
    assert tracker.search(np.full_like(frame(), 128), None) == []
    box = follow(tracker, frame(far), SearchRegion.around(far.centre, 30))
    assert iou(box, far) > 0.7 and watched.answers[-1] and watched.made == 1


def test_a_bare_tracker_keeps_its_model_when_it_is_first_steered():
    watched, far = Watched("TrackerKCF"), moved(START, 300, 150)
    tracker = started(watched.adapter)
    follow(tracker, frame(START), None)
    box = follow(tracker, frame(far), SearchRegion.around(far.centre, 30))
    assert iou(box, far) > 0.7 and watched.answers[-1] and watched.made == 1


def test_a_tracker_that_keeps_refusing_the_chosen_box_is_replaced():
    watched = Watched("TrackerKCF")
    tracker = started(watched.adapter)
    for _ in range(6):
        tracker.learn(frame(stranger=START), START)
    assert watched.made == 2
    assert iou(follow(tracker, frame(stranger=moved(START, 3)), None), moved(START, 3)) > 0.8


def test_a_fixed_size_tracker_follows_a_growing_target_when_steered():
    tracker = started(Kcf)
    for step in range(60):
        truth = Box.around((200, 160), np.multiply(START.size, 1.01**step))
        box = follow(tracker, frame(truth), SearchRegion.around((205, 155), 30))
    assert box.h == pytest.approx(truth.h, rel=0.12)


CRASHERS = """
from crbtrack import InputError, SearchRegion
for make in adapters.Csrt, adapters.Kcf, adapters.Mil, adapters.Boosting:
    tracker = make()  # the same one throughout, so it is started again with other sizes
    for box in [
        (-20, 100, 40, 60), (460, 290, 40, 60), (0, 0, 480, 320), (0, 0, 8, 8), (452, 256, 28, 64),
        (100, 5, 8, 310), (60.4, 60.6, 28.3, 64.2),
    ]:
        grey = frame(START)[..., 1]
        tracker.start(grey, Box(*box))
        for region in None, SearchRegion.around((100, 100), 50):
            tracker.search(grey, region)
    for box in (50, 50, 1, 1), (900, 900, 30, 60), (-15, -30, 30, 60):
        tracker.learn(frame(), Box(*box))
    print(len(tracker.search(frame(START), SearchRegion.around(START.centre, 9, START.size))) > 0)
"""


def test_boxes_and_frames_that_crash_or_hang_the_plain_trackers_are_tracked():
    assert in_new_process(CRASHERS).split() == ["True"] * 4


@pytest.mark.parametrize("name", ["csrt", "kcf", "mil"])
def test_bad_input_is_refused_before_it_reaches_opencv(name):
    tracker = tracker_factory(name)()
    with pytest.raises(InputError, match="Start the tracker"):
        tracker.search(frame(), None)
    for side in (0, 1, 2, 4, np.nan):
        with pytest.raises(InputError, match="at least 8 px"):
            tracker.start(frame(), Box(50, 50, side, side))
    with pytest.raises(InputError, match="outside the 480 x 320 frame"):
        tracker.start(frame(), Box(600, 50, 30, 60))
    for image in (None, frame() / 255, np.zeros((0, 0, 3), np.uint8), np.zeros((99, 99, 4), np.uint8)):
        with pytest.raises(InputError, match="uint8 array"):
            tracker.start(image, START)
    tracker.start(frame(), START)
    with pytest.raises(InputError, match="finite"):
        tracker.learn(frame(), Box(np.nan, 0, 20, 20))


def csrt_without_segmentation():
    parameters = cv2.TrackerCSRT_Params()
    parameters.use_segmentation = False
    return cv2.TrackerCSRT.create(parameters)


@pytest.mark.parametrize(
    "make", [csrt_without_segmentation, cv2.legacy.TrackerKCF.create, cv2.legacy.TrackerBoosting.create]
)
def test_the_users_own_factory_is_steered(make):
    tracker, far = started(tracker_factory(make)), moved(START, 300, 150)
    assert iou(follow(tracker, frame(far), SearchRegion.around((300, 200), 120)), far) > 0.7
    assert iou(follow(tracker, frame(moved(far, 3)), None), moved(far, 3)) > 0.7


def test_factories_that_cannot_work_are_refused():
    assert adapt(dict) is None and adapt(cv2.ORB.create) is None
    with pytest.raises(InputError, match="MOSSE cannot be steered"):
        tracker_factory(cv2.legacy.TrackerMOSSE.create)
    shared = cv2.TrackerKCF.create()
    with pytest.raises(InputError, match="a new TrackerKCF each time"):
        tracker_factory(lambda: shared)


def test_a_build_without_contrib_gets_the_repair_command(monkeypatch):
    monkeypatch.delattr(cv2, "TrackerCSRT")
    with pytest.raises(SetupError, match=r"pip install .*opencv-contrib-python"):
        Csrt()
