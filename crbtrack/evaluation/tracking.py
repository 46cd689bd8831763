"""The paper's scores for boxes: recall, the success plot with its AUC, and the precision plot."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.evaluation.track_rows import Boxes, View
from crbtrack.evaluation.wearers import Wearers, wearers_at
from crbtrack.geometry.boxes import iou
from crbtrack.io.starts_file import Start
from crbtrack.io.tables import identified
from crbtrack.radio.ids import Spellings

ON_PERSON_IOU = 0.1  # a box with less overlap is on someone or something else
SUCCESS_IOU = 0.5
PRECISION_PX = 20.0  # the field's convention (OTB)
GRACE_S = 1.0  # labellers disagree by about this much on when a person enters or leaves
NO_BOXES = Boxes(np.zeros(0), np.zeros(0), np.zeros((0, 4)), np.zeros(0, bool))

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TrackScores:
    """The first three arrays have an entry for each scored label. One with no box counts as a miss."""

    overlap: np.ndarray
    centre_error_px: np.ndarray
    tracked: np.ndarray
    wrong: np.ndarray
    """For each row reported as `tracked`: whether it is off the wearer."""

    @classmethod
    def pooled(cls, parts: Sequence["TrackScores"]) -> "TrackScores":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def auc(self) -> float:
        """The area under the success plot, which is exactly the mean overlap."""
        return float(self.overlap.mean())

    def success(self, thresholds: np.ndarray) -> np.ndarray:
        """The share of labels with an overlap above each threshold."""
        return 1 - np.searchsorted(np.sort(self.overlap), thresholds, "right") / len(self.overlap)

    def precision(self, thresholds_px: np.ndarray) -> np.ndarray:
        """The share of labels whose centre is found to within each threshold."""
        return np.searchsorted(np.sort(self.centre_error_px), thresholds_px, "right") / len(self.overlap)

    def summary(self) -> dict[str, float]:
        return {
            "auc": self.auc,
            "success": float((self.overlap > SUCCESS_IOU).mean()),
            "precision": float((self.centre_error_px <= PRECISION_PX).mean()),
            "recall": float((self.overlap >= ON_PERSON_IOU).mean()),
            "tracked": float(self.tracked.mean()),
            "wrong": float(self.wrong.mean()) if len(self.wrong) else 0.0,
            "labels": len(self.overlap),
        }


def score_tracks(
    runs: Mapping[str, Mapping[View, Boxes]],
    labels: Mapping[str, np.ndarray],
    wearers: Wearers | None = None,
    starts: Sequence[Start] = (),
) -> dict[str, TrackScores]:
    """Score named runs over the same labels: MOT rows by camera, less those flagged 0 or with id -1.

    A tag missing from `wearers` belongs to the person under its first box. Scoring begins after that box.
    """
    spelt = Spellings()
    labels = {camera: identified(rows, f"The labels of camera {camera!r}") for camera, rows in labels.items()}
    runs = {
        name: {(camera, spelt(tag)): boxes for (camera, tag), boxes in run.items()}
        for name, run in runs.items()
    }
    starts = [start._replace(tag=spelt(start.tag)) for start in starts]
    given = {spelt(tag): ids for tag, ids in (wearers or {}).items()}
    wearers = wearers_at([start for start in starts if start.tag not in given], labels) | given
    _check(runs, labels, wearers)
    clocks = _clocks(runs)
    parts: dict[str, list[TrackScores]] = {name: [] for name in runs}
    for camera, everyone in labels.items():
        for tag, ids in wearers.items():
            rows = everyone[np.isin(everyone[:, 1], list(ids))]
            rows = rows[np.argsort(rows[:, 0])]
            if len(twice := rows[1:, 0][np.diff(rows[:, 0]) == 0]):
                raise InputError(f"Camera {camera!r} has two labels for {tag!r} in frame {twice[0]:g}.")
            after = _first_frame(camera, [start for start in starts if start.tag == tag], clocks)
            grace = GRACE_S * clocks[camera][1] if camera in clocks else 0.0
            for name, run in runs.items():
                parts[name].append(_score(run.get((camera, tag), NO_BOXES), rows, after, grace))
    scores = {name: TrackScores.pooled(part) for name, part in parts.items()}
    if not all(len(score.overlap) for score in scores.values()):
        raise InputError("There is no label of a tag's wearer to score, after their first box.")
    return scores


def _score(boxes: Boxes, labels: np.ndarray, after_frame: float, grace_frames: float) -> TrackScores:
    _, labelled, found = np.intersect1d(labels[:, 0], boxes.frame, return_indices=True)
    truth, box = labels[labelled, 2:6], boxes.box[found]
    overlap, error_px = np.zeros(len(labels)), np.full(len(labels), np.inf)
    overlap[labelled] = iou(box, truth)
    error_px[labelled] = np.hypot(*(box[:, :2] - truth[:, :2] + (box[:, 2:] - truth[:, 2:]) / 2).T)
    tracked = np.isin(labels[:, 0], boxes.frame[boxes.tracked])
    reach = grace_frames + 0.01  # times in files are rounded
    first, end = np.searchsorted(labels[:, 0], [boxes.frame - reach, boxes.frame + reach])
    wrong, counts = first == end, labels[:, 6] != 0
    wrong[found] = (overlap[labelled] < ON_PERSON_IOU) & counts[labelled]
    scored = counts & (labels[:, 0] > after_frame)
    return TrackScores(overlap[scored], error_px[scored], tracked[scored], wrong[boxes.tracked])


def _clocks(runs: Mapping[str, Mapping[View, Boxes]]) -> dict[str, tuple[float, float]]:
    """For each camera with boxes in two frames or more: the time of frame 0, and the frame rate."""
    stamps: dict[str, list[tuple[float, float]]] = {}
    for run in runs.values():
        for (camera, _), boxes in run.items():
            stamps.setdefault(camera, []).extend((boxes.frame[end], boxes.time_s[end]) for end in (0, -1))
    clocks = {}
    for camera, pairs in stamps.items():
        (first, first_s), (last, last_s) = min(pairs), max(pairs)
        if last > first and last_s > first_s:
            fps = (last - first) / (last_s - first_s)
            clocks[camera] = first_s - first / fps, fps
    return clocks


def _first_frame(camera: str, starts: Sequence[Start], clocks: Mapping[str, tuple[float, float]]) -> float:
    """The frame of a tag's first box in this camera or, with none here, of the same moment in another."""

    def here(start: Start) -> float:
        if camera not in clocks or start.camera not in clocks:
            return start.frame
        (zero_s, fps), (own_zero_s, own_fps) = clocks[start.camera], clocks[camera]
        return round((zero_s + start.frame / fps - own_zero_s) * own_fps)

    return min(map(here, [start for start in starts if start.camera == camera] or starts), default=0)


def _check(
    runs: Mapping[str, Mapping[View, Boxes]], labels: Mapping[str, np.ndarray], wearers: Wearers
) -> None:
    cameras, tags = ({view[part] for run in runs.values() for view in run} for part in (0, 1))
    if cameras and not cameras & labels.keys():
        camera = next(iter(labels), "")
        raise InputError(f"No run has a box in camera {camera!r}. {suggest(camera, sorted(cameras))}")
    if not wearers:
        raise InputError(
            "Say which labelled person wears each tag, with --tag TAG=ID, --tags FILE or --starts FILE. "
            f"The tags are: {', '.join(map(repr, sorted(tags)[:16])) or '(none)'}."
        )
    if tags and not tags & wearers.keys():
        tag = next(iter(wearers))
        raise InputError(f"No run has a box for tag {tag!r}. {suggest(tag, sorted(tags))}")
    known = {int(label_id) for rows in labels.values() for label_id in np.unique(rows[:, 1])}
    for tag, ids in wearers.items():
        if unknown := set(ids) - known:
            raise InputError(f"No label has the id {min(unknown)}, which is given for tag {tag!r}.")
    for camera in sorted(labels.keys() - cameras):
        logger.warning("No run has a box in camera %r, so all of its labels count as missed.", camera)
    for camera in sorted(cameras - labels.keys()):
        logger.warning("Camera %r is not scored: it has no labels.", camera)
    for tag in sorted(tags - wearers.keys()):
        logger.warning("Tag %r is not scored: no label id is given for it.", tag)
