"""Each anchor's record, from the residuals of all the tags that it hears."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from crbtrack.compiling import kernel
from crbtrack.radio.filtering.variances import NEVER_S

MEMORY_S, MEMORY_READINGS = 15.0, 20  # an anchor's record covers at least this much of both
# Mean squared residuals, in sigmas: what chance explains, a fault, and the most that one reading counts for.
ORDINARY, FAULTY, WORST = 1.7, 6.0, 25.0
# When more of the anchors than this are past that, all are doubted.
MOST_FAULTY, ORDINARY_FOR_MANY = 0.34, 1.3
HIDDEN_BY_FIT = 3.0  # the errors' variance over the residuals', since a position moves to suit them
ONSET_PER_S, RELAPSE_PER_S = 1e-4, 0.3  # of a fault: in a sound anchor, and in one with the worst record

logger = logging.getLogger(__name__)


class AnchorHealth:
    """Each filter leaves out the readings that it finds faulty. This keeps each anchor's record for all.

    `ids` are for the messages; with none, nothing is said.
    """

    def __init__(self, channels: int, ids: Sequence[str] = ()) -> None:
        self._ids, self._record, self._heard_s = ids, np.ones(channels), np.full(channels, NEVER_S)
        self._is_faulty, self._has_recovered = np.zeros((2, channels), bool)
        self.onset_per_s = np.full(channels, ONSET_PER_S)
        self.excess = np.zeros(channels)
        """The variance, in sigmas squared, of each anchor's errors beyond the stated ones."""

    @property
    def faulty(self) -> list[str]:
        """The ids of the anchors that are being left out."""
        return [id_ for id_, is_faulty in zip(self._ids, self._is_faulty, strict=False) if is_faulty]

    def note(self, time_s: float, heard: np.ndarray, squared: np.ndarray) -> None:
        """The squared residuals, in sigmas, of a tag for which some place fits most anchors."""
        squared = np.asarray(squared, float)
        changed = _note(
            time_s,
            heard,
            squared,
            self._record,
            self._heard_s,
            self.excess,
            self.onset_per_s,
            self._is_faulty,
        )
        # Once each: a loose cable would fill the log.
        for channel in heard[changed & ~self._has_recovered[heard]].tolist() if self._ids else ():
            self._has_recovered[channel] = not self._is_faulty[channel]
            if self._is_faulty[channel]:
                logger.warning(
                    "Anchor %r disagrees with the others, and is left out for as long as it does. "
                    "It may be stuck, moved or blocked, or have another's id.",
                    self._ids[channel],
                )
            else:
                logger.warning(
                    "Anchor %r agrees with the others again, and is back in use.", self._ids[channel]
                )


@kernel
def _note(
    time_s: float,
    heard: np.ndarray,
    squared: np.ndarray,
    record: np.ndarray,
    heard_s: np.ndarray,
    excess: np.ndarray,
    onset_per_s: np.ndarray,
    is_faulty: np.ndarray,
) -> np.ndarray:
    """Returns which of the heard anchors have become faulty, or sound."""
    for h, channel in enumerate(heard):
        rate = min(abs(time_s - heard_s[channel]) / MEMORY_S, 1 / MEMORY_READINGS)
        record[channel] += rate * (min(squared[h], WORST) - record[channel])
        heard_s[channel] = time_s
    # The record that the worst `MOST_FAULTY` of the anchors lately heard exceed. Only a bad one matters.
    bad, count, lately = np.empty(len(record)), 0, 0
    for channel in range(len(record)):
        if abs(time_s - heard_s[channel]) < MEMORY_S:
            bad[count], lately = record[channel], lately + 1
            count += record[channel] > ORDINARY_FOR_MANY
    common, worse = 0.0, lately - math.ceil(lately * (1 - MOST_FAULTY))
    for one in bad[: count * (count > worse)]:
        rank = 0
        for other in bad[:count]:
            rank += other >= one
        if rank > worse:
            common = max(common, one - ORDINARY_FOR_MANY)
    usual, changed = ORDINARY + common, np.empty(len(heard), np.bool_)
    for channel in range(len(record)):
        onset_per_s[channel] = ONSET_PER_S + RELAPSE_PER_S * (max(record[channel] - usual, 0.0) / WORST) ** 2
    for h, channel in enumerate(heard):
        excess[channel], was = max(record[channel] - ORDINARY, HIDDEN_BY_FIT * common), is_faulty[channel]
        is_faulty[channel] = record[channel] > usual * (1 if was else FAULTY / ORDINARY)
        changed[h] = is_faulty[channel] != was
    return changed
