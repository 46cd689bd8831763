"""A detector from the Hugging Face hub or a folder, run by transformers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.errors import InputError, SetupError, import_extra, suggest
from crbtrack.perception.detectors.classes import person_classes
from crbtrack.perception.detectors.detr_layouts import DETR_LAYOUTS
from crbtrack.perception.detectors.model_card import (
    CONFIG,
    LAYOUT_BY_MODEL_TYPE,
    PROCESSOR,
    Config,
    Processor,
    read_card,
)
from crbtrack.perception.detectors.network import NetworkDetector, first_line
from crbtrack.perception.detectors.options import Options
from crbtrack.perception.detectors.timm_resnet import without_timm

EXTRA = "transformers"
WEIGHTS = "model.safetensors"
WINDOWED = {"lw_detr", "rf_detr"}  # their ViTs cut the image into a set number of windows
TRIAL_PX = 64  # of the image that shows, at loading, whether the model runs


def load_hugging_face(source: str | Path, options: Options) -> NetworkDetector:
    """A Path is a folder, and text is a name on the hub."""
    for module in ("torch", "transformers"):
        import_extra(module, EXTRA)
    from crbtrack.perception.detectors.torch_runner import TorchRunner

    folder = source if isinstance(source, Path) else _download(source)
    if not (folder / CONFIG).is_file():
        raise InputError(f"there is no {CONFIG} in it. Give a model's folder, or the path of an .onnx file.")
    card, processor = read_card(Config, folder / CONFIG), read_card(Processor, folder / PROCESSOR)
    if card.model_type not in LAYOUT_BY_MODEL_TYPE:
        raise InputError(
            f"its model_type, {card.model_type!r}, is not a detector that is known here, and a model's own "
            f"code is never run. {suggest(card.model_type, LAYOUT_BY_MODEL_TYPE)}"
        )
    if not (folder / WEIGHTS).is_file():
        raise InputError(
            f"it has no {WEIGHTS}, and pickled weights are never read. If you trust them, load the model "
            "with transformers yourself and write it again with save_pretrained."
        )
    layout = DETR_LAYOUTS[LAYOUT_BY_MODEL_TYPE[card.model_type]]
    layout = layout._replace(preprocessing=processor.applied_to(layout.preprocessing))
    model = _read_model(folder)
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


def _download(name: str) -> Path:
    """Only settings and safetensors are fetched. With no connection, an earlier download is used."""
    hub = import_extra("huggingface_hub", EXTRA)
    try:
        folder = Path(hub.hf_hub_download(name, CONFIG)).parent
        for file in (PROCESSOR, WEIGHTS):  # they land beside it
            with suppress(hub.errors.RemoteEntryNotFoundError):
                hub.hf_hub_download(name, file)
        return folder
    except Exception as error:  # the client's errors share no base class
        raise InputError(f"no such folder, and the hub did not give it ({first_line(error)}).") from None


def _read_model(folder: Path) -> Any:
    import torch
    from safetensors.torch import load_file
    from transformers import MODEL_FOR_OBJECT_DETECTION_MAPPING, AutoConfig

    try:
        with _quietly():
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            renaming = without_timm(config)
            # transformers is not shown the folder, whose settings could point it to a pickle. Nor may
            # they choose the attention, since that can name a kernel to download.
            model, report = MODEL_FOR_OBJECT_DETECTION_MAPPING[type(config)].from_pretrained(
                None,
                config=config,
                state_dict=load_file(folder / WEIGHTS),
                attn_implementation=None,
                key_mapping=renaming,
                dtype=torch.float32,
                output_loading_info=True,
            )
    except ImportError as error:
        raise SetupError(f"{folder} needs another package: {' '.join(str(error).split())}") from error
    except Exception as error:  # transformers, safetensors and torch each have their own
        raise InputError(f"transformers could not read it ({first_line(error)}).") from None
    # transformers fills in what is missing with random numbers.
    if missing := sorted(key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")):
        raise InputError(f"{len(missing)} of the detector's weights are missing, such as {missing[0]}.")
    return model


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


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the progress bar and the table of weights, which are checked here."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
