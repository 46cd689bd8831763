"""An adapter for the user's own checkout of visionml/pytracking, which is GPL and has no package."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any
from unittest.mock import patch

from crbtrack_trackers.pytracking.adapter import EcoAdapter, PyTrackingAdapter
from crbtrack_trackers.pytracking.checkout import import_eco
from crbtrack_trackers.pytracking.weights import fill, has_vgg_layer, read_weights

__all__ = ["PyTracking", "adapt"]

_LOCK = Lock()  # cameras may start their trackers in different threads


class PyTracking(EcoAdapter):
    """The checkout's ECO with its default parameters, on ResNet-18's weights."""

    def __init__(self, checkout: str | Path, weights: str | Path) -> None:
        paths = Path(checkout).expanduser().resolve(), Path(weights).expanduser().absolute()
        _network(*paths)  # so that a bad path fails now
        super().__init__(partial(_make_eco, *paths))


def adapt(make: Callable[[], Any]) -> PyTrackingAdapter | None:
    """Wrap a function that builds one of pytracking's trackers. None for a stranger."""
    kind = type(make())
    if not any(base.__module__.startswith("pytracking.tracker.") for base in kind.__mro__):
        return None
    return (EcoAdapter if kind.__name__ == "ECO" else PyTrackingAdapter)(make)


@cache
def _network(checkout: Path, path: Path) -> Any:
    """One network serves every target, as ECO never changes it."""
    eco, weights = import_eco(checkout), read_weights(path)
    network = eco.network(["vggconv1" if has_vgg_layer(weights) else "conv1", "layer3"])
    fill(network, weights, path)
    return network


def _make_eco(checkout: Path, weights: Path) -> Any:
    eco, network = import_eco(checkout), _network(checkout, weights)
    parameters = eco.parameters()
    (feature,) = parameters.features.features
    parameters.use_gpu = feature.use_gpu = False
    feature.output_layers = network.output_layers
    feature.net_path = str(weights)  # with a relative path, it would write its settings into the checkout
    tracker = eco.tracker(parameters)
    with _LOCK, patch.object(eco.features, "resnet18_vggmconv1", return_value=network):
        tracker.initialize_features()
    return tracker
