"""A detector from an ONNX file, whose layout is found by running it once."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.inference.model_card import Config, Processor, read_card
from crbtrack.inference.sources import CONFIG, PROCESSOR, first_line
from crbtrack.perception.detectors.classes import person_classes
from crbtrack.perception.detectors.detr_layouts import (
    DETR_LAYOUTS,
    LAYOUT_BY_COCO_LOGITS,
    LAYOUT_BY_MODEL_TYPE,
    detr_candidates,
)
from crbtrack.perception.detectors.network import NetworkDetector, Outputs
from crbtrack.perception.detectors.onnx_runner import OnnxRunner
from crbtrack.perception.detectors.options import Options
from crbtrack.perception.detectors.yolo_layouts import ONLY_BY_NAME, YOLO_LAYOUTS, yolo_candidates

LAYOUTS = YOLO_LAYOUTS | DETR_LAYOUTS
USUAL_PX = (640, 640)  # nearly every detector with a set size has this one
OTHER_PX = (384, 320)  # to try whether a size is really free; a multiple of every stride
COARSEST_STRIDE_PX = 64  # of P6 models; safe for a YOLO that does not state its own
# Exports of these keep the anchors or the positions of the size that they were traced at.
ONE_SIZE_ONLY = {"rt-detr", "rt-detr-deployed", "rf-detr", "ultralytics-rt-detr"}


def load_onnx(path: Path, options: Options) -> NetworkDetector:
    if options.layout is not None and options.layout not in LAYOUTS:
        raise InputError(f"there is no layout {options.layout!r}. {suggest(options.layout, LAYOUTS)}")
    run = OnnxRunner(path, options)
    if run.fixed_px and options.size not in (None, run.fixed_px):
        raise InputError("its input is fixed at {} x {}, so size cannot change it.".format(*run.fixed_px))
    if (task := run.metadata.get("task", "detect")) in ("obb", "classify"):
        raise run.unknown(f"its task is {task}, which gives no upright boxes")
    card, processor = _cards(path) if "pred_boxes" in run.output_names else (Config(), Processor())
    input_px = run.fixed_px or options.size or processor.fixed_px
    outputs = _trial(run, input_px or USUAL_PX)
    name = _layout_name(run, outputs, input_px or USUAL_PX, card, options.layout)
    layout = LAYOUTS[name]
    preprocessing = processor.applied_to(layout.preprocessing)
    if input_px is None and (name in ONE_SIZE_ONLY or not _runs_at(run, OTHER_PX)):
        input_px = USUAL_PX
    if name in YOLO_LAYOUTS and run.metadata.get("stride") != str(preprocessing.step_px):
        preprocessing = replace(preprocessing, step_px=COARSEST_STRIDE_PX)
    names = card.id2label or _class_names(run.metadata)
    count = layout.class_count(outputs)
    if names and name in YOLO_LAYOUTS:  # masks and key points follow the classes
        count = min(count or len(names), len(names))
    people = person_classes(names, count, options.person)
    layout = layout._replace(preprocessing=preprocessing)
    return NetworkDetector(run, layout, people, options.min_score or layout.min_score, input_px)


def _cards(path: Path) -> tuple[Config, Processor]:
    """Optimum writes them beside the file, and the hub keeps the file in a folder `onnx` below them."""
    folder = path.absolute().parent
    if folder.name == "onnx" and not (folder / CONFIG).is_file():
        folder = folder.parent
    return read_card(Config, folder / CONFIG), read_card(Processor, folder / PROCESSOR)


def _trial(run: OnnxRunner, size_px: tuple[int, int]) -> Outputs:
    try:
        return run(np.full((1, 3, size_px[1], size_px[0]), 0.5, np.float32))
    except Exception as error:  # onnxruntime's errors share no base class
        reason = f"it does not run at {size_px[0]} x {size_px[1]} ({first_line(error)})"
        raise run.unknown(reason if run.fixed_px else f"{reason}. Give its size with size=PIXELS") from None


def _runs_at(run: OnnxRunner, size_px: tuple[int, int]) -> bool:
    try:
        _trial(run, size_px)
    except InputError:
        return False
    return True


def _layout_name(
    run: OnnxRunner, outputs: Outputs, size_px: tuple[int, int], card: Config, chosen: str | None
) -> str:
    fitting = detr_candidates(outputs) or yolo_candidates(outputs, np.array(size_px), run.metadata)
    if not fitting:
        raise run.unknown("its outputs are not those of a detector that is known here")
    if chosen in fitting:
        return chosen
    offer = " or ".join(f"layout={name}" for name in fitting)
    if chosen is not None:
        raise run.unknown(f"its outputs do not fit layout={chosen}, but {offer}")
    if len(fitting) > 1:
        stated = LAYOUT_BY_MODEL_TYPE.get(card.model_type)
        if name := stated or LAYOUT_BY_COCO_LOGITS.get(outputs["logits"].shape[2]):
            return name
        raise run.unknown(f"its outputs do not show its family. Put its {CONFIG} beside it, or give {offer}")
    if fitting[0] in ONLY_BY_NAME:
        raise run.unknown(f"several families have such outputs. If it is what it seems, give {offer}")
    return fitting[0]


def _class_names(metadata: Mapping[str, str]) -> dict[int, str]:
    """Ultralytics writes them as a Python dictionary or list."""
    try:
        names = ast.literal_eval(metadata.get("names", "{}"))
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(index): str(name) for index, name in pairs}
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        return {}  # the number of classes, or the user, decides
