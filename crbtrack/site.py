"""A site: its floor, anchors and cameras. It is built step by step, so any part may be missing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from crbtrack.errors import InputError, suggest
from crbtrack.geometry.building import Building, Floor
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.anchors import Anchor, model_of
from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.motion import WALKING, Motion
from crbtrack.radio.radio_map import RadioMap
from crbtrack.radio.solver import Solver


@dataclass
class Origin:
    """A site's file as this program last read or wrote it, to notice what others have changed since."""

    path: Path
    text: str = field(repr=False)


@dataclass(frozen=True, eq=False)
class Site:
    polygon: shapely.Polygon | None = None
    anchors: tuple[Anchor, ...] = ()
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    tag_height_m: float = 1.0
    own_model: MeasurementModel | None = None
    """The user's own model, with a channel for each anchor, in place of the one that the anchors describe."""
    unfinished_cameras: Mapping[str, str] = field(default_factory=dict)
    """What each partly calibrated camera lacks."""
    name: str = "the site"
    """Begins each message about it: the file's path, if it came from one."""
    motion: Motion = WALKING
    """How the tags mostly move. The filter also allows for walking and for standing still."""
    position_sigma_m: float = 1.0
    """Of a commercial system's position that comes with none."""
    radio_map: RadioMap | None = None
    region_scale: float = 1.0
    """Multiplies the axes of the filter's regions, so that they hold the tag as often as they say."""
    clock_offsets_s: Mapping[str, float] = field(default_factory=dict)
    """By camera: add this to a frame's time to get the readings' time."""
    building: Building = field(default_factory=Building)
    default_anchor: Anchor | None = None
    """`[radio]` alone: what an anchor that is yet to be placed would be."""
    assets: Mapping[str, float] = field(default_factory=dict)
    """The height of each tag that is on a thing, and so never claims a person."""
    origin: Origin | None = None
    sources: tuple[Mapping[str, Any], ...] = ()
    """The keys of each `[[source]]` table, which says how to read a system's messages."""
    only_floor: str | None = None
    """Set by `on_floor`."""

    def __post_init__(self) -> None:
        if self.radio_map is not None and self.radio_map.offset.shape[1] != len(self.anchors):
            raise InputError(f"{self.name}: the radio map is for other anchors. Give radio_map=None.")

    @property
    def floors(self) -> tuple[Floor, ...]:
        """The `[[floor]]`s, or the `[area]` as one, or none yet."""
        if self.building.floors or self.polygon is None:
            return tuple(one for one in self.building.floors if self.only_floor in (None, one.id))
        return (Floor(None, self.polygon, picture=self.building.picture),)

    @cached_property
    def sheet(self) -> Sheet:
        if not self.floors:
            raise InputError(f"{self.name}: this needs the floor's outline, [area] polygon_m.")
        return Sheet(self.floors, self.building)

    @property
    def area(self) -> shapely.Geometry:
        """Where people can be. Like the places that `model` and `solver` work with, it is on the `sheet`."""
        return self.sheet.area

    def on_floor(self, floor: str | None = None) -> "Site":
        """One floor as a site of its own, on the plan, with the views of its cameras. All anchors hear it."""
        own = self.floors[self.sheet.storey_of(floor)]
        site = replace(self, polygon=own.polygon, only_floor=own.id)
        if len(self.floors) > 1:
            ids = [id_ for id_ in self.cameras if self.view(id_).floor == own.id]
            site = replace(site, cameras={id_: self.cameras[id_] for id_ in ids}, radio_map=None)
        return replace(site, cameras={id_: site.view(id_) for id_ in site.cameras})

    def view(self, camera_id: str) -> Camera:
        """The camera on the `sheet`, with what walls leave it to see."""
        camera = self.camera(camera_id)
        if camera not in self._views:
            self._views[camera] = self.sheet.view(camera) if self.floors else camera
        return self._views[camera]

    def plan_views(self) -> dict[str, Camera]:
        """Each camera over the plan, with its own floor at z = 0."""
        views = {id_: view for one in self.floors for id_, view in self.on_floor(one.id).cameras.items()}
        return {**self.cameras, **views}

    @cached_property
    def _views(self) -> dict[Camera, Camera]:
        return {}

    @cached_property
    def model(self) -> MeasurementModel:
        if self.own_model is not None:
            return self.own_model
        if not self.anchors:
            raise InputError(f"{self.name}: this needs the anchors, an [[anchor]] table for each.")
        try:
            return model_of(self.anchors, self.tag_height_m, self.sheet if self.floors else None)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.model, self.area)

    @cached_property
    def least_squares(self) -> Solver:
        """The paper's solver (Eq. 9), whatever the noise law. `solver` is the maximum-likelihood one."""
        anchors = tuple(anchor.as_gaussian() for anchor in self.anchors)
        return self.solver if anchors == self.anchors else replace(self, anchors=anchors).solver

    @cached_property
    def channels(self) -> dict[str, int]:
        """Each anchor's index, by id."""
        return {anchor.id: channel for channel, anchor in enumerate(self.anchors)}

    @cached_property
    def windows_s(self) -> np.ndarray:
        """Each channel's `window_s`."""
        return np.array([anchor.window_s for anchor in self.anchors] or np.zeros(self.model.size))

    def camera(self, camera_id: str) -> Camera:
        if camera_id in self.unfinished_cameras:
            raise InputError(f"{self.name}: camera {camera_id!r} lacks {self.unfinished_cameras[camera_id]}.")
        if not self.cameras and not self.unfinished_cameras:
            raise InputError(
                f"{self.name}: no camera {camera_id!r}. Add it with `crbtrack calibrate auto` or `calibrate "
                "extrinsics`, or write a [[camera]] with id, size_px, fov_deg, position_m, heading_deg and "
                "tilt_deg."
            )
        if camera_id not in self.cameras:
            raise InputError(f"{self.name}: no camera {camera_id!r}. {suggest(camera_id, self.cameras)}")
        return self.cameras[camera_id]
