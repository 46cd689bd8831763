"""Finding pretrained weights, and starting from a ViT's, in timm's layout or in that of Transformers."""

import json
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from crbtrack.errors import InputError
from crbtrack.inference.sources import CONFIG, HUB_NAME, WEIGHTS, download, errors_naming, local_path
from crbtrack.reid.network.model import SpatialEncoder
from crbtrack.reid.network.pretrained_resnet import PretrainedResNet
from crbtrack.reid.network.settings import Architecture
from crbtrack.reid.network.storage import read_tensors

HEAD_WIDTH = 64  # in every standard ViT; timm's files do not say
FEWEST_PATCHES = (4, 8)  # across and down: with fewer, a pretrained ViT has little to go on

# Their names, timm's first, and ours.
_RENAMES = (
    (r"^vit\.", ""),
    (r"^(patch_embed\.proj|embeddings\.patch_embeddings\.projection)\.", "patches."),
    (r"^(embeddings\.)?cls_token$", "class_token"),
    (r"^(pos_embed|embeddings\.position_embeddings)$", "positions"),
    (r"^(blocks|encoder\.layer)\.", "encoder.blocks."),
    (r"^(norm|layernorm)\.", "encoder.norm."),
    (r"\.layernorm_before\.", ".norm1."),
    (r"\.layernorm_after\.", ".norm2."),
    (r"\.(attn\.proj|attention\.output\.dense)\.", ".attention.out."),
    (r"\.(attn|attention\.attention)\.", ".attention."),
    (r"\.(mlp\.fc1|intermediate\.dense)\.", ".widen."),
    (r"\.(mlp\.fc2|output\.dense)\.", ".narrow."),
)
_CLASSIFIERS = ("head.", "classifier.", "pooler.")


@dataclass(frozen=True, eq=False)
class PretrainedVit:
    source: str
    weights: dict[str, Tensor]
    heads: int

    @classmethod
    def load(cls, source: str | Path) -> "PretrainedVit":
        """From a folder with `model.safetensors`, that file itself, or the Hugging Face hub by name."""
        path = _find(source)
        return cls.of(source, path, read_tensors(path))

    @classmethod
    def of(cls, source: str | Path, path: Path, tensors: dict[str, Tensor]) -> "PretrainedVit":
        weights = _renamed(tensors)
        if not {"patches.weight", "class_token", "positions"} <= weights.keys():
            raise InputError(f"{source}: not a plain ViT or ResNet in the layout of timm or of Transformers.")
        heads = max(weights["class_token"].numel() // HEAD_WIDTH, 1)
        if (config := path.with_name("config.json")).is_file():
            try:
                heads = int(json.loads(config.read_bytes()).get("num_attention_heads", heads))
            except (ValueError, TypeError, AttributeError) as error:
                raise InputError(f"{config}: not a model's configuration ({error}).") from None
        return cls(str(source), weights, heads)

    def fitted(self, architecture: Architecture) -> Architecture:
        """The architecture with this ViT's size, and crops of whole patches."""
        width, patch_px = len(self.weights["patches.weight"]), self.weights["patches.weight"].shape[-1]
        across, down = (
            max(round(side / patch_px), fewest)
            for side, fewest in zip(architecture.crop_px, FEWEST_PATCHES, strict=True)
        )
        return replace(
            architecture,
            crop_px=(across * patch_px, down * patch_px),
            patch_px=patch_px,
            spatial_width=width,
            spatial_heads=self.heads,
            spatial_layers=sum(name.endswith(".norm1.weight") for name in self.weights),
        )

    def copy_to(self, encoder: SpatialEncoder, crop_px: tuple[int, int]) -> None:
        """The grid of positions is stretched to the crop. A motion channel starts at zero."""
        try:
            positions, patches = self.weights["positions"][0], self.weights["patches.weight"].flatten(1)
            side = math.isqrt(len(positions) - 1)
            grid = functional.interpolate(
                positions[1:].T.reshape(1, -1, side, side),
                (crop_px[1] // encoder.patch_px, crop_px[0] // encoder.patch_px),
                mode="bicubic",
            )
            fitted = {
                "class_token": self.weights["class_token"].flatten() + positions[0],
                "positions": grid[0].flatten(1).T,
                "patches.weight": functional.pad(
                    patches, (0, encoder.patches.in_features - patches.shape[1])
                ),
            }
            encoder.load_state_dict(self.weights | fitted)
        except RuntimeError as error:
            reason = " ".join(str(error).split())[:200]
            raise InputError(f"{self.source}: not a plain ViT ({reason}).") from None


Pretrained = PretrainedVit | PretrainedResNet


def load_pretrained(source: str | Path) -> Pretrained:
    """A ResNet or a ViT, as `PretrainedVit.load` finds one."""
    tensors = read_tensors(path := _find(source))
    return PretrainedResNet.of(source, tensors) or PretrainedVit.of(source, path, tensors)


def _find(source: str | Path) -> Path:
    with errors_naming(source):
        if not (path := local_path(source)).exists():
            if not HUB_NAME.fullmatch(name := str(source).removeprefix("hf:")):
                raise InputError("no such folder, and not a hub model's OWNER/NAME.")
            path = download(name, "network", (CONFIG, WEIGHTS))
        path = path / WEIGHTS if path.is_dir() else path
        if not path.is_file():
            raise InputError(f"there is no {WEIGHTS} in it. Pickled weights are never read.")
        return path


def _renamed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    weights = {}
    for name, tensor in tensors.items():
        for pattern, ours in _RENAMES:
            name = re.sub(pattern, ours, name)
        if ".qkv." in name:
            for part, third in zip(("query", "key", "value"), torch.tensor_split(tensor, 3), strict=True):
                weights[name.replace("qkv", part)] = third.float()
        elif not name.startswith(_CLASSIFIERS):
            weights[name] = tensor.float()
    return weights
