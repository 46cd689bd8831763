"""An appearance model from an ONNX file, as fast-reid, torchreid and their like export it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.errors import InputError, import_extra
from crbtrack.inference.onnx_session import describe, fixed_side, is_image, open_session
from crbtrack.inference.pixels import IMAGENET, Preprocessing
from crbtrack.inference.sources import digest, first_line
from crbtrack.reid.models import USUAL_CROP_PX, CropModel

PASSIVE = {"Cast", "Identity"}  # they leave the pixels' values alone
ARITHMETIC = {"Sub", "Add", "Div", "Mul"}
EIGHT_BIT_FACTOR = 10  # a constant this far from 1 is meant for levels up to 255, and not up to 1


def load_onnx(path: Path, device: str) -> CropModel:
    session = open_session(path, device, None)
    image, *others = session.get_inputs()
    if others or not is_image(image):
        raise _unknown(session, "it does not take one image as floats of shape (batch, 3, height, width)")
    batch, _, height, width = (fixed_side(side) for side in image.shape)
    crop_px = (width or USUAL_CROP_PX[0], height or USUAL_CROP_PX[1])
    graph = import_extra("onnx", "onnx").load(path, load_external_data=False).graph
    preprocessing = _preprocessing(graph, image.name)
    precision = np.float16 if "float16" in image.type else np.float32

    def run(crops: Sequence[np.ndarray]) -> list[np.ndarray]:
        planes = preprocessing.batch(crops, crop_px).astype(precision, copy=False)
        return session.run(None, {image.name: np.resize(planes, (batch or len(crops), *planes.shape[1:]))})

    try:
        outputs = run([np.zeros((8, 4, 3), np.uint8)])
    except Exception as error:  # onnxruntime's errors share no base class
        raise _unknown(session, f"it does not run ({first_line(error)})") from None
    vectors = [
        number
        for number, (output, declared) in enumerate(zip(outputs, session.get_outputs(), strict=True))
        if np.ndim(output) > 1
        and output.shape[0] == (batch or 1)
        and output[0].size == max(output.shape[1:]) > 1
        and declared.name != "logits"
    ]
    if not vectors:
        raise _unknown(session, "none of its outputs is one embedding for each image")

    def embed(crops: Sequence[np.ndarray]) -> np.ndarray:
        step = batch or len(crops)
        parts = [run(crops[start : start + step])[vectors[0]] for start in range(0, len(crops), step)]
        return np.concatenate(parts)[: len(crops)].reshape(len(crops), -1)

    beside = {e.value for tensor in graph.initializer for e in tensor.external_data if e.key == "location"}
    return CropModel(f"onnx-{digest(path, *(path.parent / name for name in sorted(beside)))}", embed)


def _preprocessing(graph: Any, name: str) -> Preprocessing:
    """Both take RGB. torchreid's graph begins with a convolution, and expects ImageNet's normalisation.
    fast-reid's does that itself, and expects 8-bit levels. The file says which only by its first operation.
    """
    from onnx import numpy_helper

    constants = {tensor.name: tensor for tensor in graph.initializer if not tensor.external_data}
    for node in graph.node:  # they are stored in the order in which they run
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
        elif node.op_type in PASSIVE and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
        elif node.op_type in PASSIVE and node.input[0] == name:
            name = node.output[0]
        elif name in node.input and node.op_type != "Shape":
            operands = [constants[each] for each in node.input if each in constants]
            if node.op_type not in ARITHMETIC or not operands:
                break
            size = float(np.abs(numpy_helper.to_array(operands[0])).max())
            eight_bit = size * EIGHT_BIT_FACTOR < 1 if node.op_type == "Mul" else size > EIGHT_BIT_FACTOR
            return replace(IMAGENET, mean=(0.0,) * 3, spread=(1.0 if eight_bit else 255.0,) * 3)
    return IMAGENET


def _unknown(session: Any, reason: str) -> InputError:
    return InputError(f"{reason}.\n{describe(session)}\nAny other model can be given as module:attribute.")
