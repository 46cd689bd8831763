"""Readings at known places, from walks and surveys, dealt into folds so that each can be held out."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.readings_file import check_one_clock, read_readings, read_survey_rows, read_truth
from crbtrack.io.times import show_span
from crbtrack.radio.averaging import path_times_s
from crbtrack.radio.readings import Positions, Readings
from crbtrack.site import Site

FOLDS, FEWEST_STRETCHES = 8, 3
STRETCH_S = 60.0  # much longer than errors persist, so a stretch learns little from its neighbours
LONGEST_TRUTH_GAP_S = 30.0  # between marks on a straight leg; across a longer gap the path is unknown
SPOT_M, SPOT_SHARE = 0.5, 0.3  # readings within a spot share about this much of their error
SHARED_S = 10.0  # a walker's errors that are further apart share next to nothing
SURVEY = -1


class Walk(NamedTuple):
    """One tag's readings, and where it really was on the plan, on the same clock."""

    readings: Readings
    truth: Positions


class Survey(NamedTuple):
    """Readings, or their means, at measured points (n, 2) on the sheet."""

    xy_m: np.ndarray
    anchor: np.ndarray
    value: np.ndarray


@dataclass(frozen=True, eq=False)
class Samples:
    path_m: np.ndarray
    """(n, points, 2): where the tag was through each reading's window. One point if none has a window."""
    anchor: np.ndarray
    value: np.ndarray
    window_s: np.ndarray
    time_s: np.ndarray
    stretch: np.ndarray
    """Which piece of which walk, or SURVEY."""
    fold: np.ndarray
    """The fit that leaves it out; negative if none does."""
    weight: np.ndarray
    """Less than 1 where the tag lingered."""

    @classmethod
    def unfolded(cls, path_m: np.ndarray, anchor: np.ndarray, value: np.ndarray) -> "Samples":
        """For a quick fit, with nothing held out."""
        zeros = np.zeros(len(value), int)
        return cls(path_m, anchor, value, zeros, zeros, zeros, zeros, zeros + 1.0)

    @property
    def xy_m(self) -> np.ndarray:
        """The one place that stands for each reading: the middle of its path."""
        return self.path_m[:, self.path_m.shape[1] // 2]

    def __len__(self) -> int:
        return len(self.value)

    @property
    def layers(self) -> int:
        """A fit for each fold, which leaves it out, and a last one that uses everything."""
        return int(self.fold.max()) + 2

    @property
    def are_means(self) -> bool:
        """Whether they all come from a survey that has one value for each point and anchor."""
        return bool(len(self) and (self.stretch == SURVEY).all() and np.median(self.weight) > 1)

    def held_out(self, values: np.ndarray) -> np.ndarray:
        """From (layers, samples), each sample's value in the layer that did not see it."""
        return values[self.fold, np.arange(len(self))]

    def __getitem__(self, rows: np.ndarray) -> "Samples":
        return Samples(*(getattr(self, field.name)[rows] for field in fields(self)))


def read_walks(readings_path: str | Path, truth_path: str | Path, site: Site) -> list[Walk]:
    """A walk for each tag that is in both files."""
    readings, truth = read_readings(readings_path, site), read_truth(truth_path, site)
    if not isinstance(readings, Readings):
        raise InputError(
            f"{readings_path}: these are positions. Give the raw readings first, then the truth."
        )
    check_one_clock({readings_path: readings, truth_path: truth})
    walks = [Walk(rows, own) for tag, rows in readings.by_tag() if len(own := truth.only(tag))]
    if not walks:
        raise InputError(
            f"{readings_path} and {truth_path} have no tag in common: "
            f"{', '.join(readings.tags[:5]) or 'none'} against {', '.join(truth.tags[:5]) or 'none'}."
        )
    if not any(len(_known(walk, site)) for walk in on_sheet(site, walks)):
        raise InputError(
            f"{readings_path} runs {show_span(*readings.time_s[[0, -1]])}, and "
            f"{truth_path} {show_span(*truth.time_s[[0, -1]])}. They need one clock, and "
            f"a true position at least every {LONGEST_TRUTH_GAP_S:g} s, also through any reading's window_s."
        )
    return walks


def read_survey(path: str | Path, site: Site) -> Survey:
    return Survey(*read_survey_rows(path, site))


def on_sheet(site: Site, walks: Sequence[Walk]) -> list[Walk]:
    """Cut wherever they change storey, since no straight line joins two storeys of the sheet."""
    if len(site.floors) == 1:
        return list(walks)
    pieces = []
    for readings, truth in walks:
        truth = truth.on_sheet(site.sheet)
        changes = np.flatnonzero(np.diff(site.sheet.storeys(truth.xy_m))) + 1
        for rows in np.split(np.arange(len(truth)), changes) if len(truth) else ():
            began_s, ended_s = truth.time_s[rows[[0, -1]]]
            pieces.append(Walk(readings.between(np.nextafter(began_s, -np.inf), ended_s), truth[rows]))
    return pieces


def gather(site: Site, walks: Sequence[Walk], survey: Survey | None) -> Samples:
    """Walks, `on_sheet`, are held out a stretch at a time; a survey's points only if there is no walk."""
    known = [(rows, walk.truth) for walk in walks if len(rows := _known(walk, site))]
    total_s = sum(np.ptp(rows.time_s) for rows, _ in known)
    stretch_s = max(min(STRETCH_S, total_s / FEWEST_STRETCHES), 1e-3)
    paths, parts, first = [], [], 0
    for rows, truth in known:
        pieces = max(round(np.ptp(rows.time_s) / stretch_s), 1)
        ends_s = np.linspace(rows.time_s[0], rows.time_s[-1], pieces + 1)[1:-1]
        stretch = first + np.unique(ends_s.searchsorted(rows.time_s), return_inverse=True)[1]
        window_s = rows.windows_s(site.windows_s)
        paths.append(truth.at(path_times_s(rows.time_s, window_s)))
        parts.append((rows.anchor, rows.value, window_s, rows.time_s, stretch, stretch % FOLDS))
        first = stretch[-1] + 1
    if survey is not None:
        point = np.unique(survey.xy_m, axis=0, return_inverse=True)[1].ravel()
        marks = np.full(len(point), SURVEY)
        fold = marks if known else np.random.default_rng(0).permutation(len(point))[point] % FOLDS
        paths.append(survey.xy_m[:, None])
        parts.append((survey.anchor, survey.value, np.zeros(len(point)), np.zeros(len(point)), marks, fold))
    if not parts:
        raise InputError(
            "There is nothing to calibrate with: give --walk READINGS TRUTH, --survey FILE or both."
        )
    points = max(path.shape[1] for path in paths)
    path_m = np.concatenate([np.broadcast_to(path, (len(path), points, 2)) for path in paths])
    anchor, value, window_s, time_s, stretch, fold = map(np.concatenate, zip(*parts, strict=True))
    return _weighed(Samples(path_m, anchor, value, window_s, time_s, stretch, fold, np.ones(len(value))))


def groups(*columns: np.ndarray) -> np.ndarray:
    """A number for each row, the same for rows that agree in every column."""
    group = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, codes = np.unique(column, return_inverse=True)
        group = np.unique(group * len(values) + codes, return_inverse=True)[1]
    return group


def new_share(errors: np.ndarray, batch: np.ndarray) -> float:
    """How much of an independent reading each is worth, by batch means. The errors are in sigmas."""
    errors = np.clip(errors, -2, 2)
    sums = np.bincount(batch, errors)
    return min(float(errors @ errors / (sums @ sums + 1e-12)), 1.0)


def _weighed(samples: Samples) -> Samples:
    visit = groups(samples.stretch, samples.anchor, *(samples.xy_m // SPOT_M).T)
    counts = np.bincount(visit)[visit]
    means = (samples.stretch == SURVEY) & (counts == 1)
    return replace(samples, weight=1 / np.where(means, SPOT_SHARE, 1 + (counts - 1) * SPOT_SHARE))


def _known(walk: Walk, site: Site) -> Readings:
    """The readings for which the truth says where the tag was, through the whole of any window."""
    readings, truth = walk
    if len(truth) < 2:
        return readings[:0]
    began_s = readings.time_s - readings.windows_s(site.windows_s)
    inside = (began_s >= truth.time_s[0]) & (readings.time_s <= truth.time_s[-1])
    stayed = np.hypot(*np.diff(truth.xy_m, axis=0).T) < 0.01
    followed = (np.diff(truth.time_s) <= LONGEST_TRUTH_GAP_S) | stayed
    first, last = truth.time_s[1:-1].searchsorted([began_s, readings.time_s])
    gaps_before = np.append(0, np.cumsum(~followed))
    return readings[inside & (gaps_before[last + 1] == gaps_before[first])]
