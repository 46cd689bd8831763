"""Person detectors, and running them on parts of a frame. A back end is imported when a model needs it."""

from crbtrack.perception.detectors.crops import Window
from crbtrack.perception.detectors.loading import load_detector
from crbtrack.perception.detectors.protocol import Detector, DetectorChoice
from crbtrack.perception.detectors.windows import cost, detect_in

__all__ = ["Detector", "DetectorChoice", "Window", "cost", "detect_in", "load_detector"]
