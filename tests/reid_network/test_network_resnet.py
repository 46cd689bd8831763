"""The ResNet preset, from a tiny ResNet of Transformers that stands in for the pretrained one."""

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the network extra")
transformers = pytest.importorskip("transformers", reason="needs the transformers extra")

from safetensors.torch import load_file, save_file  # noqa: E402

from crbtrack.errors import InputError  # noqa: E402
from crbtrack.io.clips import Clip, read_clips  # noqa: E402
from crbtrack.io.writing import write_table  # noqa: E402
from crbtrack.opencv import cv2  # noqa: E402
from crbtrack.reid import embed_crops, load_embedder, network  # noqa: E402
from crbtrack.reid.metrics import score_retrieval  # noqa: E402
from crbtrack.reid.network.model import ViFiReid  # noqa: E402
from crbtrack.reid.network.pretrained import load_pretrained  # noqa: E402
from crbtrack.reid.network.resnet import Neck  # noqa: E402

QUICK = {"epochs": 2, "crop_px": "16,32"}


def write_resnet(folder, layer_type="basic"):
    torch.manual_seed(0)
    widths = [(32 if layer_type == "bottleneck" else 8) << stage for stage in range(4)]
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=widths, depths=[1, 2, 1, 2], layer_type=layer_type
    )
    (model := transformers.ResNetForImageClassification(config).eval()).save_pretrained(folder)
    return model.resnet


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    write_resnet(folder := tmp_path_factory.mktemp("resnet"))
    return folder


def picture(rng, coat):
    """A narrow coat before a wall whose colour changes, and fills most of the crop."""
    image = np.full((32, 16, 3), rng.integers(256, size=3), np.uint8)
    image[6:26, 5:11] = coat
    return image


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder, rng, rows = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0), []
    for person, coat in enumerate(rng.integers(256, size=(24, 3))):
        for take in range(8):
            cv2.imwrite(str(folder / f"{person}-{take}.png"), picture(rng, coat))
            rows.append([person, "door", f"{person}-{take}.png"])
    write_table(folder / "clips.csv", ["person", "sensor", "video"], rows)
    return folder / "clips.csv"


@pytest.mark.parametrize("layer_type", ["basic", "bottleneck"])
def test_it_computes_what_the_pretrained_resnet_does(tmp_path, layer_type):
    theirs, start = write_resnet(tmp_path, layer_type), load_pretrained(tmp_path)
    start.copy_to(whole := ViFiReid(start.fitted(network.PRESETS["resnet"].architecture)).eval())
    ours, images = whole.streams["video"], torch.randn(2, 3, 64, 32)
    features = torch.max_pool2d(ours.bn1(ours.conv1(images)).relu(), 3, 2, 1)
    expected = theirs(images, output_hidden_states=True).hidden_states[3]
    torch.testing.assert_close(ours.layer3(ours.layer2(ours.layer1(features))), expected)
    assert whole.architecture.resnet_blocks == (1, 2, 1, 1)


def test_pictures_teach_it_to_tell_unseen_people_apart(cli, pictures, backbone, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda name, file: str(backbone / file))
    rng, people = np.random.default_rng(1), np.repeat(np.arange(8), 4)
    crops = [picture(rng, coat) for coat in rng.integers(256, size=(8, 3))[people]]

    def score(name, *options):
        command = ("reid", "train", pictures, "--out", tmp_path / name, "--set", "crop_px=16,32")
        assert cli(*command, *options).status == 0
        vectors = embed_crops(load_embedder(tmp_path / name), crops)
        return score_retrieval(vectors @ vectors.T, people, people, range(32), range(32)).map

    assert score("trained", "--epochs", 30, "--set", "learning_rate=0.01") > 0.7
    idle = ("--epochs", 5, "--set", "learning_rate=1e-9")
    assert score("idle", *idle) < 0.5
    assert score("carried on", *idle, "--pretrained", tmp_path / "trained") > 0.7


def test_a_stopped_training_resumes_to_the_very_same_file(pictures, backbone, tmp_path):
    def stop(epoch):
        raise KeyboardInterrupt

    options = {"changes": QUICK, "pretrained": backbone, "device": "cpu"}
    with pytest.raises(KeyboardInterrupt):
        network.train_on_clips(pictures, tmp_path / "stopped", report=stop, **options)
    resumed, whole = (network.train_on_clips(pictures, tmp_path / n, **options) for n in ("stopped", "whole"))
    assert resumed.name == whole.name


def test_csi_beside_pictures_is_learnt_in_a_space_of_its_own(clips_file, pairs, backbone, tmp_path):
    models = [
        network.train_on_clips(
            clips_file, tmp_path / f"{n}", None, QUICK | {"epochs": n}, pretrained=backbone
        )
        for n in (1, 2)
    ]
    assert models[0].spaces == {"video": "video", "csi": "csi"}
    clip = read_clips(clips_file)[0].load()
    both, alone, _ = models[0].embed([clip, Clip(clip.frames, None, clip.frame_times_s), pairs[3].clip])
    assert both.keys() == {"video", "csi"} and both["video"] @ alone["video"] > 0.999
    assert not torch.equal(*(model.network.streams["csi"].project.weight for model in models))


def test_the_whitening_is_that_of_the_shrunk_within_person_covariance():
    rng, people = np.random.default_rng(0), np.repeat([0, 1, 3], 20)
    features = rng.normal(size=(4, 5))[people] + rng.normal(size=(60, 5)) * [1, 0.1, 0.1, 0.1, 0.1]
    with torch.no_grad():
        (neck := Neck(5).eval()).fit(torch.tensor(features).float(), torch.tensor(people))
    units = features / np.linalg.norm(features, axis=1, keepdims=True)
    within = sum(np.cov(units[people == person].T) for person in (0, 1, 3))
    expected = np.linalg.inv(within / np.diag(within).mean() + 2 * np.eye(5))
    np.testing.assert_allclose(neck.whitening @ neck.whitening.T, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("preset", "changes", "dropped", "message"),
    [
        ("small", {}, "", "starts from a ResNet"),
        (None, {"contrastive_weight": 1}, "", "shares no space"),
        (
            None,
            {},
            "stages.1.layers.1.layer.1.normalization.bias",
            "not a plain ResNet, at layer2.1.bn2.bias",
        ),
    ],
)
def test_what_does_not_fit_is_refused(pictures, backbone, tmp_path, preset, changes, dropped, message):
    tensors = load_file(backbone / "model.safetensors")
    tensors.pop(f"resnet.encoder.{dropped}", None)
    save_file(tensors, tmp_path / "start.safetensors")
    with pytest.raises(InputError, match=message):
        network.train_on_clips(pictures, tmp_path, preset, changes, pretrained=tmp_path / "start.safetensors")
