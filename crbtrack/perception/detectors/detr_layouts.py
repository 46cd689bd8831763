"""The outputs of the DETR family: a box and the scores of the classes for each query."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from crbtrack.inference.pixels import Preprocessing
from crbtrack.perception.detectors.network import Layout, Outputs, from_centres, from_corners

WEAK_SOFTMAX = 0.3  # a softmax head is sure of itself: below this its boxes are mostly parts and doubles
WEAK_SIGMOID = 0.2  # focal loss gives lower scores, but leaves most of its 300 queries under this
QUERIES_FIT_PX = 256  # real-time DETRs pick 300 queries among their cells, and need that many

IMAGENET = Preprocessing((123.675, 116.28, 103.53), (58.395, 57.12, 57.375), stretch=True, step_px=1)
UNIT = Preprocessing(stretch=True, least_px=QUERIES_FIT_PX)


def _softmax_head(outputs: Outputs, size: np.ndarray, people: list[int]) -> np.ndarray:
    scores = softmax(outputs["logits"][0], axis=1)[:, people].sum(axis=1)
    return from_centres(outputs["pred_boxes"][0] * np.tile(size, 2), scores)


def _sigmoid_head(preprocessing: Preprocessing, logits: str = "logits", boxes: str = "pred_boxes") -> Layout:
    def decode(outputs: Outputs, size: np.ndarray, people: list[int]) -> np.ndarray:
        scores = expit(outputs[logits][0][:, people].max(axis=1))
        return from_centres(outputs[boxes][0] * np.tile(size, 2), scores)

    return Layout(preprocessing, decode, lambda outputs: outputs[logits].shape[2], WEAK_SIGMOID)


def _deployed(outputs: Outputs, size: np.ndarray, people: list[int]) -> np.ndarray:
    return from_corners(outputs["boxes"][0], outputs["scores"][0])[np.isin(outputs["labels"][0], people)]


DETR_LAYOUTS = {
    # The last class of a softmax head is "no object".
    "detr": Layout(IMAGENET, _softmax_head, lambda outputs: outputs["logits"].shape[2] - 1, WEAK_SOFTMAX),
    "deformable-detr": _sigmoid_head(replace(IMAGENET, least_px=QUERIES_FIT_PX // 2)),
    "rt-detr": _sigmoid_head(UNIT),
    "rt-detr-deployed": Layout(UNIT, _deployed, lambda outputs: None, WEAK_SIGMOID),
    "rf-detr": _sigmoid_head(IMAGENET, "labels", "dets"),
}
LAYOUT_BY_MODEL_TYPE = (
    dict.fromkeys(["detr", "yolos"], "detr")
    | dict.fromkeys(
        ["conditional_detr", "dab-detr", "deformable_detr", "lw_detr", "rf_detr"], "deformable-detr"
    )
    | dict.fromkeys(["rt_detr", "rt_detr_v2", "d_fine", "deimv2"], "rt-detr")
)
LAYOUT_BY_COCO_LOGITS = {92: "detr", 91: "deformable-detr", 80: "rt-detr"}


def detr_candidates(outputs: Outputs) -> list[str]:
    """The layouts that these outputs could be. More than one, if the outputs cannot tell them apart."""

    def per_query(scores: str, boxes: str, dimensions: int) -> bool:
        return (
            {scores, boxes} <= outputs.keys()
            and outputs[scores].ndim == dimensions
            and outputs[boxes].shape == (*outputs[scores].shape[:2], 4)
        )

    if per_query("logits", "pred_boxes", 3):
        return list(LAYOUT_BY_COCO_LOGITS.values())
    if per_query("labels", "dets", 3):
        return ["rf-detr"]
    if per_query("labels", "boxes", 2) and per_query("scores", "boxes", 2):
        return ["rt-detr-deployed"]
    return []
