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

    A factory may also make another library's tracker, such as `cv2.TrackerCSRT.create` or a class with
    `init` and `update`, if an entry point in `crbtrack.adapters` knows it: `adapt(make)` returns a Tracker,
    or None for a stranger.
    """
    source = _registered(choice) if isinstance(choice, str) else choice
    if not isinstance(source, type) and (isinstance(source, Tracker) or hasattr(source, "init")):
        name = type(source).__name__
        raise InputError(
            f"Each target needs its own tracker, so give a class or a function that makes one, not one "
            f"{name}: for example `{name}{'.create' * hasattr(source, 'create')}` or `lambda: {name}(...)`."
        )
    if not callable(source):
        raise InputError(f"Give a tracker's name or a function that makes one, not {choice!r}.")
    _check_options(choice if isinstance(choice, str) else getattr(source, "__name__", "own"), source, options)

    def make() -> Any:
        return source(**options)

    sample = make()
    if isinstance(sample, Tracker):
        return make
    # OpenCV's adapter takes anything with `init` and `update`, so those that know their tracker come first.
    entries = sorted(entry_points(group="crbtrack.adapters"), key=lambda entry: entry.name == "opencv")
    adapters = (entry.load() for entry in entries)
    adapt = next((adapt for adapt in adapters if adapt(make) is not None), None)
    if adapt is None:
        raise InputError(
            f"{type(sample).__name__} is not a tracker that crbtrack can steer: it needs "
            "`init(frame, box)` and `update(frame)`, or else `abilities`, `start`, `search` and `learn`."
        )
    return lambda: adapt(make)


def takes_option(choice: TrackerChoice, name: str) -> bool:
    source = _registered(choice) if isinstance(choice, str) else choice
    try:
        signature(source).bind_partial(**{name: None})
    except (TypeError, ValueError):  # compiled code may have no signature
        return False
    return True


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


def _registered(name: str) -> Callable[..., Any]:
    entries = entry_points(group="crbtrack.trackers", name=name.lower())
    if not entries:
        raise InputError(f"There is no tracker named {name!r}. {suggest(name, tracker_names())}")
    return next(iter(entries)).load()


def _check_options(name: str, source: Callable[..., Any], options: dict[str, Any]) -> None:
    try:
        signature(source).bind(**options)
    except ValueError:  # compiled code may have no signature
        pass
    except TypeError as error:
        known = ", ".join(signature(source).parameters) or "none"
        raise InputError(f"The {name} tracker: {error}. Its options are: {known}.") from None
