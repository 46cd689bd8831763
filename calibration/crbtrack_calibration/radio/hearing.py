"""How often, and how far, each anchor hears a tag. The planner needs both."""

from typing import Any

import numpy as np

from crbtrack.site import Site
from crbtrack_calibration.radio.samples import SURVEY, Samples, groups

LEAST_OUT_OF_RANGE = 0.1  # of the pairs of anchor and second, for hearing to have clearly faded
MOST_PAIRS = 1_000_000


def fit_hearing(site: Site, samples: Samples) -> list[dict[str, Any]]:
    """Each anchor's `rate_hz` and, if hearing fades with distance, `range_m`."""
    keys: list[dict[str, Any]] = [{} for _ in site.anchors]
    walked = samples[samples.stretch != SURVEY]
    if not len(walked):
        return keys
    second = groups(walked.stretch, walked.time_s // 1)
    walked, second = walked[second < MOST_PAIRS // len(keys)], second[second < MOST_PAIRS // len(keys)]
    counts, xy = np.zeros((second.max() + 1, len(keys))), np.zeros((second.max() + 1, 2))
    np.add.at(counts, (second, walked.anchor), 1)
    xy[second] = site.sheet.plan(walked.xy_m)
    distance_m = np.linalg.norm(xy[:, None] - [anchor.position_m[:2] for anchor in site.anchors], axis=-1)
    for kind in {anchor.kind for anchor in site.anchors}:
        alike = np.flatnonzero(
            np.array([anchor.kind == kind for anchor in site.anchors]) & counts.any(axis=0)
        )
        if not len(alike):
            continue
        order = np.argsort(distance_m[:, alike], axis=None)
        heard = counts[:, alike].ravel()[order]
        last = np.argmax(np.cumsum(heard - heard[: len(heard) // 4 + 1].mean() / 2))  # where it has halved
        faded = last < (1 - LEAST_OUT_OF_RANGE) * len(heard)
        range_m = float(distance_m[:, alike].ravel()[order[last]]) if faded else np.inf
        for channel in alike:
            near = counts[distance_m[:, channel] <= range_m, channel]
            keys[channel] = {"rate_hz": float(near.mean() if near.any() else heard[: last + 1].mean())}
            keys[channel] |= {"range_m": range_m} if faded else {}
    return keys
