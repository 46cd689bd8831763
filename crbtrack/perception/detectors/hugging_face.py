"""A detector from the Hugging Face hub or a folder, run by transformers."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.errors import InputError, import_extra, suggest
from crbtrack.inference.model_card import Config, Processor, read_card
from crbtrack.inference.sources import CONFIG, PROCESSOR, download, first_line
from crbtrack.inference.transformers_model import EXTRA, read_model
from crbtrack.perception.detectors.classes import person_classes
from crbtrack.perception.detectors.detr_layouts import DETR_LAYOUTS, LAYOUT_BY_MODEL_TYPE
from crbtrack.perception.detectors.network import NetworkDetector
from crbtrack.perception.detectors.options import Options
from crbtrack.perception.detectors.timm_resnet import without_timm

WINDOWED = {"lw_detr", "rf_detr"}  # their ViTs cut the image into a set number of windows
TRIAL_PX = 64  # of the image that shows, at loading, whether the model runs


def load_hugging_face(source: str | Path, options: Options) -> NetworkDetector:
    """A Path is a folder, and text is a name on the hub."""
    for module in ("torch", "transformers"):
        import_extra(module, EXTRA)
    from crbtrack.perception.detectors.torch_runner import TorchRunner

    folder = source if isinstance(source, Path) else download(source, EXTRA)
    if not (folder / CONFIG).is_file():
        raise InputError(f"there is no {CONFIG} in it. Give a model's folder, or the path of an .onnx file.")
    card, processor = read_card(Config, folder / CONFIG), read_card(Processor, folder / PROCESSOR)
    if card.model_type not in LAYOUT_BY_MODEL_TYPE:
        raise InputError(
            f"its model_type, {card.model_type!r}, is not a detector that is known here, and a model's own "
            f"code is never run. {suggest(card.model_type, LAYOUT_BY_MODEL_TYPE)}"
        )
    layout = DETR_LAYOUTS[LAYOUT_BY_MODEL_TYPE[card.model_type]]
    layout = layout._replace(preprocessing=processor.applied_to(layout.preprocessing))
    model = read_model(folder, "MODEL_FOR_OBJECT_DETECTION_MAPPING", without_timm)
    people = person_classes(card.id2label, model.config.num_labels, options.person)
    input_px = options.size or _fixed_size(model.config, processor)
    run = TorchRunner(model, options)
    detector = NetworkDetector(run, layout, people, options.min_score or layout.min_score, input_px)
    try:
        detector(np.zeros((TRIAL_PX, TRIAL_PX, 3), np.uint8))
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"it does not run ({first_line(error)}). Give its own size with size=PIXELS."
        ) from None
    return detector


def _fixed_size(config: Any, processor: Processor) -> tuple[int, int] | None:
    """None where the architecture takes any size."""
    if pinned := getattr(config, "anchor_image_size", None) or getattr(config, "eval_size", None):
        height, width = np.broadcast_to(pinned, 2).tolist()
        return width, height
    if config.model_type in WINDOWED:
        vit = config.backbone_config
        step = vit.patch_size * getattr(vit, "num_windows_side", vit.num_windows)
        return processor.fixed_px or (math.ceil(vit.image_size / step) * step,) * 2
    return None
