"""DETR's timm ResNet as the same ResNet of transformers, so that neither timm nor torchvision is needed."""

from typing import Any

BLOCKS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}  # in each stage


def without_timm(config: Any) -> dict[str, str] | None:
    """Swap the backbone in `config`, and return the renaming of its weights. None if it is left alone."""
    from transformers import ResNetConfig

    backbone = getattr(config, "backbone_config", None)
    if getattr(backbone, "model_type", None) != "timm_backbone" or getattr(config, "dilation", False):
        return None
    if (blocks := BLOCKS.get(getattr(backbone, "backbone", ""))) is None:
        return None
    config.backbone_config = ResNetConfig(depths=blocks, out_indices=list(config.backbone_config.out_indices))
    names = {"conv1": "embedder.embedder.convolution", "bn1": "embedder.embedder.normalization"}
    for stage in range(len(blocks)):
        theirs, ours = f"layer{stage + 1}", f"encoder.stages.{stage}.layers"
        names[f"{theirs}.0.downsample.0"] = f"{ours}.0.shortcut.convolution"
        names[f"{theirs}.0.downsample.1"] = f"{ours}.0.shortcut.normalization"
        for layer in range(3):
            names[rf"{theirs}.(\d+).conv{layer + 1}"] = rf"{ours}.\1.layer.{layer}.convolution"
            names[rf"{theirs}.(\d+).bn{layer + 1}"] = rf"{ours}.\1.layer.{layer}.normalization"
    return {rf"\.model\.{old}\.": f".model.{new}." for old, new in names.items()}
