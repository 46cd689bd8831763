"""A user's class with `init` and `update`: the forms that it answers in, and the mistakes made with it."""

from importlib.metadata import EntryPoint, entry_points

import cv2
import numpy as np
import pytest

from crbtrack import InputError, SearchRegion
from crbtrack.geometry.boxes import iou
from crbtrack.perception import tracker_registry
from crbtrack.perception.tracker_registry import tracker_factory
from crbtrack_trackers.eco import Eco

from .plain import Plain
from .stage import START, follow, frame, moved, started

BOX = tuple(START)


def matches(answer):
    class Fixed(Plain):
        def update(self, frame):
            return answer

    return started(tracker_factory(Fixed)).search(frame(START), None)


@pytest.mark.parametrize(
    ("answer", "score"),
    [
        (BOX, 1), (list(BOX), 1), (np.float32(BOX), 1), (np.array([BOX]), 1), ((True, BOX), 1),
        ([1, list(BOX)], 1), ((np.True_, np.array(BOX)), 1), ((BOX, 0.5), 0.5), ((0.5, BOX), 0.5),
        ((np.array(BOX), np.float32([0.25])), 0.25), ((True, BOX, 0.5), 0.5), ([*BOX, 0.5], 0.5),
        ((BOX, 17.0), 1),
    ],
)  # fmt: skip
def test_every_usual_answer_is_understood(answer, score):
    (match,) = matches(answer)
    assert match.box == START
    assert match.score == pytest.approx(score, rel=0.05)  # times the scout's, on the very first picture


@pytest.mark.parametrize(
    "answer",
    [None, False, (), (False, BOX), (False, None), (False, ()), (None, 0.0), (0, 0, 0, 0), (BOX, np.nan),
     (False, BOX, 0.9), (np.nan,) * 4, (60, 60, np.inf, 64)],
)  # fmt: skip
def test_every_usual_failure_is_no_match(answer):
    assert matches(answer) == []


@pytest.mark.parametrize(
    "answer", [True, 0.9, "1234", {"bbox": BOX}, (1, 2, 3), (True, (1, 2, 3)), [BOX, BOX], ((1, 2), (3, 4))]
)
def test_an_answer_of_another_form_is_named(answer):
    with pytest.raises(InputError, match=r"Fixed\.update must return a box \(x, y, w, h\)"):
        matches(answer)


def test_corners_are_noticed():
    with pytest.raises(InputError, match="seems to return corners"):
        matches((START.x, START.y, START.x + START.w, START.y + START.h))


def test_with_no_region_it_gives_its_own_boxes_and_failures():
    plain, tracker = Plain(), started(tracker_factory(Plain))
    plain.init(frame(START), START)
    for step, is_found in [(9, True), (18, True), (200, False), (20, True)]:
        image = frame(moved(START, step))
        (found, box), candidates = plain.update(image), tracker.search(image, None)
        assert found == is_found and [candidate.box for candidate in candidates] == [box] * found
        if found:
            tracker.learn(image, candidates[0].box)


def test_it_is_the_users_tracker_that_answers_when_steered_and_it_is_started_once():
    starts = []

    class Shifted(Plain):
        def init(self, frame, box):
            starts.append(box)
            super().init(frame, box)

        def update(self, frame):
            ok, (x, y, w, h) = super().update(frame)
            frame[:] = 0  # as one that draws its box does
            return ok, (x, y + h / 8, w, h)

    tracker, far = started(tracker_factory(Shifted)), moved(START, 300, 150)
    follow(tracker, frame(START), None)
    box = follow(tracker, frame(far), SearchRegion.around((300, 200), 120, far.size))
    assert iou(box, moved(far, 0, far.h / 8)) > 0.9 and len(starts) == 1


def test_its_own_errors_reach_the_user():
    class Broken(Plain):
        def update(self, frame):
            return cv2.resize(frame, (0, 0))

    with pytest.raises(cv2.error):
        started(tracker_factory(Broken)).search(frame(START), None)


class Sized(Plain):
    def __init__(self, reach_px):
        self.reach_px = reach_px


class OfDetections(Plain):
    def update(self, frame, detections):
        pass


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (Plain(), "not one Plain: for example `Plain` or"),
        (Eco(), "not one Eco"),
        (cv2.TrackerKCF.create(), r"`TrackerKCF\.create`"),
        (lambda shared=Plain(): shared, "a new Plain each time"),  # noqa: B008
        (Sized, "The Sized tracker: missing a required argument: 'reach_px'"),
        (OfDetections, r"must accept the call update\(frame\)"),
        (dict, r"it needs `init\(frame, box\)` and `update\(frame\)`"),
    ],
)
def test_a_choice_that_cannot_work_is_explained(choice, message):
    with pytest.raises(InputError, match=message):
        tracker_factory(choice)


def test_an_adapter_that_knows_the_class_comes_first_and_options_reach_it(monkeypatch):
    class Knowing(EntryPoint):
        def load(self):
            return lambda make: make().reach_px

    entries = [*entry_points(group="crbtrack.adapters"), Knowing("theirs", "theirs:adapt", "")]
    monkeypatch.setattr(tracker_registry, "entry_points", lambda group: entries)
    assert tracker_factory(Sized, reach_px=7)() == 7
