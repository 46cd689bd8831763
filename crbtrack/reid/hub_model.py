"""An appearance model from a Hugging Face folder: any image encoder that transformers knows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.errors import InputError, import_extra
from crbtrack.inference.model_card import Config, Processor, read_card
from crbtrack.inference.pixels import IMAGENET
from crbtrack.inference.sources import CONFIG, PROCESSOR, WEIGHTS, digest, first_line
from crbtrack.inference.transformers_model import EXTRA, read_model
from crbtrack.reid.models import USUAL_CROP_PX, CropModel

ANY_SIZE = {"resnet", "regnet", "convnext", "convnextv2", "dinov2", "dinov2_with_registers", "dinov3_vit"}


def load_hub_model(folder: Path, device_name: str) -> CropModel:
    torch = import_extra("torch", EXTRA)
    from crbtrack.inference.devices import choose_device, has_bfloat16

    card, processor = read_card(Config, folder / CONFIG), read_card(Processor, folder / PROCESSOR)
    device = choose_device(device_name)
    model, crop_px = _encoder(folder, card, processor)
    model.to(device).eval()
    preprocessing = processor.applied_to(IMAGENET)

    def embed(crops: Sequence[np.ndarray]) -> np.ndarray:
        pixels = torch.from_numpy(preprocessing.batch(crops, crop_px)).to(device)
        with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
            return _pooled(model, pixels).flatten(1).float().cpu().numpy()

    try:
        embed([np.zeros((8, 4, 3), np.uint8)])
    except (RuntimeError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"it does not turn a picture into an embedding ({first_line(error)}).") from None
    files = [path for name in (WEIGHTS, CONFIG, PROCESSOR) if (path := folder / name).is_file()]
    return CropModel(f"{card.model_type or card.architecture}-{digest(*files)}", embed)


def _encoder(folder: Path, card: Config, processor: Processor) -> tuple[Any, tuple[int, int]]:
    """The model, and the width and height of its input."""
    if card.model_type not in import_extra("transformers", EXTRA).CONFIG_MAPPING:
        raise InputError(
            f"transformers does not know its kind, {card.model_type or card.architecture!r}, and a model's "
            "own code is never run. Export it to ONNX."
        )
    model = read_model(folder, "MODEL_MAPPING", optional=("pooler.",))  # a classifier's file has no pooler
    side = getattr(getattr(model.config, "vision_config", model.config), "image_size", None)
    if processor.fixed_px or card.model_type in ANY_SIZE or not side:
        return model, processor.fixed_px or USUAL_CROP_PX
    height, width = np.broadcast_to(side, 2).tolist()
    return model, (width, height)


def _pooled(model: Any, pixels: Any) -> Any:
    """The model's own summary of each image, or else its class token."""
    output = getattr(model, "get_image_features", model)(pixel_values=pixels, return_dict=True)
    return output["pooler_output"] if "pooler_output" in output else output["last_hidden_state"][:, 0]
