"""Crops and mosaics, with a detector that finds white rectangles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box, iou, shared_area
from crbtrack.opencv import cv2
from crbtrack.perception.detectors import Window, cost, detect_in
from crbtrack.perception.detectors.crops import LEAST_PERSON_PX, MOST_CALL_AREA_PX, MOST_PARTS, PERSON_PX

FRAME_PX = (1280, 720)
WHOLE = Box(0, 0, *FRAME_PX)
FREE_AND_FIXED = pytest.mark.parametrize("input_px", [None, (640, 640), (512, 288)])


class Blobs:
    def __init__(self, input_px=None):
        self.input_px, self.sizes, self.heights = input_px, [], []

    def __call__(self, image):
        boxes = cv2.connectedComponentsWithStats((image[..., 0] > 127).astype(np.uint8))[2][1:, :4]
        self.sizes.append(image.shape[1::-1])
        self.heights += boxes[:, 3].tolist()
        return np.column_stack([boxes, np.full(len(boxes), 0.9)])


def frame_with(*people, size_px=FRAME_PX):
    image = np.zeros((*size_px[::-1], 3), np.uint8)
    for x, y, w, h in people:
        image[y : y + h, x : x + w] = 255
    return image


def windows_on(*people):
    return [Window(Box(*person), person[3]) for person in people]


def assert_found(rows, people):
    assert len(rows) == len(people)
    assert iou(np.array(people)[:, None], rows[:, :4]).max(axis=1).min() > 0.85


@FREE_AND_FIXED
def test_small_and_large_people_share_a_call_at_one_height(input_px):
    people = [(100, 100, 24, 60), (900, 150, 160, 400)]
    detector = Blobs(input_px)
    rows, searched = detect_in(detector, frame_with(*people), windows_on(*people))
    assert_found(rows, people)
    assert len(detector.sizes) == 1 and len(searched) == 2
    assert detector.heights == pytest.approx([PERSON_PX] * len(detector.heights), rel=0.05)


def test_two_people_cost_a_fraction_of_the_frame():
    two = windows_on((100, 100, 40, 100), (900, 300, 40, 100))
    assert 0 < cost(Blobs(), FRAME_PX, two) < cost(Blobs(), FRAME_PX, [Window(WHOLE, 100)]) / 6


def test_neighbours_share_a_crop():
    people = [(500, 300, 40, 100), (545, 305, 40, 100)]
    rows, searched = detect_in(Blobs(), frame_with(*people), windows_on(*people))
    assert_found(rows, people)
    assert len(searched) == 1


def test_someone_in_two_crops_is_given_once():
    person = (600, 300, 30, 80)
    detector = Blobs()
    rows, _ = detect_in(detector, frame_with(person), [Window(WHOLE, 150), *windows_on(person)])
    assert len(detector.heights) == 2
    assert_found(rows, [person])


def test_a_crops_edge_cuts_and_the_frames_edge_does_not():
    at_the_edge = (0, 620, 40, 100)
    _, [(_, y, w, _)] = detect_in(Blobs(), frame_with(), windows_on(at_the_edge))
    cut = [(int(w) - 20, 610, 40, 100), (60, int(y) - 70, 40, 100)]
    detector = Blobs()
    rows, _ = detect_in(detector, frame_with(at_the_edge, *cut), windows_on(at_the_edge))
    assert len(detector.heights) == 3
    assert_found(rows, [at_the_edge])


@pytest.mark.parametrize(("input_px", "size_px"), [((640, 640), FRAME_PX), (None, (2560, 1440))])
def test_a_large_window_is_split_so_that_everyone_is_whole_and_large_enough(input_px, size_px):
    across, down = range(5, size_px[0] - 30, 47), range(5, size_px[1] - 130, 131)
    people = [(x, y + x % 50, 28, 70) for x in across for y in down]
    detector = Blobs(input_px)
    rows, _ = detect_in(detector, frame_with(*people, size_px=size_px), [Window(Box(0, 0, *size_px), 70)])
    assert_found(rows, people)
    assert len(detector.sizes) > 1 and np.median(detector.heights) >= LEAST_PERSON_PX - 1


def test_tiny_people_in_a_huge_frame_have_a_bounded_cost():
    assert (
        cost(Blobs(), (7680, 4320), [Window(Box(0, 0, 7680, 4320), 2)]) < 1.1 * MOST_PARTS * MOST_CALL_AREA_PX
    )


def test_a_fixed_input_is_filled_with_the_scene():
    _, [searched] = detect_in(Blobs((640, 640)), frame_with(), windows_on((600, 300, 40, 96)))
    assert searched[2:] == pytest.approx([640 * 96 / PERSON_PX] * 2, abs=1)


PLACES, SIDES = st.floats(-100, 700), st.floats(0, 900)


@FREE_AND_FIXED
@given(
    windows=st.lists(
        st.builds(Window, st.builds(Box, PLACES, PLACES, SIDES, SIDES), st.floats(0.5, 3000)), max_size=5
    ),
    size_px=st.sampled_from([(640, 360), (33, 500), (1, 1)]),
)
def test_any_windows_are_covered_at_the_stated_cost(input_px, windows, size_px):
    sizes = []

    def nobody(image):
        sizes.append(image.shape[1::-1])
        return np.zeros((0, 5))

    nobody.input_px = input_px
    rows, searched = detect_in(nobody, frame_with(size_px=size_px), windows)
    assert rows.shape == (0, 5) and searched.shape[1] == 4
    assert cost(nobody, size_px, windows) == sum(w * h for w, h in sizes)
    assert all(size == input_px if input_px else np.prod(size) < 1.1 * MOST_CALL_AREA_PX for size in sizes)
    assert shared_area(searched, [0, 0, *size_px]) == pytest.approx(searched[:, 2] * searched[:, 3])
    covered = frame_with(*searched.astype(int), size_px=size_px)
    for window in windows:
        x, y, w, h = map(int, window.box.clipped(size_px))
        assert covered[y : y + h, x : x + w].all()


def test_nothing_to_search_costs_nothing():
    detector = Blobs()
    rows, searched = detect_in(detector, frame_with(), windows_on((2000, 0, 40, 100)))
    assert rows.shape == (0, 5) and searched.shape == (0, 4) and not detector.sizes


@pytest.mark.parametrize("window", [Window(WHOLE, 0), Window(WHOLE, np.inf), Window(Box(np.nan, 0, 9, 9), 9)])
def test_a_bad_window_is_refused(window):
    with pytest.raises(InputError, match="A window needs"):
        cost(Blobs(), FRAME_PX, [window])
