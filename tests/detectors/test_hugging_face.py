"""Tiny random transformers models, and the real DETR where it can be had."""

import json
import shutil

import numpy as np
import pytest

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box, iou
from crbtrack.opencv import cv2
from crbtrack.perception.detectors import Window, detect_in, load_detector

torch = pytest.importorskip("torch", reason="needs the transformers extra")
transformers = pytest.importorskip("transformers", reason="needs the transformers extra")

IMAGE = np.random.default_rng(0).integers(0, 256, (70, 110, 3), np.uint8)
BOX = [0.4321, 0.5678, 0.2345, 0.6789]  # which bfloat16 cannot hold
SMALL = {
    "id2label": {0: "dog", 1: "cat", 2: "person"},
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
}
STAGES = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}


def tiny_detr():
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(**STAGES, out_indices=[4])
    config = transformers.DetrConfig(backbone_config=backbone, num_queries=4, init_std=0.2, **SMALL)
    return transformers.DetrForObjectDetection(config).eval().requires_grad_(False)


def answer(layer, values):
    layer.weight.data.zero_()
    layer.bias.data.copy_(values)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A DETR whose every query gives BOX, as a person with a probability of 0.6."""
    model = tiny_detr()
    answer(model.class_labels_classifier, torch.tensor([0.1, 0.1, 0.6, 0.2]).log())
    answer(model.bbox_predictor.layers[-1], torch.tensor(BOX).logit())
    model.save_pretrained(path := tmp_path_factory.mktemp("detr"))
    return path


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def reconfigure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_heads_answer_comes_back_exactly_and_once(folder, precision):
    detector = load_detector(str(folder), precision=precision, device="cpu")
    expected = [*Box.around(np.multiply(BOX[:2], (110, 70)), np.multiply(BOX[2:], (110, 70))), 0.6]
    assert detector.input_px is None
    np.testing.assert_allclose(detector(IMAGE), [expected], atol=1e-3)


def test_it_agrees_with_the_plain_model_at_the_images_own_size(tmp_path):
    model = tiny_detr()
    for name, values in model.named_buffers():
        if "normalization" in name:
            values.uniform_(0.5, 1.5) if name.endswith(("var", "weight")) else values.normal_(0, 0.1)
    model.save_pretrained(tmp_path)
    pixels = (IMAGE[..., ::-1] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    plain = model(torch.tensor(pixels).permute(2, 0, 1)[None].float())
    detector = load_detector(tmp_path, precision="float32", min_score=1e-9, device="cpu")
    best = float(plain.logits[0].softmax(1)[:, 2].max())
    assert detector(IMAGE)[0, 4] == pytest.approx(best, rel=1e-4)
    assert detector(IMAGE[..., ::-1])[0, 4] != pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(("pinned", "input_px"), [(None, None), ([256, 320], (320, 256))])
def test_a_sigmoid_head_is_read_and_pinned_anchors_fix_the_size(tmp_path, pinned, input_px):
    torch.manual_seed(0)
    config = transformers.RTDetrConfig(
        backbone_config=transformers.RTDetrResNetConfig(**STAGES, out_indices=[2, 3, 4]),
        encoder_in_channels=[8, 16, 16],
        encoder_hidden_dim=32,
        decoder_in_channels=[32] * 3,
        anchor_image_size=pinned,
        **SMALL,
    )
    model = transformers.RTDetrForObjectDetection(config)
    answer(model.model.decoder.class_embed[-1], torch.tensor([0.9, 0.9, 0.25]).logit())
    model.save_pretrained(tmp_path)
    detector = load_detector(tmp_path)
    scores = detector(np.tile(IMAGE, (4, 3, 1)))[:, 4]
    assert detector.input_px == input_px
    assert len(scores) and scores == pytest.approx(0.25)


def test_pickles_are_never_read(copy):
    for name in ("pytorch_model.bin", "adapter_model.bin"):
        (copy / name).write_bytes(b"not even a pickle")
    reconfigure(copy, transformers_weights="adapter_model.bin")
    assert len(load_detector(copy)(IMAGE)) == 1
    (copy / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"pickled weights are never read.*save_pretrained"):
        load_detector(copy)


def test_a_models_own_code_is_never_run(copy):
    (copy / "own.py").write_text("raise SystemExit('the code was run')")
    reconfigure(copy, auto_map={"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"})
    assert len(load_detector(copy)(IMAGE)) == 1
    reconfigure(copy, model_type="own")
    with pytest.raises(InputError, match="own code is never run"):
        load_detector(copy)


def test_a_broken_folder_is_refused(copy):
    with pytest.raises(InputError, match="no device cuda:99"):
        load_detector(copy, device="cuda:99")
    reconfigure(copy, decoder_layers=2)
    with pytest.raises(InputError, match="weights are missing"):
        load_detector(copy)
    (copy / "model.safetensors").write_bytes(b"version 1 of a pointer")
    with pytest.raises(InputError, match="could not read it"):
        load_detector(copy)
    (copy / "config.json").unlink()
    with pytest.raises(InputError, match=r"copy: there is no config\.json"):
        load_detector(copy)


def test_a_name_fetches_only_settings_and_safetensors(folder, monkeypatch):
    asked = []

    def download(name, file):
        if name != "owner/detr":
            raise OSError("404")
        asked.append(file)
        return str(folder / file)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert len(load_detector("hf:owner/detr")(IMAGE)) == 1
    assert set(asked) == {"config.json", "preprocessor_config.json", "model.safetensors"}
    with pytest.raises(InputError, match=r"owner/other: .*the hub did not give it \(404\)"):
        load_detector("owner/other")


def test_detr_finds_labelled_people_in_crops(real_data):
    try:
        detector = load_detector("facebook/detr-resnet-50")
    except InputError as error:
        if "hub did not give it" not in str(error):
            raise
        pytest.skip(f"needs facebook/detr-resnet-50: {error}")
    scene = real_data / "video" / "pets09"
    labels = np.loadtxt(scene / "view1-tracks.txt", delimiter=",")
    people = labels[labels[:, 0] == 1, 2:6]
    image = cv2.VideoCapture(str(scene / "view1.avi")).read()[1]
    rows, _ = detect_in(detector, image, [Window(Box(*person), person[3]) for person in people])
    sure = rows[rows[:, 4] > 0.9]
    assert len(sure) == len(people) == 3
    assert iou(people[:, None], sure[:, :4]).max(axis=1).min() > 0.6
