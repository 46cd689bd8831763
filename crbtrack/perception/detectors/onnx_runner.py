"""Running an ONNX file, whatever its inputs are called and whatever their precision."""

from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.errors import InputError, import_extra
from crbtrack.perception.detectors.network import Outputs, first_line
from crbtrack.perception.detectors.options import Options

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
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
        self.session = _session(path, options)
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map
        self.inputs = self.session.get_inputs()
        self.output_names = [output.name for output in self.session.get_outputs()]
        images = [each for each in self.inputs if each.name not in (MASK, SIZES)]
        if (
            len(images) != 1
            or not _is_image(images[0])
            or any(each.type not in TYPES for each in self.inputs)
        ):
            raise self.unknown("it does not take one image as floats of shape (batch, 3, height, width)")
        batch, _, height, width = (_fixed(side) for side in images[0].shape)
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
                values = np.ones([1, *(_fixed(side) or free for side, free in sides)])
            else:
                values = planes
            feed[each.name] = values.astype(TYPES[each.type], copy=False).repeat(self.batch, axis=0)
        results = self.session.run(None, feed)
        return {
            name: np.asarray(each, np.float32) for name, each in zip(self.output_names, results, strict=True)
        }

    def unknown(self, reason: str) -> InputError:
        inputs, outputs = (
            ", ".join(f"{each.name} {each.type} {each.shape}" for each in side)
            for side in (self.inputs, self.session.get_outputs())
        )
        return InputError(
            f"{reason}.\nInputs: {inputs}\nOutputs: {outputs}\n"
            "docs/detectors.md lists the layouts that are known. Any other model can be given as a function."
        )


def _session(path: Path, options: Options) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    kind, _, index = options.device.partition(":")
    gpu = kind in ("auto", "cuda") and CUDA in runtime.get_available_providers()
    if kind not in ("auto", "cpu") and not gpu:
        raise InputError(f"this onnxruntime has no device {kind}. For cuda, install onnxruntime-gpu instead.")
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = options.threads or 0
    settings.log_severity_level = 4  # its errors are raised as well
    # Threads that spin between calls would take cores from the frame loop.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        providers = [(CUDA, {"device_id": int(index or 0)}), CPU] if gpu else [CPU]
        return runtime.InferenceSession(str(path), settings, providers=providers)
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(f"onnxruntime could not read it ({first_line(error)}).") from None


def _fixed(side: Any) -> int | None:
    return side if isinstance(side, int) and side > 0 else None


def _is_image(tensor: Any) -> bool:
    return "float" in tensor.type and len(tensor.shape) == 4 and _fixed(tensor.shape[1]) in (3, None)
