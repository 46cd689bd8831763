"""Finding a tracker by name, or accepting the user's own."""

import math
from collections.abc import Callable
from importlib.metadata import entry_points
from inspect import signature
from typing import Any

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.search_region import SearchRegion
from crbtrack.perception.tracker import Candidate, Tracker

TrackerFactory = Callable[[], Tracker]
TrackerChoice = str | Callable[..., Any]


def tracker_names() -> list[str]:
    """Every tracker in the `crbtrack.trackers` entry-point group."""
    return sorted(entry_points(group="crbtrack.trackers").names)


def tracker_factory(choice: TrackerChoice, **options: Any) -> TrackerFactory:
    """Resolve a name or a factory, and make one tracker now, so that a bad choice fails at once.

    A factory may also make another library's tracker, such as `cv2.TrackerCSRT.create`, if an entry point
    in `crbtrack.adapters` knows it: `adapt(make)` returns a Tracker, or None for a stranger.
    """
    source = _registered(choice, options) if isinstance(choice, str) else choice
    if not callable(source):
        raise InputError(f"Give a tracker's name or a function that makes one, not {choice!r}.")

    def make() -> Any:
        return source(**options)

    sample = make()
    if isinstance(sample, Tracker):
        return make
    adapters = (entry.load() for entry in entry_points(group="crbtrack.adapters"))
    adapt = next((adapt for adapt in adapters if adapt(make) is not None), None)
    if adapt is None:
        raise InputError(
            f"{type(sample).__name__} is not a tracker that crbtrack can steer: "
            "it needs `abilities`, `start`, `search` and `learn`."
        )
    return lambda: adapt(make)


def checked_search(tracker: Tracker, image: np.ndarray, region: SearchRegion | None) -> list[Candidate]:
    """The tracker may be the user's own. A match with a NaN or no size is no match; scores are 0 to 1."""
    answer = tracker.search(image, region)
    try:
        found = [(Box(*map(float, box)), float(score)) for box, score in answer]
    except (TypeError, ValueError):
        raise InputError(
            f"{type(tracker).__name__}.search must return a list of Candidate(box, score), "
            f"not {answer!r:.80}."
        ) from None
    return [
        Candidate(box, min(max(score, 0.0), 1.0))
        for box, score in found
        if all(map(math.isfinite, (*box, score))) and min(box.size) > 0
    ]


def _registered(name: str, options: dict[str, Any]) -> Callable[..., Any]:
    entries = entry_points(group="crbtrack.trackers", name=name.lower())
    if not entries:
        raise InputError(f"There is no tracker named {name!r}. {suggest(name, tracker_names())}")
    source = next(iter(entries)).load()
    try:
        signature(source).bind(**options)
    except TypeError as error:
        known = ", ".join(signature(source).parameters) or "none"
        raise InputError(f"The {name} tracker: {error}. Its options are: {known}.") from None
    return source
