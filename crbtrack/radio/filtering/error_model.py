"""What is known of the errors of a site's readings, before any one tag is heard."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from crbtrack.geometry.floor import grid_points
from crbtrack.radio.anchors import FARTHEST_SIGMAS, model_of, moments
from crbtrack.radio.filtering.loss_table import LossTable
from crbtrack.radio.filtering.predicting import by_channel
from crbtrack.radio.mixed import Mixed
from crbtrack.radio.models import FunctionModel, MeasurementModel
from crbtrack.radio.noise import Noise, StudentT

if TYPE_CHECKING:
    from crbtrack.site import Site

CORRELATION_M = 3.0  # of indoor shadowing, where the site does not say
POSITIONS = FunctionModel(lambda xy_m: xy_m, 2, 1.0, StudentT(6.0))  # a commercial system's
# Standard deviations of a tag's own offset: one like the site's, another of its make, and a stranger.
OFFSETS_DB, OFFSETS_SIGMAS, FARTHEST_OFFSET_M = (0.4, 3.0, 10.0), (0.1, 0.5, 3.0), 2.0
OFFSET_DRIFT = {"rss": 3.0**2 / 1500, "range": 0.05**2 / 600}  # variance a second: a pocket; a warming chip
SLOPE_NODES = 100
PER_SIGMA = 100.0  # entries in the table of a density


class ErrorModel:
    """For a site's anchors, or for its `positions`. Arrays have an entry for each channel."""

    def __init__(self, site: "Site", positions: bool, height_m: float | None = None) -> None:
        site = site if height_m is None else replace(site, tag_height_m=height_m)
        self.model = POSITIONS if positions else site.model
        self.is_the_sites = not positions and site.own_model is None
        """Whether the model is the one that the site file describes."""
        self.sheet, self.open_model, self.losses = site.sheet, self.model, None
        """The model less the walls' and slabs' loss, and a table of that."""
        if self.is_the_sites and site.sheet.obstacles:
            self.open_model = model_of(site.anchors, site.tag_height_m, site.sheet, is_open=True)
            self.losses = LossTable(
                site.sheet, np.array([a.position_m for a in site.anchors]), site.tag_height_m
            )
        self.radio_map = None if positions else site.radio_map
        anchors, size = () if positions else site.anchors, self.model.size
        laws = [self.radio_map.noise if self.radio_map else _law_of(self.model, n) for n in range(size)]
        distinct = list(dict.fromkeys(laws))
        self.densities = np.array([_tabled(law) for law in distinct])
        self.laws = np.array([distinct.index(law) for law in laws])
        """A table of each noise law's density, and each channel's index into those."""
        self.moments = np.array([moments(law) for law in laws], np.float32)
        self.deviation = self.moments[:, 1].astype(float)
        self.persistent_share = np.array([a.persistent_share for a in anchors] or [None] * size, float)
        """NaN where the site does not say."""
        self.correlation_m = float(
            np.median([a.correlation_m or CORRELATION_M for a in anchors] or CORRELATION_M)
        )
        self.places_m = np.array([anchor.position_m[:2] for anchor in anchors]).reshape(-1, 2)
        self.kinds = kinds = np.array(
            [anchor.kind for anchor in anchors] if self.is_the_sites else [""] * size
        )
        self.is_rss, self.is_tdoa = kinds == "rss", kinds == "tdoa"
        self.has_tdoa, self.is_all_rss = bool(self.is_tdoa.any()), bool(self.is_rss.all())
        self.needs_place = bool(self.radio_map or (self.losses and not self.is_all_rss))
        """Whether the size of the errors depends on where the tag is."""
        shifted = [kind for kind in ("rss", "range") if kind in kinds]
        self.offset_channels = np.array(shifted, str)[:, None] == kinds
        """(kinds, channels): where each of a tag's own offsets applies."""
        self.offset_kinds = np.array([shifted.index(kind) if kind in shifted else -1 for kind in kinds])
        self.offset_sigmas = np.reshape([self._offset_sigmas(kind) for kind in shifted], (-1, 3))
        self.offset_drift = np.array([OFFSET_DRIFT[kind] for kind in shifted])
        boxes = [area.envelope for area in site.sheet.areas]
        nodes = np.vstack([grid_points(box, math.sqrt(box.area / SLOPE_NODES)) for box in boxes])
        self.slope = np.median(np.hypot(*self.open_model.linearise(nodes)[1]), axis=0).astype(np.float32)
        """How much a reading usually changes over a metre."""
        self.is_reference = self.is_tdoa & (self.slope == 0)
        self.precision_m = float(np.min(self.model.sigma / (self.slope + 1e-9)))
        """Of the best channel's reading."""

    def predicted(
        self, model: MeasurementModel, channels: np.ndarray, xy_m: np.ndarray, loss_factor: float
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The readings (channels, n) here, and the loss in them. `model` is the open one, cut down."""
        predicted = by_channel(model, self.sheet, xy_m)
        if self.radio_map:
            predicted += self.radio_map.offset.take(self.radio_map.cells(xy_m), axis=0).T[channels]
        if not self.losses:
            return predicted, None
        loss_db = self.losses.at(xy_m, channels, loss_factor)
        predicted -= loss_db if self.is_all_rss else loss_db * self.is_rss[channels, None]
        return predicted, loss_db

    def _offset_sigmas(self, kind: str) -> np.ndarray:
        if kind == "rss":
            return np.array(OFFSETS_DB)
        sigma_m = np.median(self.model.sigma[self.kinds == kind])
        return np.maximum(sigma_m * np.array(OFFSETS_SIGMAS), [0, 0, FARTHEST_OFFSET_M])


@lru_cache(maxsize=64)
def _tabled(law: Noise) -> np.ndarray:
    z = np.linspace(-FARTHEST_SIGMAS, FARTHEST_SIGMAS, round(2 * FARTHEST_SIGMAS * PER_SIGMA) + 1)
    density = np.exp(np.maximum(law.log_density(z), -40))
    return (density / np.trapezoid(density, z)).astype(np.float32)


def _law_of(model: MeasurementModel, channel: int) -> Noise:
    while isinstance(model, Mixed):
        model, channels = next((part, at) for part, at in model.parts if channel in at)
        channel = channels.tolist().index(channel)
    return model.noise


error_model = lru_cache(maxsize=16)(ErrorModel)
