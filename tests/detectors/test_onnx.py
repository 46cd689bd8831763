"""Every ONNX layout shows the same scene: a person, a double, a weak person, a faint one and a dog."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import logit

from crbtrack.demo.hall import write_inputs
from crbtrack.errors import InputError
from crbtrack.perception.detectors import load_detector

SIZE = np.array([96, 64, 96, 64])
CELLS = 12 * 8 + 6 * 4 + 3 * 2
CENTRES = np.array([[20, 30, 10, 40], [20.5, 30, 10, 40], [60, 20, 8, 24], [80, 40, 8, 24], [44, 50, 20, 10]])
CORNERS = np.hstack([CENTRES[:, :2] - CENTRES[:, 2:] / 2, CENTRES[:, :2] + CENTRES[:, 2:] / 2])
SCORES = np.array([0.9, 0.8, 0.35, 0.05, 0.95])
IS_DOG = np.array([0, 0, 0, 0, 1])
IMAGE = np.full((128, 192, 3), (51, 102, 204), np.uint8)  # twice the networks' size
PEOPLE = np.array([[30, 20, 20, 80, 0.9], [112, 16, 16, 48, 0.35]])
UNIT_RGB, RAW_BGR, IMAGENET = [0.8, 0.4, 0.2], [51, 102, 204], [1.3755, -0.25, -0.9156]
FREE = ("batch", 3, "height", "width")


def class_scores(count, person=0):
    scores = np.full((5, count), 1e-5)
    scores[:4, person] = SCORES[:4]
    if count > 1:
        scores[4, person - 1] = SCORES[4]
    return scores


def table(rows, length, score_columns, expects=UNIT_RGB, transpose=False, at=range(5)):
    full = np.zeros((length, rows.shape[1]))
    full[list(at)] = rows
    empty = full.copy()
    empty[:, score_columns] = 0
    full, empty = (each.T[None] if transpose else each[None] for each in (full, empty))
    return {"outputs": {"output0": full}, "gated": {"output0": empty}, "expects": expects}


def yolov8(count=80, person=0, extra=0):
    rows = np.hstack([CENTRES, class_scores(count, person), np.full((5, extra), 7)])
    return table(rows, CELLS, slice(4, None), transpose=True)


def with_objectness(boxes):
    return np.column_stack([boxes, np.full(5, 0.96), class_scores(80) / 0.96])


def yolox():
    # A cell of each grid: its number, column, row and stride.
    cells = np.array([[38, 2, 3, 8], [103, 1, 1, 16], [121, 1, 0, 32], [113, 5, 2, 16], [77, 5, 6, 8]])
    raw = np.hstack([CENTRES[:, :2] / cells[:, 3:] - cells[:, 1:3], np.log(CENTRES[:, 2:] / cells[:, 3:])])
    return table(with_objectness(raw), CELLS, 4, RAW_BGR, at=cells[:, 0])


def yolov7_end_to_end():
    rows = np.column_stack([np.zeros(5), CORNERS, IS_DOG * 16, SCORES])
    return {"outputs": {"output": rows}, "gated": {"output": rows * 0}, "expects": UNIT_RGB}


def queries(logits, expects, names=("logits", "pred_boxes")):
    outputs = dict(zip(names, [logits[None], CENTRES[None] / SIZE], strict=True))
    nobody = np.full_like(logits, -20)[None]
    nobody[..., -1] = 0
    return {"outputs": outputs, "gated": {names[0]: nobody}, "expects": expects}


def detr(count=91, person=1, expects=IMAGENET):
    scores = class_scores(count, person)
    return queries(np.log(np.column_stack([scores, 1 - scores.sum(axis=1)])) + 3, expects)


def deployed():
    return {
        "outputs": {"labels": IS_DOG[None] * 16, "boxes": CORNERS[None] / SIZE, "scores": SCORES[None]},
        "gated": {"scores": SCORES[None] * 0},
        "expects": UNIT_RGB,
        "inputs": [("orig_target_sizes", np.int64, ["N", 2])],
        "nodes": [
            ("Cast", ["orig_target_sizes"], "size"),
            ("Concat", ["size", "size"], "sizes"),
            ("Mul", ["boxes_right", "sizes"], "boxes"),
        ],
    }


def named(network, *names, **metadata):
    return network | {"metadata": {"names": str(dict(enumerate(names))), **metadata}}


def segmenting():
    network = named(yolov8(2, 1, extra=32), "dog", "person")
    network["outputs"]["output1"] = np.zeros((1, 32, 16, 24))
    return network


END_TO_END = table(np.column_stack([CORNERS, SCORES, IS_DOG * 16]), 300, 4)
NETWORKS = {
    "v5": table(with_objectness(CENTRES), 3 * CELLS, 4),
    "v7 of one class": table(np.column_stack([CENTRES, class_scores(1), np.full(5, 0.5)]), 3 * CELLS, 4),
    "v8": yolov8(),
    "v8 of one class": yolov8(1),
    "v8 with names": named(yolov8(3, 2), "cat", "dog", "Pedestrian"),
    "v8 with key points": named(yolov8(1, extra=51), "person", task="pose"),
    "v8 with masks": segmenting(),
    "v8 of a fixed batch": yolov8() | {"shape": (4, 3, 64, 96)},
    "end to end": END_TO_END,
    "NMS included, zeros for nobody": END_TO_END | {"gated": {"output0": np.zeros((1, 300, 6))}},
    "v7 end to end": yolov7_end_to_end(),
    "YOLOX": yolox(),
    "DETR": detr(),
    "DETR with a mask": detr() | {"inputs": [("pixel_mask", np.int64, ["batch", 64, 64])]},
    "Deformable DETR": queries(logit(class_scores(91, 1)), IMAGENET),
    "RT-DETR": queries(logit(class_scores(80)), UNIT_RGB),
    "RT-DETR deployed": deployed(),
    "RF-DETR": queries(logit(class_scores(91, 1)), IMAGENET, ("labels", "dets")),
    "Ultralytics RT-DETR": named(
        table(np.column_stack([CENTRES / SIZE, SCORES, IS_DOG]), 300, 4), "person", "dog"
    ),
    "older Ultralytics RT-DETR": named(
        table(np.hstack([CENTRES / SIZE, class_scores(3)]), 300, slice(4, None)), "person", "cat", "dog"
    ),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", NETWORKS)
def test_each_layout_gives_the_people(onnx_file, name, dtype):
    detector = load_detector(onnx_file(**NETWORKS[name], dtype=dtype))
    assert detector.input_px == (96, 64)
    np.testing.assert_allclose(detector(IMAGE), PEOPLE, rtol=0.01)
    assert detector(IMAGE[..., ::-1]).shape == (0, 5)


def test_yolo_is_padded_and_detr_is_stretched(onnx_file):
    tall = np.vstack([IMAGE, IMAGE])
    np.testing.assert_allclose(load_detector(onnx_file(**detr()))(tall), PEOPLE * [1, 2, 1, 2, 1], rtol=0.01)
    # The weak person is then in the padding.
    np.testing.assert_allclose(
        load_detector(onnx_file(**yolov8()))(tall), [[60, 40, 40, 160, 0.9]], rtol=0.01
    )


def test_a_free_size_follows_the_image_unless_the_family_has_one_size(onnx_file):
    detector = load_detector(onnx_file(**END_TO_END, shape=FREE))
    assert detector.input_px is None
    np.testing.assert_allclose(detector(IMAGE[:101, :150]), PEOPLE * [0.5, 0.5, 0.5, 0.5, 1], rtol=0.01)
    assert load_detector(onnx_file(**NETWORKS["RT-DETR"], shape=FREE)).input_px == (640, 640)
    np.testing.assert_allclose(
        load_detector(onnx_file(**yolov8(), shape=FREE), size="96x64")(IMAGE), PEOPLE, 0.01
    )


def test_the_best_300_boxes_are_not_taken_for_a_grid_of_300_cells(onnx_file):
    detector = load_detector(onnx_file(**END_TO_END, shape=(1, 3, 192, 320)))
    assert detector(IMAGE)[:, 4] == pytest.approx([0.9, 0.35])


def test_options_come_as_text(onnx_file):
    path = onnx_file(**named(yolov8(3, 0), "person", "cat", "dog"))
    assert load_detector(str(path), min_score="0.01", threads="1")(IMAGE)[:, 4] == pytest.approx(
        [0.9, 0.35, 0.05]
    )
    for person in ("Dog", "2", 2):
        np.testing.assert_allclose(load_detector(path, person=person)(IMAGE), [[68, 90, 40, 20, 0.95]], 0.01)


def test_the_files_of_a_hub_export_give_its_family_classes_and_pixels(onnx_file, tmp_path):
    path = onnx_file(**detr(3, 2, expects=[0.6, -0.2, -0.6]), name="onnx/model.onnx")
    with pytest.raises(InputError, match=r"config\.json beside it, or give layout=detr or"):
        load_detector(path)
    config = {"model_type": "yolos", "id2label": {"0": "cat", "1": "dog", "2": "person"}}
    (tmp_path / "config.json").write_text(json.dumps(config), "utf-8-sig")
    processor = {"do_normalize": True, "image_mean": [0.5] * 3, "image_std": 0.5, "size": 800}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    np.testing.assert_allclose(load_detector(path)(IMAGE), PEOPLE, rtol=0.01)
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(InputError, match=r"model\.onnx: config\.json: Invalid JSON"):
        load_detector(path)


def test_a_layout_that_others_share_must_be_named(onnx_file):
    network = table(with_objectness(CENTRES)[np.minimum(range(CELLS), 4)], CELLS, 4, RAW_BGR, at=range(CELLS))
    path = onnx_file(**network)
    with pytest.raises(InputError, match="give layout=yolox-decoded"):
        load_detector(path)
    np.testing.assert_allclose(load_detector(path, layout="yolox-decoded")(IMAGE), PEOPLE, rtol=0.01)


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (
            {"outputs": {"p": np.ones((1, 1000))}},
            {},
            r"Inputs: images .*\[1, 3, 64, 96\]\nOutputs: p .*\[1, 1000\]",
        ),
        ({"outputs": {"p": np.full((1, 50, 6), 0.3)}}, {}, "not those of a detector"),
        ({"outputs": {"p": np.full((1, 84, CELLS), 0.3)}}, {}, "not those of a detector"),
        ({"outputs": {"p": np.zeros((1, 3, 8, 12, 85))}}, {}, "not those of a detector"),
        (yolov8() | {"shape": (1, 64, 96, 3)}, {}, r"\(batch, 3, height, width\)"),
        (yolov8(7), {}, "7 classes have no names"),
        (yolov8(), {"person": "80"}, "from 0 to 79"),
        (yolov8(), {"person": "walker"}, "give the number"),
        (named(yolov8(1), "face"), {}, "no class is called 'person'.*face"),
        (named(yolov8(1, extra=1), "person", task="obb"), {}, "no upright boxes"),
        (yolov8(), {"size": "640"}, "fixed at 96 x 64"),
        (yolov8(), {"layout": "yolox"}, "do not fit layout=yolox, but layout=yolov8"),
        (yolov8(), {"layout": "yolo8"}, "Did you mean 'yolov8'"),
        (yolov8(), {"device": "mps"}, "no device mps"),
        (yolov8(), {"precision": "float32"}, "no detector option 'precision'"),
    ],
)
def test_what_is_unknown_is_refused(onnx_file, network, options, message):
    with pytest.raises(InputError, match=rf"(?s)model\.onnx: .*{message}"):
        load_detector(onnx_file(**network), **options)


def test_a_damaged_file_is_refused(onnx_file):
    path = onnx_file(**yolov8())
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="could not read it"):
        load_detector(path)


def test_threads_get_their_own_answers(onnx_file):
    detector = load_detector(onnx_file(**yolox()))
    with ThreadPoolExecutor(4) as pool:
        assert [len(rows) for rows in pool.map(detector, [IMAGE, IMAGE // 2] * 20)] == [2, 0] * 20


def test_the_track_command_uses_a_model_and_checks_its_options(onnx_file, cli, tmp_path):
    """The network always finds one person, in the middle of whatever it is shown."""
    rows = np.zeros((1, 84, CELLS))
    rows[0, :5, 0] = 48, 32, 9, 25, 0.95
    model = onnx_file({"output0": rows})
    write_inputs(tmp_path, 1.0)
    given = [
        "track",
        tmp_path / "site.toml",
        tmp_path / "readings.csv",
        "--video",
        f"middle={tmp_path}/middle.mp4",
    ]
    written = []
    for options in (
        [],
        ["--detector", model, "--detector-option", "rate_hz=5", "--detector-option", "threads=1"],
    ):
        assert cli(*given, "--out", tmp_path / "out", *options).status == 0
        written.append((tmp_path / "out" / "tracks.csv").read_text())
    assert written[0] != written[1]
    status, _, err = cli(
        *given, "--out", tmp_path / "out", "--detector", model, "--detector-option", "treads=1"
    )
    assert status == 2 and "threads" in err
