"""The protocol's promises, for each registered tracker with no options, the example's and a plain class."""

import runpy
from importlib.metadata import entry_points
from inspect import signature
from pathlib import Path

import numpy as np
import pytest

from crbtrack import Box, SearchRegion, Tracker
from crbtrack.geometry.boxes import iou
from crbtrack.perception.tracker_registry import tracker_factory

from .plain import Plain
from .stage import SIZE_PX, START, follow, frame, moved, started

EXAMPLE = Path(__file__).parents[2] / "examples" / "write_adapter.py"
MAKERS = {
    entry.name: entry.load()
    for entry in entry_points(group="crbtrack.trackers")
    if all(option.default is not option.empty for option in signature(entry.load()).parameters.values())
} | {"example": runpy.run_path(str(EXAMPLE))["TemplateTracker"], "plain": tracker_factory(Plain)}
FAR = moved(START, 330, 170)
WHOLE_FRAME = SearchRegion.around((240, 160), (240, 160))


@pytest.fixture(params=sorted(MAKERS))
def tracker(request):
    return started(MAKERS[request.param])


def assert_well_formed(candidates, region):
    scores = [candidate.score for candidate in candidates]
    assert scores == sorted(scores, reverse=True)
    for box, score in candidates:
        assert isinstance(box, Box) and np.isfinite(box).all() and min(box.size) > 0
        assert 0 <= score <= 1
        assert region is None or region.distance_px(box.centre) < 0.5


def test_the_trackers_without_weights_are_all_here():
    assert {"eco", "csrt", "kcf", "mil"} <= set(MAKERS)


def test_it_follows_a_walk_in_its_own_window(tracker):
    assert isinstance(tracker, Tracker)
    for step in range(5):
        truth = moved(START, 4 * step, 2 * step)
        box = follow(tracker, frame(truth), None)
    assert iou(box, truth) > 0.65


def test_it_finds_its_target_far_outside_its_window_and_then_stays_there(tracker):
    image = frame(FAR, stranger=(226, 128, 28, 64))  # just where the region says is likeliest
    candidates = tracker.search(image, WHOLE_FRAME)
    assert_well_formed(candidates, WHOLE_FRAME)
    assert iou(candidates[0].box, FAR) > 0.65
    tracker.learn(image, candidates[0].box)
    assert iou(follow(tracker, frame(moved(FAR, 4)), None), moved(FAR, 4)) > 0.6


def test_it_keeps_to_a_region_that_leaves_its_target_out(tracker):
    triangle = SearchRegion(np.array([[20.0, 200], [200, 200], [200, 20]]), (150, 150))
    candidates = tracker.search(frame(START, stranger=(140, 120, 28, 64)), triangle)
    assert_well_formed(candidates, triangle)
    assert all(iou(box, START) < 0.3 for box, _ in candidates)


def test_it_scores_its_target_above_a_stranger_and_the_floor(tracker):
    region = SearchRegion.around(FAR.centre, 20)
    right, *wrong = (
        max((score for _, score in tracker.search(image, region)), default=0)
        for image in (frame(FAR), frame(stranger=FAR), frame())
    )
    assert right > 1.2 * max(wrong)


@pytest.mark.parametrize(
    ("size_px", "truth"), [((960, 544), (700, 300, 70, 160)), ((200, 160), (90, 40, 14, 32))]
)
def test_it_carries_on_in_another_camera(tracker, size_px, truth):
    follow(tracker, frame(START), None)
    truth = Box(*truth)
    region = SearchRegion.around(moved(truth, truth.w).centre, 2 * truth.w, truth.size)
    assert iou(follow(tracker, frame(truth, size_px=size_px), region), truth) > 0.6
    assert iou(follow(tracker, frame(truth, size_px=size_px), None), truth) > 0.55


def test_it_moves_to_a_box_that_it_did_not_propose(tracker):
    follow(tracker, frame(START), None)
    tracker.learn(frame(FAR), FAR)
    assert iou(follow(tracker, frame(moved(FAR, 3), stranger=START), None), moved(FAR, 3)) > 0.65


def test_starting_again_forgets_the_first_target(tracker):
    follow(tracker, frame(START), WHOLE_FRAME)
    other = Box(300, 40, 40, 90)
    tracker.start(frame(START, stranger=other), other)
    assert (
        iou(follow(tracker, frame(START, stranger=moved(other, -90)), WHOLE_FRAME), moved(other, -90)) > 0.6
    )


def test_odd_regions_and_blank_frames_get_well_formed_answers(tracker):
    regions = [
        SearchRegion.around(START.centre, 0.01),
        SearchRegion.around((0, 0), 30, (3, 5)),
        SearchRegion.around(SIZE_PX, 30, (600, 900)),
        SearchRegion.around((-900, 5000), 40),
        SearchRegion.around((240, 160), 1e5),
        None,
    ]
    for region in regions:
        assert_well_formed(tracker.search(frame(START), region), region)
    assert_well_formed(tracker.search(np.zeros_like(frame()), WHOLE_FRAME), WHOLE_FRAME)


def test_a_tracker_that_says_it_pauses_learning_does(tracker):
    region = SearchRegion.around(START.centre, 20)
    before = tracker.search(frame(START), region)[0]
    for _ in range(3):
        tracker.search(frame(stranger=FAR), SearchRegion.around(FAR.centre, 20))
    after = tracker.search(frame(START), region)[0]
    assert after == before if tracker.abilities.pauses_learning else iou(after.box, START) > 0.6
