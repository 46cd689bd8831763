"""What a vector says about each person in a gallery, as a log likelihood ratio that fades with age."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crbtrack.reid.appearance import ONE_CAMERA, same_person_log_ratio
from crbtrack.reid.calibration import (
    CAUTIOUS_LOG_RATIO,
    MAX_VECTORS,
    SHARPNESS,
    Calibration,
)
from crbtrack.reid.channel import same_channel_log_ratio
from crbtrack.reid.embedding import CSI, VIDEO, Embedder
from crbtrack.reid.gallery import Gallery, Kind
from crbtrack.reid.index import EmbeddingIndex
from crbtrack.reid.models import BuiltIn
from crbtrack.reid.whitening import MIN_PEOPLE, Whitening, enough_people

# A channel was seen to last a minute and to be gone in a day; clothes are changed overnight.
HALF_LIVES_S = {CSI: 30 * 60.0, VIDEO: 24 * 3600.0}
OTHER_SENSOR_WEIGHT = 0.02  # so that a person's vectors from the probe's own sensor decide, if there are any
TINY = 1e-30
RELEARN_GROWTH = 0.25  # of the vectors last learnt from
UNKNOWN_MODEL = ([0.2, 0.9], [-CAUTIOUS_LOG_RATIO, CAUTIOUS_LOG_RATIO])  # cosines of typical ReID networks


class Probe(NamedTuple):
    modality: str
    sensor: str
    vector: np.ndarray
    time_s: float
    """NaN if not known."""
    source: str = ""


class Comparison(NamedTuple):
    log_ratio: np.ndarray
    """For each of the gallery's people; exactly 0 for those with nothing to compare."""
    rows: list[tuple[EmbeddingIndex, np.ndarray]]
    """The similarity of each row of each index searched."""


@dataclass
class _Fit:
    """What has been learnt from an index, and how much it held then."""

    index: EmbeddingIndex
    trusted_added: int
    size: int
    calibrations: dict[str, Calibration | None] = field(default_factory=dict)
    stretch: float = 1.0
    """Of the colour descriptor's distances, to fit the one-camera curve: stills are less alike than clips."""


class Matcher:
    def __init__(self, gallery: Gallery, embedder: Embedder, half_lives_s: Mapping[str, float]) -> None:
        self.gallery, self.spaces, self.half_lives_s = gallery, embedder.spaces, half_lives_s
        self._built_in = isinstance(embedder, BuiltIn)
        self._fits: dict[Kind, _Fit] = {}
        self.video_calibration: Calibration | None = None
        """Of single similarities, learnt from a recording as a whole."""
        self.freshest = 0.0
        """The most that any comparison so far has counted for, from 0 to 1."""

    def kind(self, probe: Probe) -> Kind:
        return Kind(probe.modality, probe.sensor if self._built_in and probe.modality == CSI else "")

    def looks_ratio(self, similarity: float, same_camera: bool) -> float:
        """For two video vectors that are not in the gallery."""
        if self._built_in:
            return float(same_person_log_ratio(similarity, same_camera))
        return float(np.interp(similarity, *UNKNOWN_MODEL))

    def compare(self, probe: Probe) -> Comparison:
        """Each person is judged mostly on their fresh vectors from the probe's own sensor and modality."""
        count, sensors = len(self.gallery.people), self.gallery.sensors
        sensor = sensors.index(probe.sensor) if probe.sensor in sensors else -1
        total, total_weight, rows = np.zeros(count), np.full(count, TINY), []
        for kind, index in self.gallery.indexes.items():
            if self.spaces.get(kind.modality) != self.spaces[probe.modality]:
                continue
            calibration = self._calibration(kind, probe.modality)
            entries, similarity = index.entries, index.similarities(probe.vector)
            people, same_sensor = entries["person"].astype(np.intp), entries["sensor"] == sensor
            rows.append((index, similarity))
            scores = (
                SHARPNESS * similarity
                if calibration
                else self._unlearnt(kind, probe.modality, similarity, same_sensor, people)
            )
            if kind.sensor not in ("", probe.sensor) and _other_room(index, probe, scores):
                continue
            freshness = self._freshness(probe, kind, entries)
            self.freshest = max(self.freshest, float(freshness.max()))
            any_camera = (
                kind.modality == VIDEO and not self._built_in
            )  # a ReID model is made to cross cameras
            weights = freshness * np.where(same_sensor | any_camera, 1, OTHER_SENSOR_WEIGHT)
            weight, pooled, fresh = (
                np.bincount(people, weights * v, count) + TINY for v in (1, np.exp(scores), freshness)
            )
            score = np.log(pooled / weight)
            ratio = (calibration(score) if calibration else score) * fresh / weight
            weight = (weight - TINY) * (1 if kind.modality == probe.modality else OTHER_SENSOR_WEIGHT)
            total, total_weight = total + weight * ratio, total_weight + weight
        return Comparison(total / total_weight, rows)

    def _freshness(self, probe: Probe, kind: Kind, entries: np.ndarray) -> np.ndarray:
        """From 1 down to 0. Where either time is unknown, the age is the time since it was stored."""
        age_s = probe.time_s - entries["time_s"]
        age_s = np.abs(np.where(np.isnan(age_s), time.time() - entries["stored_s"], age_s), dtype=np.float32)
        half_life_s = min(self.half_lives_s[kind.modality], self.half_lives_s[probe.modality])
        return np.exp2(np.maximum(-age_s / half_life_s, -60))

    def _unlearnt(
        self, kind: Kind, modality: str, scores: np.ndarray, same_sensor: np.ndarray, people: np.ndarray
    ) -> np.ndarray:
        learnt = self.video_calibration if kind.modality == modality == VIDEO else None
        if not self._built_in:
            ratios = learnt(scores) if learnt else np.interp(scores, *UNKNOWN_MODEL)
            # Cosines across modalities run low, so until some are calibrated they rule nobody out.
            return ratios if kind.modality == modality else np.maximum(ratios, 0)
        if kind.modality == CSI:
            # In some rooms everybody looks alike. With two people known, that shows as a tie.
            ceiling = np.inf if (people != people[0]).any() else CAUTIOUS_LOG_RATIO
            return np.minimum(same_channel_log_ratio(scores), ceiling)
        ratios = same_person_log_ratio(scores, same_camera=False)
        near = 1 - (1 - scores[same_sensor]) * self._fits[kind].stretch
        ratios[same_sensor] = same_person_log_ratio(near, same_camera=True)
        return (ratios + learnt(scores)) / 2 if learnt else ratios  # either alone fails on some recordings

    def _calibration(self, kind: Kind, modality: str) -> Calibration | None:
        index, fit = self.gallery.indexes[kind], self._fits.get(kind)
        added = sum(other.trusted_added for other in self.gallery.indexes.values())
        if not fit or fit.index is not index or abs(added - fit.trusted_added) > RELEARN_GROWTH * fit.size:
            fit = self._fits[kind] = _Fit(index, added, int(index.entries["trusted"].sum()))
        if modality not in fit.calibrations:
            fit.calibrations[modality] = self._learn(kind, modality)
        return fit.calibrations[modality]

    def _learn(self, kind: Kind, modality: str) -> Calibration | None:
        index = self.gallery.indexes[kind]
        vectors, people, sensors = _trusted(index)
        if self._built_in and modality == VIDEO:  # on a small gallery, whitening colour names fewer people
            if (line := Calibration.of_pairs(vectors, people, sensors)) and line.slope:
                usual, here = 1 - np.interp(0, *ONE_CAMERA[::-1]), 1 + line.intercept / line.slope
                self._fits[kind].stretch = usual / np.clip(here, usual / 2, 2 * usual)
            return None
        if modality != kind.modality:
            if Kind(modality) not in self.gallery.indexes:
                return None
            probes, probe_people, _ = _trusted(self.gallery.indexes[Kind(modality)])
            enough = len(np.intersect1d(people, probe_people)) >= MIN_PEOPLE
            return Calibration.across(probes, probe_people, vectors, people) if enough else None
        enough = enough_people(people)
        index.use(Whitening.fit(vectors, people) if enough and self._built_in else None)
        if not enough:
            return None
        calibration = Calibration.within(vectors, people, whiten=self._built_in)
        return calibration.limited(vectors, people, sensors) if modality == VIDEO else calibration


def _trusted(index: EmbeddingIndex) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vectors that are fit to learn from, with their people and sensors, by person and then occasion."""
    rows = np.flatnonzero(index.entries["trusted"])
    entries = index.entries[rows]
    rows = rows[np.lexsort((entries["stored_s"], entries["sensor"], entries["person"]))][:MAX_VECTORS]
    return (
        index.vectors[rows],
        index.entries["person"][rows],
        index.entries["sensor"][rows],
    )


def _other_room(index: EmbeddingIndex, probe: Probe, ratios: np.ndarray) -> bool:
    """Another router's channels say nothing, for or against, unless the probe is like them."""
    return index.whitening.is_foreign(probe.vector) if index.whitening else bool(ratios.max() <= 0)
