"""The pytracking adapter. The tests with its real ECO need the user's checkout and weights."""

import copy
import os
import sys
from pathlib import Path

import pytest

from crbtrack import Box, InputError, SearchRegion
from crbtrack.geometry.boxes import iou
from crbtrack.perception.tracker_registry import tracker_factory
from crbtrack_trackers.pytracking import PyTracking, adapt
from crbtrack_trackers.pytracking.weights import read_weights

from .stage import START, follow, frame, moved, started

FAR = moved(START, 330, 170)
WHOLE_FRAME = SearchRegion.around((240, 160), (240, 160))


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def paths():
    names = "CRBTRACK_PYTRACKING", "CRBTRACK_RESNET18"
    if not all(map(os.environ.get, names)):
        pytest.skip(f"needs a pytracking checkout and ResNet-18's weights: set {' and '.join(names)}")
    return [Path(os.environ[name]) for name in names]


@pytest.fixture(scope="module")
def first_eco(paths, torch):
    files = set(paths[0].rglob("*"))
    tracker = started(tracker_factory("pytracking", checkout=str(paths[0]), weights=str(paths[1])))
    assert set(paths[0].rglob("*")) == files
    assert not {"ltr", "pytracking"} & set(sys.modules) and not hasattr(torch, "rfft")
    return tracker


@pytest.fixture
def eco(first_eco):
    return copy.deepcopy(first_eco)  # starting takes many seconds


def test_with_no_region_it_gives_the_real_ecos_own_boxes(eco):
    plain = copy.deepcopy(eco._tracker)
    for step in range(1, 13):  # past its first training
        truth = moved(START, 5 * step, 2 * step)
        box = follow(eco, frame(truth), None)
        assert box == pytest.approx(plain.track(frame(truth)[..., ::-1].copy())["target_bbox"], abs=1e-3)
    assert iou(box, truth) > 0.7
    assert all(ours.equal(theirs) for ours, theirs in zip(eco._tracker.filter, plain.filter, strict=True))


def test_the_real_eco_is_steered_and_searching_leaves_it_as_it_was(eco):
    before = eco.search(frame(START), None)
    for _ in range(2):
        (box, score), *_ = eco.search(frame(FAR, stranger=(226, 128, 28, 64)), WHOLE_FRAME)
    assert iou(box, FAR) > 0.8 and 0.3 < score <= 1
    assert eco.search(frame(START), None) == before


def test_the_real_eco_learns_a_given_box_in_another_camera(eco):
    truth = Box(700, 300, 70, 160)
    eco.learn(frame(truth, size_px=(960, 544)), truth)
    assert iou(follow(eco, frame(moved(truth, 9), size_px=(960, 544)), None), moved(truth, 9)) > 0.8


def test_weights_of_another_network_are_refused(paths, torch, tmp_path):
    torch.save({"conv1.weight": torch.zeros(3)}, tmp_path / "other.pth")
    with pytest.raises(InputError, match=r"other\.pth: not ResNet-18's weights"):
        PyTracking(paths[0], tmp_path / "other.pth")


def test_a_folder_that_is_no_checkout_is_named(tmp_path):
    with pytest.raises(InputError, match=r"not a checkout of pytracking.*git clone"):
        tracker_factory("pytracking", checkout=str(tmp_path), weights="resnet18.safetensors")


def test_weights_are_never_unpickled(torch, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"net": Trap()}, tmp_path / "trap.pth")
    with pytest.raises(InputError, match=r"trap\.pth: not a \.safetensors file"):
        read_weights(tmp_path / "trap.pth")
    assert not (tmp_path / "ran").exists()


def test_a_tracker_with_dimps_interface_is_steered_by_its_position(torch):
    class StaysPut:
        """Finds the target only if it is red at its position, in an RGB frame."""

        __module__ = "pytracking.tracker.dimp.dimp"

        def initialize(self, image, info):
            x, y, w, h = info["init_bbox"]
            self.pos = torch.tensor([y + (h - 1) / 2, x + (w - 1) / 2])
            self.target_sz = self.base_target_sz = torch.tensor([h, w])

        def track(self, image, info):
            (y, x), (h, w) = self.pos.tolist(), self.target_sz.tolist()
            is_red = image[int(y) - 8, int(x), 0] > 150 > image[int(y) - 8, int(x), 2]
            self.debug_info = {"flag": "normal" if is_red else "not_found", "max_score": 0.7}
            return {"target_bbox": [x - (w - 1) / 2, y - (h - 1) / 2, w, h]}

    assert adapt(dict) is None
    tracker = started(lambda: adapt(StaysPut))
    assert not tracker.abilities.pauses_learning
    assert tracker.search(frame(FAR), None) == []
    [(box, score)] = tracker.search(frame(FAR), WHOLE_FRAME)
    assert iou(box, FAR) > 0.8 and score == 0.7
