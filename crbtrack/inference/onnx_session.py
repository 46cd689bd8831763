"""Opening an ONNX file with onnxruntime."""

from pathlib import Path
from typing import Any

from crbtrack.errors import InputError, import_extra
from crbtrack.inference.sources import first_line

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def open_session(path: Path, device: str, threads: int | None) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    kind, _, index = device.partition(":")
    gpu = kind in ("auto", "cuda") and CUDA in runtime.get_available_providers()
    if kind not in ("auto", "cpu") and not gpu:
        raise InputError(f"this onnxruntime has no device {kind}. For cuda, install onnxruntime-gpu instead.")
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = threads or 0
    settings.log_severity_level = 4  # its errors are raised as well
    # Threads that spin between calls would take cores from the frame loop.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        providers = [(CUDA, {"device_id": int(index or 0)}), CPU] if gpu else [CPU]
        return runtime.InferenceSession(str(path), settings, providers=providers)
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(f"onnxruntime could not read it ({first_line(error)}).") from None


def fixed_side(side: Any) -> int | None:
    return side if isinstance(side, int) and side > 0 else None


def is_image(tensor: Any) -> bool:
    return "float" in tensor.type and len(tensor.shape) == 4 and fixed_side(tensor.shape[1]) in (3, None)


def describe(session: Any) -> str:
    """Its inputs and outputs, for a message."""
    inputs, outputs = (
        ", ".join(f"{each.name} {each.type} {each.shape}" for each in side)
        for side in (session.get_inputs(), session.get_outputs())
    )
    return f"Inputs: {inputs}\nOutputs: {outputs}"
