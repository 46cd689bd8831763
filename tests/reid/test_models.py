"""Each kind of `--model`, through the one embedder."""

import json
import subprocess
import sys

import numpy as np
import pytest

from crbtrack.errors import InputError
from crbtrack.io.clips import Clip
from crbtrack.opencv import cv2
from crbtrack.reid import CropModel, OwnModel, embed_crops, load_embedder

COLOURS = np.array([[200, 30, 90], [10, 250, 40], [70, 80, 220]])  # BGR
CROPS = [np.full((40 + 150 * n, 20 + 70 * n, 3), colour, np.uint8) for n, colour in enumerate(COLOURS)]
MEAN, SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
NORMALISED = (COLOURS[:, ::-1] / 255 - MEAN) / SPREAD


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def write_onnx(path, shape, levels=None, pooled=True, gain=1.0):
    """A network that gives each channel's mean. With `levels`, it first normalises pixels of that range."""
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    from onnx import TensorProto, helper, numpy_helper, save

    constants, nodes, name = {"w": gain * np.eye(3)[..., None, None]}, [], "images"
    if levels:
        constants |= {"mean": levels * MEAN[:, None, None], "std": levels * SPREAD[:, None, None]}
        nodes = [helper.make_node("Sub", [name, "mean"], ["c"]), helper.make_node("Div", ["c", "std"], ["x"])]
        name = "x"
    nodes.append(helper.make_node("Conv", [name, "w"], ["map"]))
    nodes.append(helper.make_node("GlobalAveragePool" if pooled else "Relu", ["map"], ["output"]))
    graph = helper.make_graph(
        nodes,
        "reid",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value.astype(np.float32), key) for key, value in constants.items()],
    )
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 12)]), path)
    return path


@pytest.mark.parametrize(
    ("shape", "levels"),
    [
        pytest.param([1, 3, 256, 128], None, id="torchreid"),
        pytest.param(["batch", 3, 256, 128], None, id="torchreid, dynamic"),
        pytest.param([2, 3, 384, 128], 255, id="fast-reid, with a fixed batch"),
        pytest.param(["batch", 3, "h", "w"], 1, id="pixels from 0 to 1"),
    ],
)
def test_an_onnx_file_is_fed_as_it_was_trained(tmp_path, shape, levels):
    vectors = embed_crops(load_embedder(write_onnx(tmp_path / "reid.onnx", shape, levels)), CROPS)
    np.testing.assert_allclose(vectors, unit(NORMALISED), atol=1e-3)


def test_an_onnx_file_of_another_kind_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"map.onnx: none of its outputs is one embedding"):
        load_embedder(write_onnx(tmp_path / "map.onnx", [1, 3, 32, 32], pooled=False))
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "map.onnx").read_bytes()[:60])
    with pytest.raises(InputError, match="could not read it"):
        load_embedder(tmp_path / "cut.onnx")


def test_a_gallery_knows_its_model_by_the_weights_and_not_by_the_name(cli, tmp_path):
    cv2.imwrite(str(tmp_path / "ann.png"), CROPS[0])
    (tmp_path / "clips.csv").write_text("person,sensor,video\nann,door,ann.png\n")
    files, model = (tmp_path / "gallery", tmp_path / "clips.csv"), tmp_path / "reid.onnx"
    assert cli("reid", "enroll", *files, "--model", write_onnx(model, [1, 3, 32, 32])).status == 0
    assert cli("reid", "query", *files, "--model", model.rename(tmp_path / "moved.onnx")).status == 0
    for other in (["--model", write_onnx(model, [1, 3, 32, 32], gain=2)], []):
        refused = cli("reid", "query", *files, *other)
        assert refused.status == 2 and "was made with the model" in refused.err


def test_a_module_in_the_working_folder_and_an_onnx_file_need_no_torch(tmp_path):
    write_onnx(tmp_path / "reid.onnx", [1, 3, 32, 32])
    (tmp_path / "mine.py").write_text(
        "from crbtrack.reid import CropModel\nMODEL = CropModel('m', lambda crops: [c[0, 0] for c in crops])"
    )
    code = (
        "import sys, numpy; from crbtrack.reid import embed_crops, load_embedder\n"
        "for model in ('mine:MODEL', 'reid.onnx', None):\n"
        "    embed_crops(load_embedder(model), [numpy.full((9, 9, 3), 7, 'uint8')])\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-P", "-c", code], cwd=tmp_path, check=True)


def test_a_hugging_face_model_gives_its_class_token(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers", reason="needs the transformers extra")
    import torch

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.ViTConfig(**sizes, image_size=32, initializer_range=0.3)
    (model := transformers.ViTForImageClassification(config).eval()).save_pretrained(tmp_path)
    processor = {"do_normalize": True, "image_mean": 0.5, "image_std": 0.5}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda name, file: str(tmp_path / file))
    pixels = torch.tensor(COLOURS[:, ::-1] / 127.5 - 1).float()[..., None, None].expand(3, 3, 32, 32)
    expected = unit(model.vit(pixels).last_hidden_state[:, 0].detach().numpy())
    np.testing.assert_allclose(embed_crops(load_embedder("owner/vit"), CROPS), expected, atol=0.03)

    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="pickled weights are never read"):
        load_embedder(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoModel": "own.Model"}}')
    with pytest.raises(InputError, match="own code is never run"):
        load_embedder(tmp_path)


def test_clips_are_averaged_across_batches():
    model = CropModel("first pixel", lambda crops: [crop[0, 0] for crop in crops])
    first, none, second = model.embed([Clip(CROPS[:1] * 31), Clip(), Clip(CROPS[1:])])
    np.testing.assert_allclose(first["video"], unit(COLOURS[0]), atol=1e-6)
    np.testing.assert_allclose(second["video"], unit(COLOURS[1:]).mean(axis=0), atol=1e-6)
    assert none == {} and len(embed_crops(model, [])) == 0
    np.testing.assert_allclose(embed_crops(model, CROPS * 25), np.tile(unit(COLOURS), (25, 1)), atol=1e-6)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("osnet.pth", "pickle.*tools/export.py"),
        ("model.pth.tar", "pickle"),
        ("absent.onnx", "no such file"),
        ("osnet", "OWNER/NAME"),
        ("", "empty"),
        ("absent_module:MODEL", "No module named 'absent_module'"),
        ("math:sqrt", "not an embedder.*CropModel"),
        (CropModel("short", lambda crops: [[1.0]]), "one row for each"),
        (CropModel("zero", lambda crops: np.zeros((len(crops), 2))), "0 or not finite"),
        (OwnModel("radio", csi=np.abs), "no pictures"),
    ],
)
def test_a_bad_model_is_refused(choice, message, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(InputError, match=message):
        embed_crops(load_embedder(choice), CROPS)
