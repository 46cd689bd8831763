"""OpenCV's trackers, and any others with their `init` and `update`, made steerable."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box
from crbtrack.opencv import cv2, require_contrib
from crbtrack_trackers.opencv.adapter import OpenCvTracker
from crbtrack_trackers.opencv.kinds import KINDS, PLAIN, UNSTEERABLE
from crbtrack_trackers.opencv.plain import PlainTracker, check_calls, is_plain

__all__ = ["Boosting", "Csrt", "DaSiamRpn", "Kcf", "Mil", "Nano", "Vit", "adapt"]


def adapt(make: Callable[[], Any]) -> OpenCvTracker | None:
    """Wrap `cv2.TrackerCSRT.create` or the like, or a class with the same two calls. None for a stranger."""
    sample = make()
    if not is_plain(sample):
        return None
    name = type(sample).__name__.removeprefix("legacy_")
    is_opencvs = type(sample).__module__.partition(".")[0] == "cv2"
    if is_opencvs and name in UNSTEERABLE:
        raise InputError(f"OpenCV's {name} cannot be steered: {UNSTEERABLE[name]}. Try cv2.TrackerCSRT.")
    if make() is sample:
        raise InputError(f"The function must make a new {name} each time, as each target needs its own.")
    if is_opencvs and name in KINDS:
        return OpenCvTracker(KINDS[name], make)
    check_calls(sample)
    return OpenCvTracker(PLAIN, lambda: PlainTracker(make()))


def _create(name: str, **settings: Any) -> Any:
    parameters = getattr(cv2, f"{name}_Params")()
    for key, value in settings.items():
        setattr(parameters, key, value)
    return getattr(cv2, name).create(parameters)


class _Classic(OpenCvTracker):
    def __init__(self, name: str, **when_steered: float) -> None:
        require_contrib(name)
        super().__init__(KINDS[name], partial(_create, name), partial(_create, name, **when_steered))


class Csrt(_Classic):
    def __init__(self) -> None:
        # The fusion decides when it is lost, and the scout or the geometry how large it is.
        super().__init__("TrackerCSRT", psr_threshold=0.0, number_of_scales=3, scale_step=1.0001)


class Kcf(_Classic):
    def __init__(self) -> None:
        super().__init__("TrackerKCF", detect_thresh=0.0)  # the fusion decides when it is lost


class Mil(_Classic):
    def __init__(self) -> None:
        super().__init__("TrackerMIL", samplerSearchWinSize=14.0)  # the scout does the far search


class Boosting(OpenCvTracker):
    def __init__(self) -> None:
        require_contrib("legacy")
        super().__init__(KINDS["TrackerBoosting"], cv2.legacy.TrackerBoosting.create)


class _Network(OpenCvTracker):
    def __init__(self, name: str, **weights: str | Path) -> None:
        require_contrib(name)
        for option, path in weights.items():
            if not Path(path).is_file() or Path(path).suffix.lower() != ".onnx":
                raise InputError(f"{path}: no such .onnx file, for {name}'s {option}.")
        files = {option: str(path) for option, path in weights.items()}
        super().__init__(KINDS[name], partial(_create, name, **files))
        try:  # weights for another network load well, and fail only when they are run
            trial, frame = self._make(), np.zeros((64, 64, 3), np.uint8)
            trial.init(frame, Box(16, 16, 32, 32).rounded())
            trial.update(frame)
        except cv2.error as error:
            cause = " ".join(str(error).split())
            raise InputError(
                f"{', '.join(files.values())}: not weights that {name} can run. {cause}"
            ) from None


class Nano(_Network):
    def __init__(self, backbone: str | Path, neckhead: str | Path) -> None:
        super().__init__("TrackerNano", backbone=backbone, neckhead=neckhead)


class Vit(_Network):
    def __init__(self, net: str | Path) -> None:
        super().__init__("TrackerVit", net=net)


class DaSiamRpn(_Network):
    def __init__(self, model: str | Path, kernel_cls1: str | Path, kernel_r1: str | Path) -> None:
        super().__init__("TrackerDaSiamRPN", model=model, kernel_cls1=kernel_cls1, kernel_r1=kernel_r1)
