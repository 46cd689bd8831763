"""OpenCV's own Nano, Vit and DaSiamRPN code, run on generated networks."""

import cv2
import numpy as np
import pytest

from crbtrack import Box, InputError, SearchRegion
from crbtrack.perception.tracker_registry import tracker_factory

from .stage import follow, moved

pytest.importorskip("onnx")
from . import tiny_networks

CLASSES = {"nano": "TrackerNano", "vit": "TrackerVit", "dasiamrpn": "TrackerDaSiamRPN"}
START = Box(50, 50, 24, 48)


def frame(box):
    return cv2.rectangle(np.full((240, 400, 3), 110, np.uint8), box.rounded(), (30, 30, 220), cv2.FILLED)


@pytest.fixture(params=CLASSES)
def name(request):
    return request.param


@pytest.fixture
def weights(name, tmp_path):
    return getattr(tiny_networks, name)(tmp_path)


def test_it_is_the_plain_tracker_until_it_is_steered(name, weights):
    parameters = getattr(cv2, f"{CLASSES[name]}_Params")()
    for option, path in weights.items():
        setattr(parameters, option, path)
    plain, tracker = getattr(cv2, CLASSES[name]).create(parameters), tracker_factory(name, **weights)()
    plain.init(frame(START), START)
    tracker.start(frame(START), START)
    for step in range(1, 4):
        image = frame(moved(START, 8 * step))
        assert follow(tracker, image, None) == plain.update(image)[1]

    far, region = moved(START, 290, 130), SearchRegion.around((260, 150), 110)
    first = tracker.search(frame(far), region)
    assert first[0].box.centre == pytest.approx(far.centre, abs=12)  # these networks are coarse
    assert tracker.search(frame(far), region) == first, "a search changed it"
    tracker.learn(frame(far), far)
    beside = moved(far, 16)  # with no region the scout has no say, so only the network can find this
    assert follow(tracker, frame(beside), None).centre == pytest.approx(beside.centre, abs=9)


def test_bad_weights_are_named(name, weights, tmp_path):
    option, broken = next(iter(weights)), tmp_path / "pointer.onnx"
    with pytest.raises(InputError, match=f"Its options are: {option}"):
        tracker_factory(name)
    with pytest.raises(InputError, match=r"pointer\.onnx: no such"):
        tracker_factory(name, **{**weights, option: str(broken)})
    broken.write_text("version https://git-lfs.github.com/spec/v1\n")
    stranger = (
        tiny_networks.nano(tmp_path)["backbone"] if name == "vit" else tiny_networks.vit(tmp_path)["net"]
    )
    for path in (broken, stranger):
        with pytest.raises(InputError, match=f"not weights that {CLASSES[name]} can run"):
            tracker_factory(name, **{**weights, option: str(path)})
