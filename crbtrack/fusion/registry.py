"""Finding a tracker by name, or accepting the user's own."""

from collections.abc import Callable
from importlib.metadata import entry_points
from inspect import signature
from typing import Any

from crbtrack.errors import InputError, suggest
from crbtrack.fusion.protocol import Tracker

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
