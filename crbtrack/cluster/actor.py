"""The process on a node that does one camera's work.

Ray sees only bytes, and never an exception, so no address or password can reach its logs.
"""

import gc
import logging
import os
import pickle
import traceback
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple

import shapely

from crbtrack.errors import InputError, SetupError
from crbtrack.geometry.camera import Camera
from crbtrack.screening import screened

if TYPE_CHECKING:
    from crbtrack.perception.video import VideoFrontEnd

MOST_NOTICES = 100  # that wait for the next answer

View = tuple[Camera, shapely.Geometry]
"""A camera in its frames' pixels, and the floor."""


class Recipe(NamedTuple):
    """What front ends are made of. Models are named, and each node loads its own."""

    tracker: str
    tracker_options: Mapping[str, str]
    detector: str | None
    detector_options: Mapping[str, str]
    model: str | None
    gallery_model: str | None
    """The name of the embedder whose vectors the centre's gallery holds, if there is a gallery."""
    is_live: bool
    folder: str
    """The centre's working folder, from which relative paths count."""
    version: str

    @property
    def has_model(self) -> bool:
        """A gallery with no model needs the built-in one."""
        return self.model is not None or self.gallery_model is not None

    def load(self) -> Callable[[Camera, shapely.Geometry], "VideoFrontEnd"]:
        if (own := version("crbtrack")) != self.version:
            raise SetupError(f"Its node has crbtrack {own}, and this computer {self.version}.")
        from crbtrack.perception.describing import crop_embedder
        from crbtrack.perception.steering import Steering
        from crbtrack.perception.tracker_registry import tracker_factory
        from crbtrack.perception.video import VideoFrontEnd

        with suppress(OSError):
            os.chdir(self.folder)
        make_tracker = tracker_factory(self.tracker, **self.tracker_options)
        steering = Steering.of(self.detector, self.detector_options, self.is_live) if self.detector else None
        embedder = crop_embedder(self.model) if self.has_model else None
        if embedder and self.gallery_model not in (None, embedder.name):
            raise InputError(
                f"{self.model} is the model {embedder.name!r} there, not {self.gallery_model!r}."
            )
        return lambda camera, area: VideoFrontEnd(camera, area, make_tracker, steering, embedder)


class CameraActor:
    """`start` makes its work, from a class and its arguments. Any other call is to a method of that work."""

    def __init__(self) -> None:
        os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # these three are as in the command's process
        bytes(2**24)
        gc.set_threshold(50_000)
        self._notices = _Notices()
        logging.getLogger("crbtrack").addHandler(self._notices)
        self._work: Any = None

    def call(self, message: bytes) -> bytes:
        """Answers with the result, any error, and the warnings that were logged since the last answer."""
        result = None
        failure: Exception | None = None
        try:
            method, arguments = pickle.loads(message)
            if method == "start":
                self._work = arguments[0](*arguments[1:])
            else:
                result = getattr(self._work, method)(*arguments)
        except (InputError, SetupError) as error:
            failure = InputError(str(error))
        except OSError as error:
            failure = InputError(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except Exception:
            failure = RuntimeError(f"In a camera's Ray actor:\n{screened(traceback.format_exc())}")
        return pickle.dumps((result, failure, self._notices.take()))


class _Notices(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._waiting = deque[str](maxlen=MOST_NOTICES)

    def emit(self, record: logging.LogRecord) -> None:
        self._waiting.append(record.getMessage())

    def take(self) -> list[str]:
        return [self._waiting.popleft() for _ in range(len(self._waiting))]
