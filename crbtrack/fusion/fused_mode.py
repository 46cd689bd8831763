"""The fused mode: it gives each camera's input to that camera's front end, and steps the engine."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from crbtrack.errors import InputError
from crbtrack.fusion.engine import Engine
from crbtrack.fusion.mode import CameraInput, ParallelMap
from crbtrack.fusion.recognition import Recognition
from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.smoother import Smoother
from crbtrack.perception.protocol import RemoteFrontEnd
from crbtrack.perception.tracker_registry import TrackerFactory
from crbtrack.radio.tags import TagRegistry
from crbtrack.site import Site

if TYPE_CHECKING:
    from crbtrack.perception.steering import Steering
    from crbtrack.reid.embedding import Embedder


class FusedMode:
    def __init__(
        self,
        site: Site,
        tags: TagRegistry,
        make_tracker: TrackerFactory | None,
        each: ParallelMap,
        level: float,
        smoother: Smoother | None,
        steering: "Steering | None",
        remote: Mapping[str, RemoteFrontEnd],
        embedder: "Embedder | None",
        recognition: Recognition | None,
    ) -> None:
        self._steering, self._remote, self._embedder = steering, remote, embedder
        self._site, self._make_tracker, self._level = site, make_tracker, level
        self._front_ends: dict[str, Any] = {}
        self._has_own_tracks: dict[str, bool] = {}
        waits = make_tracker or any(one.waits for one in remote.values())
        has_model = embedder is not None or any(one.has_model for one in remote.values())
        self.engine = Engine(
            site, self._front_ends, tags, each if waits else map, smoother, has_model, recognition
        )
        if make_tracker:  # slow to import, so before a live run's first frame
            import crbtrack.perception.video  # noqa: F401

    def step(self, time_s: float, inputs: list[CameraInput]) -> list[Track]:
        for camera, front_end in self._remote.items():  # first, so that the next requests build on them
            for report in front_end.collect():
                self.engine.receive(camera, report)
        due = [one.camera for one in inputs if self._feed(one, time_s) or one.first_boxes]
        first_boxes = {one.camera: one.first_boxes for one in inputs if one.first_boxes}
        return self.engine.step(time_s, [one.camera for one in inputs], due, first_boxes)

    def locations(self) -> list[Location]:
        return self.engine.locations(self._level)

    def camera_faults(self) -> dict[str, str]:
        lost = {camera: one.fault for camera, one in self._remote.items() if one.fault}
        return {camera: fault for camera, fault in (self.engine.camera_faults | lost).items() if fault}

    def _feed(self, given: CameraInput, time_s: float) -> bool:
        """Returns whether the front end has something to report."""
        name, has_tracks = given.camera, given.tracks is not None
        if self._has_own_tracks.setdefault(name, has_tracks) != has_tracks:
            raise InputError(f"Give camera {name!r} either frames or your own tracks, throughout a run.")
        if name not in self._front_ends:
            self._front_ends[name] = self._front_end(name, has_tracks)
        if has_tracks:
            self._front_ends[name].feed(given.tracks)
            return True
        return self._front_ends[name].feed(given.image, time_s, given.detections)

    def _front_end(self, camera: str, has_tracks: bool) -> Any:
        # Own tracks need no OpenCV.
        if has_tracks:
            from crbtrack.perception.own_tracks import OwnTracksFrontEnd

            return OwnTracksFrontEnd(self._site.camera(camera))
        if remote := self._remote.get(camera):
            remote.begin(self._site.camera(camera), self._site.area)
            return remote
        from crbtrack.perception.video import VideoFrontEnd

        assert self._make_tracker
        return VideoFrontEnd(
            self._site.camera(camera), self._site.area, self._make_tracker, self._steering, self._embedder
        )
