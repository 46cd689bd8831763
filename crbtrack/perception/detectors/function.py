"""The user's own function as a detector."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from crbtrack.errors import InputError
from crbtrack.perception.detections import detection_boxes
from crbtrack.perception.detectors.classes import PEOPLE, PLACEHOLDER
from crbtrack.perception.detectors.options import Options
from crbtrack.perception.detectors.protocol import image_size


class FunctionDetector:
    def __init__(self, function: Callable[[np.ndarray], Any], options: Options) -> None:
        self.function, self.options = function, options
        self.input_px = options.size
        self._turn = threading.Lock()  # most models, Ultralytics' among them, are not safe in threads

    def __call__(self, image: np.ndarray) -> np.ndarray:
        image_size(image)
        with self._turn:
            found = self.function(image.copy())  # it may draw on what it is given
            if found is None:
                raise InputError("The detector's function returned None. For nobody, return an empty list.")
            rows = detection_boxes(self._people_among(found) if hasattr(found, "xyxy") else found)
        return rows[rows[:, 4] >= (self.options.min_score or 0)]

    def _people_among(self, found: Any) -> Any:
        """A supervision.Detections may hold every class that its model knows."""
        chosen = self.options.person
        names = getattr(found, "data", {}).get("class_name")
        if not len(found.xyxy):
            return found
        if chosen is not None and chosen.isdecimal():
            if getattr(found, "class_id", None) is None:
                raise InputError(f"The detector's boxes have no class_id, so person={chosen} cannot be used.")
            return found[found.class_id == int(chosen)]
        if names is None:
            if chosen is not None:
                raise InputError(f"The detector's boxes have no class_name. Give a number, not {chosen!r}.")
            return found
        wanted = {chosen.lower()} if chosen else PEOPLE
        unnamed = [chosen is None and bool(PLACEHOLDER.fullmatch(str(name))) for name in names]
        return found[np.array([str(name).lower() in wanted for name in names]) | unnamed]
