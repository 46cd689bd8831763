"""Both layouts of ViT weights, against the same ViT built from torch's own layers."""

import json
from dataclasses import replace

import pytest

torch = pytest.importorskip("torch", reason="needs the network extra")

from safetensors.torch import load_file, save_file  # noqa: E402

from crbtrack.errors import InputError  # noqa: E402
from crbtrack.reid.network import PRESETS, PretrainedVit  # noqa: E402
from crbtrack.reid.network.model import SpatialEncoder  # noqa: E402

WIDTH, PATCH_PX, SIDE_PX = 16, 4, 32
PARTS = {  # in torch's layer: its name in timm, and in Transformers
    "norm1": ("norm1", "layernorm_before"),
    "norm2": ("norm2", "layernorm_after"),
    "self_attn.out_proj": ("attn.proj", "attention.output.dense"),
    "linear1": ("mlp.fc1", "intermediate.dense"),
    "linear2": ("mlp.fc2", "output.dense"),
}


def write_vit(folder, layout):
    """Returns the function that those weights compute."""
    torch.manual_seed(0)
    is_timm, nn = layout == "timm", torch.nn
    heads = 1 if is_timm else 2
    layers = [
        nn.TransformerEncoderLayer(
            WIDTH, heads, 4 * WIDTH, 0, "gelu", 1e-6, batch_first=True, norm_first=True
        )
        for _ in range(2)
    ]
    patches, body = nn.Conv2d(3, WIDTH, PATCH_PX, PATCH_PX), nn.Sequential(*layers, nn.LayerNorm(WIDTH, 1e-6))
    for parameter in body.parameters():
        nn.init.normal_(parameter, std=0.4)
    token, positions = torch.randn(1, 1, WIDTH), torch.randn(1, 65, WIDTH)
    if is_timm:
        tensors = {"cls_token": token, "pos_embed": positions, "head.bias": torch.zeros(5)}
        modules = {"patch_embed.proj": patches, "norm": body[-1]}
    else:
        tensors = {"vit.embeddings.cls_token": token, "vit.embeddings.position_embeddings": positions}
        modules = {"vit.embeddings.patch_embeddings.projection": patches, "vit.layernorm": body[-1]}
        (folder / "config.json").write_text(json.dumps({"num_attention_heads": heads}))
    for number, layer in enumerate(layers):
        block = f"blocks.{number}" if is_timm else f"vit.encoder.layer.{number}"
        modules |= {
            f"{block}.{names[not is_timm]}": layer.get_submodule(part) for part, names in PARTS.items()
        }
        names = ["attn.qkv"] if is_timm else [f"attention.attention.{n}" for n in ("query", "key", "value")]
        for kind in ("weight", "bias"):
            pieces = getattr(layer.self_attn, f"in_proj_{kind}").chunk(len(names))
            tensors |= {f"{block}.{name}.{kind}": piece for name, piece in zip(names, pieces, strict=True)}
    tensors |= {f"{name}.{k}": v for name, module in modules.items() for k, v in module.state_dict().items()}
    save_file({name: value.detach().clone() for name, value in tensors.items()}, folder / "model.safetensors")
    return lambda image: body(torch.cat([token, patches(image).flatten(2).mT], dim=1) + positions)[:, 0]


@pytest.mark.parametrize("layout", ["timm", "transformers"])
def test_the_spatial_encoder_computes_what_the_vit_does(tmp_path, layout):
    reference, vit = write_vit(tmp_path, layout), PretrainedVit.load(tmp_path)
    shape = vit.fitted(replace(PRESETS["small"].architecture, crop_px=(SIDE_PX, SIDE_PX), patch_px=8))
    encoder, image_and_motion = SpatialEncoder(shape), torch.randn(1, 4, SIDE_PX, SIDE_PX)
    vit.copy_to(encoder, shape.crop_px)
    torch.testing.assert_close(encoder(image_and_motion), reference(image_and_motion[:, :3]))


def test_training_starts_from_it(cli, clips_file, tmp_path):
    write_vit(tmp_path, "timm")
    options = ("--epochs", 1, "--pretrained", tmp_path, "--set", "window_s=1", "--modalities", "video")
    assert cli("reid", "train", clips_file, "--out", tmp_path / "out", *options).status == 0
    theirs = load_file(tmp_path / "model.safetensors")["blocks.1.mlp.fc1.weight"]
    ours = load_file(tmp_path / "out/model.safetensors")[
        "streams.video.spatial.encoder.blocks.1.widen.weight"
    ]
    assert 0 < (ours - theirs).abs().max() < 1e-3


def test_other_weights_are_refused(cli, clips_file, tmp_path):
    with pytest.raises(InputError, match="Pickled weights are never read"):
        PretrainedVit.load(tmp_path)
    with pytest.raises(InputError, match="no such folder"):
        PretrainedVit.load(tmp_path / "absent")
    path = tmp_path / "model.safetensors"
    save_file({"conv1.weight": torch.zeros(1)}, path)
    with pytest.raises(InputError, match="not a plain ViT"):
        PretrainedVit.load(tmp_path)
    write_vit(tmp_path, "timm")
    save_file(load_file(path) | {"blocks.0.ls1.gamma": torch.ones(WIDTH)}, tmp_path / "scaled.safetensors")
    options = ("--out", tmp_path / "out", "--pretrained", tmp_path / "scaled.safetensors")
    refused = cli("reid", "train", clips_file, *options)
    assert refused.status == 2 and "ls1.gamma" in refused.err
