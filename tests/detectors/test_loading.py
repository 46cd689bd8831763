"""Choices and options, and functions as detectors."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from crbtrack.errors import InputError, SetupError
from crbtrack.perception.detectors import load_detector

IMAGE = np.zeros((40, 60, 3), np.uint8)


def test_importing_is_cheap():
    code = "import sys, crbtrack.perception.detectors; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "numpy" in loaded and not {"torch", "transformers", "onnxruntime", "cv2"} & set(loaded)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("yolo11n.pt", "pickle.*yolo export model=yolo11n.pt format=onnx"),
        ("models/last.PTH", "pickle"),
        ("owner/pytorch_model.bin", "pickle"),
        ("modles/yolo.onnx", "no such file or folder"),
        ("models/detr", "no such file in the folder models.*hf:models/detr"),
        (Path("owner/detr"), "no such file or folder"),
        ("./owner/detr", "no such file or folder"),
        ("~nobody-here/detr.onnx", "no such file or folder"),
        ("detr", "OWNER/NAME"),
        ("models/model.safetensors", "give the folder"),
        ("models/yolo.engine", "Export the model to ONNX"),
        ("x" * 5000, "too long|no such file"),
        ("", "A detector is"),
        (None, "A detector is"),
        (dict, "A detector is"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_choice_is_refused_without_asking_the_hub(choice, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.setitem(sys.modules, "transformers", None)
    Path("models").mkdir()
    for name in ("last.PTH", "model.safetensors", "yolo.engine"):
        Path("models", name).touch()
    with pytest.raises(InputError, match=message):
        load_detector(choice)


@pytest.mark.parametrize(
    ("module", "name", "extra"), [("onnxruntime", "a.onnx", "onnx"), ("torch", ".", "transformers")]
)
def test_a_missing_extra_gives_the_command(module, name, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / "a.onnx").touch()
    with pytest.raises(SetupError, match=rf'pip install "\.\[{extra}\]"'):
        load_detector(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_scor": "0.5"}, "Did you mean 'min_score'"),
        ({"choice": "a"}, "no detector option 'choice'"),
        ({"threads": "2"}, "Its options are min_score, person, size"),
        ({"min_score": "50"}, "min_score takes a number between 0 and 1, not '50'"),
        ({"min_score": "nan"}, "min_score takes"),
        ({"size": "640x"}, "size takes"),
        ({"size": 0}, "size takes"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        load_detector(lambda image: [], **options)


def test_a_function_gives_rows_with_or_without_scores():
    assert load_detector(lambda image: [[1, 2, 3, 4]])(IMAGE).tolist() == [[1, 2, 3, 4, 1]]
    assert load_detector(lambda image: [])(IMAGE).shape == (0, 5)
    detector = load_detector(
        lambda image: [[1, 2, 3, 4, 0.2], [5, 6, 7, 8, 0.6]], min_score="0.5", size="640x384"
    )
    assert detector(IMAGE).tolist() == [[5, 6, 7, 8, 0.6]] and detector.input_px == (640, 384)
    assert load_detector(detector) is detector
    with pytest.raises(InputError, match="already loaded"):
        load_detector(detector, size=320)
    with pytest.raises(InputError, match="returned None"):
        load_detector(lambda image: None)(IMAGE)


@pytest.mark.parametrize("image", [IMAGE[..., 0], IMAGE / 255, IMAGE[:0], None])
def test_only_colour_images_are_taken(image):
    with pytest.raises(InputError, match="8-bit BGR"):
        load_detector(lambda image: [])(image)


def test_only_the_people_of_supervision_detections_are_kept():
    sv = pytest.importorskip("supervision", reason="needs supervision: pip install supervision")
    found = sv.Detections(
        np.array([[1.0, 2, 11, 22], [5, 5, 9, 9]]),
        confidence=np.array([0.5, 0.75]),
        class_id=np.array([0, 16]),
        data={"class_name": np.array(["person", "dog"])},
    )
    assert load_detector(lambda image: found)(IMAGE).tolist() == [[1, 2, 10, 20, 0.5]]
    for person in ("16", "dog"):
        assert load_detector(lambda image: found, person=person)(IMAGE).tolist() == [[5, 5, 4, 4, 0.75]]
    assert load_detector(lambda image: sv.Detections.empty())(IMAGE).shape == (0, 5)


def test_a_function_runs_in_one_thread_at_a_time_on_its_own_copy():
    busy = threading.Lock()

    def scribble(image):
        assert busy.acquire(blocking=False)
        image[:] = 255
        threading.Event().wait(0.002)
        busy.release()
        return []

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(load_detector(scribble), [IMAGE] * 8))
    assert not IMAGE.any()
