"""From what the user names to a detector."""

import os
import re
from pathlib import Path
from typing import Any

from crbtrack.errors import InputError, file_path
from crbtrack.perception.detectors.function import FunctionDetector
from crbtrack.perception.detectors.options import parse_options
from crbtrack.perception.detectors.protocol import Detector, DetectorChoice

PICKLES = {".pt", ".pth", ".bin", ".ckpt", ".pkl", ".pickle"}
OTHER_FORMATS = {".engine", ".trt", ".tflite", ".pb", ".xml", ".weights", ".torchscript", ".mlpackage"}
PARTS_OF_A_FOLDER = {".safetensors", ".json"}
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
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
    path = Path(os.path.expanduser(file_path(choice)))  # noqa: PTH111  (Path's own raises for an unknown user)
    try:
        return _load_model(_source(choice, path), options)
    except InputError as error:
        raise InputError(f"{choice}: {error}") from None
    except OSError as error:
        raise InputError(f"{choice}: {error.strerror or error}.") from None


def _source(choice: str | Path, path: Path) -> str | Path:
    """An ONNX file, a folder, or the text of a name on the hub."""
    if isinstance(choice, str) and choice.startswith("hf:") and HUB_NAME.fullmatch(choice[3:]):
        return choice[3:]
    suffix = path.suffix.lower()
    if suffix in PICKLES and not path.is_dir():
        raise InputError(
            "such a file is a pickle, which can run code, so it is never read. Export it to ONNX with its "
            f"maker's tools; for Ultralytics: yolo export model={path.name} format=onnx dynamic=True"
        )
    if path.is_dir() or (path.is_file() and suffix == ".onnx"):
        return path
    if path.exists():
        if suffix in PARTS_OF_A_FOLDER:
            raise InputError("give the folder that it is in.")
        raise InputError("not an .onnx file. Export the model to ONNX, or give it as a function.")
    if isinstance(choice, Path) or suffix in {".onnx"} | OTHER_FORMATS | PARTS_OF_A_FOLDER:
        raise InputError("no such file or folder.")
    if not HUB_NAME.fullmatch(choice):
        raise InputError("no such file or folder, and not a Hugging Face model's OWNER/NAME.")
    if path.parent.is_dir():
        raise InputError(
            f"no such file in the folder {path.parent}. For a model on the hub, write hf:{choice}"
        )
    return choice


def _load_model(source: str | Path, options: dict[str, Any]) -> Detector:
    if isinstance(source, Path) and source.is_file():
        from crbtrack.perception.detectors.onnx_file import load_onnx

        return load_onnx(source, parse_options(options, (*NETWORK_OPTIONS, "layout"), "an ONNX file"))
    from crbtrack.perception.detectors.hugging_face import load_hugging_face

    allowed = (*NETWORK_OPTIONS, "precision")
    return load_hugging_face(source, parse_options(options, allowed, "a Hugging Face model"))
