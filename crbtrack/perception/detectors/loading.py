"""From what the user names to a detector."""

from pathlib import Path
from typing import Any

from crbtrack.errors import InputError
from crbtrack.inference.sources import errors_naming, find_model
from crbtrack.perception.detectors.function import FunctionDetector
from crbtrack.perception.detectors.options import parse_options
from crbtrack.perception.detectors.protocol import Detector, DetectorChoice

FUNCTION_OPTIONS = ("min_score", "person", "size")
NETWORK_OPTIONS = (*FUNCTION_OPTIONS, "threads", "device")


def load_detector(choice: DetectorChoice, /, **options: Any) -> Detector:
    """A detector from an ONNX file, a Hugging Face name or folder, or a function from a BGR image to boxes.

    A detector, which is anything callable that has `input_px`, is returned as it is.
    The options are in docs/detectors.md.
    """
    if callable(choice) and not isinstance(choice, type):
        if not hasattr(choice, "input_px"):
            return FunctionDetector(choice, parse_options(options, FUNCTION_OPTIONS, "A function"))
        if options:
            raise InputError(f"This detector is already loaded, so it takes no {', '.join(options)}.")
        return choice  # type: ignore[return-value]
    if not isinstance(choice, str | Path) or not str(choice).strip():
        raise InputError(
            f"A detector is an ONNX file, a Hugging Face name or folder, or a function, not {choice!r:.60}."
        )
    with errors_naming(choice):
        how = f"for Ultralytics: yolo export model={Path(choice).name} format=onnx dynamic=True"
        return _load_model(find_model(choice, how), options)


def _load_model(source: str | Path, options: dict[str, Any]) -> Detector:
    if isinstance(source, Path) and source.is_file():
        from crbtrack.perception.detectors.onnx_file import load_onnx

        return load_onnx(source, parse_options(options, (*NETWORK_OPTIONS, "layout"), "an ONNX file"))
    from crbtrack.perception.detectors.hugging_face import load_hugging_face

    allowed = (*NETWORK_OPTIONS, "precision")
    return load_hugging_face(source, parse_options(options, allowed, "a Hugging Face model"))
