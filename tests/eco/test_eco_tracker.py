"""ECO through the tracker protocol, on drawn frames and on real footage."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box, iou
from crbtrack.geometry.search_region import SearchRegion
from crbtrack.io.tables import read_mot
from crbtrack.io.video import Video
from crbtrack.opencv import cv2
from crbtrack.perception.tracker_registry import tracker_factory
from crbtrack_trackers.eco import Eco, peaks

FIRST = Box(100, 80, 30, 72)
EVERYWHERE = SearchRegion.around((240, 160), (240, 160), FIRST.size)


def texture(seed, size, blob_px, low=0, high=256):
    blobs = np.random.default_rng(seed).integers(
        low, high, (size[1] // blob_px, size[0] // blob_px, 3), np.uint8
    )
    return cv2.resize(blobs, size, interpolation=cv2.INTER_CUBIC)


def draw(*boxes, look=1, size=(480, 320), onto=None):
    frame = texture(0, size, 16, 90, 150) if onto is None else onto
    for x, y, w, h in boxes:
        place = np.array([[w / 40, 0, x + w / 80 - 0.5], [0, h / 96, y + h / 192 - 0.5]])
        cover = cv2.warpAffine(np.ones((96, 40), np.float32), place, size)[..., None]
        target = cv2.warpAffine(texture(look, (40, 96), 10), place, size, borderMode=cv2.BORDER_REPLICATE)
        frame = (frame * (1 - cover) + target * cover).astype(np.uint8)
    return frame


def started(frame=None, box=FIRST):
    eco = tracker_factory("eco")()
    eco.start(draw(box) if frame is None else frame, box)
    return eco


def follow(eco, frame):
    best = eco.search(frame, None)[0]
    eco.learn(frame, best.box)
    return best.box


def miss_px(candidate, box):
    return np.hypot(*np.subtract(candidate.box.centre, box.centre))


@pytest.fixture(scope="module")
def eco():
    """Shared, so only for searching."""
    return started()


@pytest.mark.parametrize("growth", [0.99, 1.012])
@pytest.mark.parametrize("grey", [False, True])
def test_it_follows_a_target_that_moves_and_changes_size(growth, grey):
    boxes = [
        Box.around((115 + 5.3 * n, 116 + 1.7 * n), np.multiply(FIRST.size, growth**n)) for n in range(40)
    ]
    frames = (draw(box)[..., [1, 1, 1] if grey else [0, 1, 2]] for box in boxes)
    buffer = next(frames).copy()  # a camera driver may fill the same array every time
    tracker = started(buffer)
    for frame, box in zip(frames, boxes[1:], strict=True):
        buffer[:] = frame
        assert iou(follow(tracker, buffer), box) > 0.8


@pytest.mark.parametrize(("growth", "first_size"), [(1.05, (30, 72)), (0.96, (90, 216))])
def test_it_keeps_up_with_a_fast_zoom_before_a_busy_background(growth, first_size):
    busy = texture(0, (480, 320), 8, 30, 230)
    first, *boxes = (Box.around((240, 160), np.multiply(first_size, growth**n)) for n in range(22))
    tracker = started(draw(first, onto=busy), first)
    found = [follow(tracker, draw(box, onto=busy)) for box in boxes]
    assert found[-1].h == pytest.approx(first.h * growth**21, rel=0.02)


def test_it_coasts_behind_a_post_and_does_not_learn_it():
    tracker = started()
    for n in range(1, 45):
        box = FIRST._replace(x=100 + 6 * n)
        frame = draw(box)
        frame[:, 250:300] = texture(5, (50, 320), 8)
        found = follow(tracker, frame)
    assert iou(found, box) > 0.8


def test_it_catches_up_with_a_sudden_jolt():
    tracker, jolted = started(), FIRST._replace(x=130, y=60)
    for _ in range(5):
        follow(tracker, draw(FIRST))
    assert [iou(follow(tracker, draw(jolted)), jolted) for _ in range(4)][-1] > 0.8


def test_it_finds_fractions_of_a_pixel(eco):
    for shift in np.linspace(0, 5, 8):
        box = FIRST._replace(x=FIRST.x + shift, y=FIRST.y - shift / 2)
        assert miss_px(eco.search(draw(box), None)[0], box) < 0.6


def test_copies_score_alike_anywhere_and_above_a_stranger(eco):
    copies = [Box(20.4, 20, 30, 72), Box(225, 124, 30, 72), Box(431.7, 233.2, 30, 72)]
    found = eco.search(draw(FIRST, look=2, onto=draw(*copies)), EVERYWHERE)
    scores = [candidate.score for candidate in found]
    assert all(min(miss_px(candidate, box) for candidate in found[:3]) < 1 for box in copies)
    assert scores == sorted(scores, reverse=True)
    assert 1 >= scores[0] >= scores[2] > 0.8 * scores[0]
    assert scores[2] > 1.5 * scores[3] > 0


def test_tiles_leave_no_seam(eco, monkeypatch):
    boxes = [Box(30 + 71.5 * n, 20 + 41.3 * n, 30, 72) for n in range(6)]
    whole = eco.search(draw(*boxes), EVERYWHERE)[:6]
    monkeypatch.setattr(peaks, "TILE_CELLS", 7)
    tiled = eco.search(draw(*boxes), EVERYWHERE)[:6]
    assert np.array(sorted(c.box for c in tiled)) == pytest.approx(
        np.array(sorted(c.box for c in whole)), abs=0.3
    )


def test_a_match_outside_the_region_is_passed_over(eco):
    inside = Box(300, 40, 30, 72)
    triangle = SearchRegion(np.array([[60.0, 20], [400, 20], [400, 200]]), (300, 100))
    assert miss_px(eco.search(draw(FIRST, inside), triangle)[0], inside) < 1


def test_with_no_size_given_the_twin_that_it_was_following_wins(eco):
    twin = Box(200, 80, 30, 72)
    first, second, *_ = eco.search(draw(FIRST, twin), SearchRegion.around((170, 116), 100))
    assert miss_px(first, FIRST) < 1
    assert miss_px(second, twin) < 1


@given(st.floats(-100, 580), st.floats(-100, 420), st.floats(0, 90), st.floats(0, 30), st.floats(0, 7))
def test_centres_are_always_in_the_region(eco, x, y, long_px, short_px, turn):
    angles = np.linspace(0, 2 * np.pi, 7)[:-1]
    corners = (long_px * np.cos(angles) + 1j * short_px * np.sin(angles)) * np.exp(1j * turn)
    region = SearchRegion(np.column_stack([x + corners.real, y + corners.imag]), (x, y), FIRST.size)
    for candidate in eco.search(draw(FIRST), region):
        assert region.distance_px(candidate.box.centre) < 1e-3
        assert 0 < candidate.score <= 1


def test_a_region_of_one_point_scores_that_point(eco):
    (only,) = eco.search(draw(FIRST), SearchRegion.around(FIRST.centre, 0, FIRST.size))
    assert only.box == pytest.approx(FIRST)
    assert only.score > 0.8


@pytest.mark.parametrize("size", [(12, 29), (90, 216), (45, 72)])
def test_it_hands_over_to_another_frame_size_and_scale(size):
    tracker, box = started(), Box.around((500.5, 300), size)
    frame = draw(box, size=(800, 600))
    best = tracker.search(frame, SearchRegion.around((400, 300), (400, 300), size))[0]
    assert best.box.size == size
    assert iou(best.box, box) > 0.85
    tracker.learn(frame, best.box)
    assert iou(follow(tracker, frame), box) > 0.8


def test_searching_changes_nothing():
    plain, busy = started(), started()
    for n in range(1, 10):
        frame = draw(FIRST._replace(x=100 + 3 * n))
        frame.flags.writeable = False
        busy.search(draw(FIRST, look=2), None)
        busy.search(frame, EVERYWHERE)
        assert follow(plain, frame) == follow(busy, frame)


def test_it_learns_a_new_look_where_it_is_told_and_start_forgets_it():
    tracker, elsewhere = started(), Box(300, 200, 30, 72)
    frame, there = draw(elsewhere, look=2), SearchRegion.around(elsewhere.centre, 5, elsewhere.size)
    before = tracker.search(frame, there)
    for _ in range(12):
        tracker.learn(frame, elsewhere)
    assert tracker.search(frame, there)[0].score > 0.7 > 0.4 > max((c.score for c in before), default=0)
    assert tracker.search(draw(FIRST), EVERYWHERE)[0].score > 0.6
    tracker.start(draw(FIRST), FIRST)
    assert tracker.search(frame, there) == before


def test_blank_frames_hold_no_match_and_do_no_harm():
    blank = np.full((320, 480, 3), 128, np.uint8)
    tracker = started(blank)
    tracker.learn(blank, FIRST)
    assert tracker.search(blank, None) == []
    tracker.start(draw(FIRST), FIRST)
    tracker.learn(blank, FIRST)
    assert tracker.search(blank, EVERYWHERE) == []
    assert miss_px(tracker.search(draw(FIRST), None)[0], FIRST) < 1


@pytest.mark.parametrize(
    "box", [(50, 50, 2, 2), (50, 50, 8, 8), (0, 0, 480, 320), (-200, -100, 900, 600), (200, 5, 8, 300),
            (5, 100, 460, 8), (-15, -36, 30, 72), (465, 284, 30, 72)],
)  # fmt: skip
def test_awkward_boxes_stay_put_on_a_still_picture(box):
    frame = texture(3, (480, 320), 4)[:, ::-1]  # not contiguous either
    tracker = started(frame, Box(*box))
    assert min(iou(follow(tracker, frame), box) for _ in range(4)) > 0.7


def test_it_recovers_from_boxes_and_regions_far_off_the_frame():
    tracker, frame = started(), draw(FIRST)
    assert tracker.search(frame, SearchRegion.around((-5000, 100), 50)) == []
    for box in (Box(1e7, -1e7, 30, 72), Box(10, 10, 0, 0), Box(0, 0, 1e5, 1e5)):
        tracker.learn(frame, box)
        assert all(np.isfinite(candidate.box).all() for candidate in tracker.search(frame, None))
    assert miss_px(tracker.search(frame, SearchRegion.around((0, 0), 1e6, FIRST.size))[0], FIRST) < 1


def test_misuse_gets_a_message(eco):
    with pytest.raises(InputError, match="start"):
        Eco().search(draw(), None)
    with pytest.raises(InputError, match="BGR"):
        eco.search(draw()[..., 0], None)
    with pytest.raises(InputError, match="finite"):
        eco.learn(draw(), Box(np.nan, 0, 30, 72))


def test_it_follows_real_people(real_data):
    frames = [frame.image for frame in islice(Video(real_data / "video/pets09/view1.avi"), 16)]
    labels = read_mot(real_data / "video/pets09/view1-tracks.txt")
    overlaps = []
    for person in labels[labels[:, 0] == 1, 1]:
        rows = labels[labels[:, 1] == person]
        boxes = rows[np.argsort(rows[:, 0]), 2:6]
        tracker = started(frames[0], Box(*boxes[0]))
        overlaps += [
            iou(follow(tracker, frame), box) for frame, box in zip(frames[1:], boxes[1:], strict=False)
        ]
    assert len(overlaps) == 45
    assert np.mean(overlaps) > 0.65
