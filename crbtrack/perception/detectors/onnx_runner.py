"""Running an ONNX file, whatever its inputs are called and whatever their precision."""

from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.inference.onnx_session import describe, fixed_side, is_image, open_session
from crbtrack.perception.detectors.network import Outputs
from crbtrack.perception.detectors.options import Options

TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(int64)": np.int64,
    "tensor(int32)": np.int32,
    "tensor(bool)": np.bool_,
}
MASK, SIZES = "pixel_mask", "orig_target_sizes"


class OnnxRunner:
    def __init__(self, path: Path, options: Options) -> None:
        self.session = open_session(path, options.device, options.threads)
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map
        self.inputs = self.session.get_inputs()
        self.output_names = [output.name for output in self.session.get_outputs()]
        images = [each for each in self.inputs if each.name not in (MASK, SIZES)]
        if len(images) != 1 or not is_image(images[0]) or any(each.type not in TYPES for each in self.inputs):
            raise self.unknown("it does not take one image as floats of shape (batch, 3, height, width)")
        batch, _, height, width = (fixed_side(side) for side in images[0].shape)
        self.batch = batch or 1
        self.fixed_px = (width, height) if width and height else None

    def __call__(self, planes: np.ndarray) -> Outputs:
        height, width = planes.shape[2:]
        feed: dict[str, np.ndarray] = {}
        for each in self.inputs:
            if each.name == SIZES:
                values = np.array([[width, height]])
            elif each.name == MASK:  # some exports fix its size, and stretch it to the image themselves
                sides = zip(each.shape[1:], (height, width), strict=False)
                values = np.ones([1, *(fixed_side(side) or free for side, free in sides)])
            else:
                values = planes
            feed[each.name] = values.astype(TYPES[each.type], copy=False).repeat(self.batch, axis=0)
        results = self.session.run(None, feed)
        return {
            name: np.asarray(each, np.float32) for name, each in zip(self.output_names, results, strict=True)
        }

    def unknown(self, reason: str) -> InputError:
        return InputError(
            f"{reason}.\n{describe(self.session)}\n"
            "docs/detectors.md lists the layouts that are known. Any other model can be given as a function."
        )
