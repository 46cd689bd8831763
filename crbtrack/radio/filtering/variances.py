"""How the variance of one tag's errors divides into what is new in each reading, and what lasts.

The new part is measured by how far a reading lies from the line through its neighbours, which a steady walk
and the errors that belong to a place both leave alone.
"""

import numpy as np

from crbtrack.compiling import kernel
from crbtrack.radio.filtering.observations import Observation, since

LEAST_SHARE = 0.02  # of the variance, in each of its two parts: no model is exact
PRIOR_WHITE_SHARE = 0.6  # of the variance indoors, where the site does not say
EXCESS_FADING = 0.1  # errors beyond the stated ones come mostly from wrong values, and so last longer
SUCCESSIVE_S = 2.5  # three readings that span more than this differ by the walk, not only by noise
PRIOR_WORTH = 15.0  # of the stated variance, in readings
MOST_WORTH = 300.0  # readings remembered, so that a change of pocket or of place is followed
SPIKE_SQUARED_SIGMAS = 9.0
NEVER_S = -1e18  # finite, since compiled loops take no infinities
FIRST_S, LAST_S, FIRST_COUNT, LAST_COUNT, CHANGE, VALUE, PERSISTENT = range(7)  # of each channel's last two
FACTOR, USUAL_FACTOR, WORTH = range(3)  # on the stated white variance, lately and in the long run


class Variances:
    def __init__(self, channels: int) -> None:
        self._past = np.outer([NEVER_S, NEVER_S, 1, 1, 0, 0, 1], np.ones(channels))
        self._learnt = np.array([1.0, 1.0, PRIOR_WORTH])
        self.heard_s = self._past[LAST_S]
        self.values = self._past[VALUE]
        self.persistent = self._past[PERSISTENT]
        """Of each channel's latest reading."""

    def split(
        self,
        observation: Observation,
        change: np.ndarray,
        share: np.ndarray,
        spread: np.ndarray,
        excess: np.ndarray,
        fading: np.ndarray,
    ) -> np.ndarray:
        """The white and persistent variances (2, heard, 1). It also sets `fading`.

        `change` is each channel's since `values`. The heard ones have a stated persistent `share`, or NaN.
        """
        time_s, heard, values, counts, sigma, window_s = observation
        change = change[heard] / (sigma[heard] * spread)
        is_stated = share == share
        return _split(
            self._past,
            self._learnt,
            time_s,
            heard,
            values,
            counts,
            change,
            window_s is None,
            share,
            is_stated,
            excess,
            fading,
        )


@kernel
def _split(
    past: np.ndarray,
    learnt: np.ndarray,
    time_s: float,
    heard: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    change: np.ndarray,
    are_single: bool,
    share: np.ndarray,
    is_stated: np.ndarray,
    excess: np.ndarray,
    fading: np.ndarray,
) -> np.ndarray:
    stated, total, used = np.empty(len(heard)), 0.0, 0
    for h in range(len(heard)):
        own, count = past[:, heard[h]], counts[heard[h]]
        stated[h] = max(1 - share[h], LEAST_SHARE) if is_stated[h] else PRIOR_WHITE_SHARE
        if are_single and own[FIRST_S] > time_s - SUCCESSIVE_S and change[h] != 0:
            late = 1 - since(own[LAST_S], time_s) / max(since(own[FIRST_S], time_s), 1e-6)
            usual = (1 - late) ** 2 / own[FIRST_COUNT] + 1 / own[LAST_COUNT] + late**2 / count
            squared = ((1 - late) * own[CHANGE] - late * change[h]) ** 2 / (stated[h] * usual)
            if squared < SPIKE_SQUARED_SIGMAS * max(learnt[FACTOR], 1):
                total, used = total + squared, used + 1
        own[FIRST_S], own[FIRST_COUNT] = own[LAST_S], own[LAST_COUNT]
        own[LAST_S], own[LAST_COUNT], own[CHANGE], own[VALUE] = time_s, count, change[h], values[heard[h]]
    learnt[WORTH] += used
    learnt[FACTOR] += (total - used * learnt[FACTOR]) / min(learnt[WORTH], max(MOST_WORTH, len(heard)))
    learnt[USUAL_FACTOR] += (total - used * learnt[USUAL_FACTOR]) / min(learnt[WORTH], 20 * MOST_WORTH)
    parts = np.empty((2, len(heard), 1), np.float32)
    for h in range(len(heard)):
        channel, white = heard[h], stated[h] * learnt[FACTOR]
        lasting = max(share[h] if is_stated[h] else 1 - stated[h] * learnt[USUAL_FACTOR], LEAST_SHARE)
        beyond = excess[channel] * max(white, 1)
        past[PERSISTENT, channel] = lasting + beyond
        fading[channel] = (lasting + EXCESS_FADING * beyond) / (lasting + beyond)
        parts[0, h, 0], parts[1, h, 0] = white / counts[channel], lasting + beyond
    return parts
