"""Twins: two targets that stay closer than bodies can are one person."""

import math
from collections.abc import Collection

import numpy as np

from crbtrack.fusion.track_bank import XY, Target, TrackBank
from crbtrack.geometry.boxes import iou

SAME_OVERLAP, BODY_M, TWINS_S = 0.4, 0.45, 0.6  # boxes and places this close, for this long, are one person


def merge_twins(bank: TrackBank, elapsed_s: float, wearers: Collection[int]) -> list[tuple[int, int, float]]:
    """Dismiss one of each pair, and return those confusions. A wearer, or the older, is kept."""
    crowded, confusions = set(), []
    for first, second in _close_pairs(bank.mean[:, XY]):
        older, younger = bank.targets[first], bank.targets[second]
        if _are_told_apart(older, younger):
            continue
        if not iou(*bank.boxes(younger.seen_last_by, np.array([first, second]), bank.time_s)) > SAME_OVERLAP:
            continue
        crowded.add(younger.id)
        kept, dropped = (younger, older) if younger.id in wearers else (older, younger)
        if younger.crowded_s > TWINS_S and dropped.id not in wearers:
            dropped.existence = -math.inf
            confusions.append((dropped.id, kept.id, 1.0))
    for target in bank.targets:
        target.crowded_s = max(target.crowded_s + (elapsed_s if target.id in crowded else -elapsed_s), 0)
    return confusions


def _close_pairs(xy_m: np.ndarray) -> list[tuple[int, int]]:
    """The rows, in order, that are closer than bodies can be, by a sweep along x."""
    places, pairs = sorted((x, y, row) for row, (x, y) in enumerate(xy_m.tolist())), []
    for index, (x, y, row) in enumerate(places):
        for later in range(index + 1, len(places)):
            other_x, other_y, other = places[later]
            if other_x - x >= BODY_M:
                break
            if math.hypot(other_x - x, other_y - y) < BODY_M:
                pairs.append((min(row, other), max(row, other)))
    return sorted(pairs)


def _are_told_apart(one: Target, other: Target) -> bool:
    """Whether a user's tracker has given each an id of its own."""
    return any(
        own.source_id is not None and camera in other.cameras and other.cameras[camera].source_id is not None
        for camera, own in one.cameras.items()
    )
