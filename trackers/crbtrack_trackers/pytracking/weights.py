"""ResNet-18's weights, read without running anything that the file holds."""

from pathlib import Path
from typing import Any

from crbtrack.errors import InputError, import_extra


def read_weights(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file of weights.")
    torch, safetensors = import_extra("torch", "network"), import_extra("safetensors.torch", "network")
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception:  # each reader has many errors, and torch's advises the unsafe way
        raise InputError(f"{path}: not a .safetensors file, nor a PyTorch file of plain tensors.") from None


def fill(network: Any, weights: dict[str, Any], path: Path) -> None:
    """Refuse weights that leave a used layer random, which pytracking's own loader lets pass."""
    used = {
        name: tensor.shape
        for name, tensor in network.state_dict().items()
        if not name.startswith(("fc.", "layer4.")) and not name.endswith("num_batches_tracked")
        if has_vgg_layer(weights) or not name.startswith("vggmconv1.")
    }
    for name, shape in used.items():
        if getattr(weights.get(name), "shape", None) != shape:
            raise InputError(f"{path}: not ResNet-18's weights: it has no {name} of shape {tuple(shape)}.")
    network.load_state_dict({name: weights[name] for name in used}, strict=False)


def has_vgg_layer(weights: dict[str, Any]) -> bool:
    """pytracking's own file adds VGG-M's first layer to ResNet-18."""
    return "vggmconv1.weight" in weights
