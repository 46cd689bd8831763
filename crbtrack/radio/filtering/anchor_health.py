"""Each anchor's record, from the residuals of all the tags that it hears."""

import logging
import math
from collections.abc import Sequence

import numpy as np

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
        self._ids, self._record, self._heard_s = ids, np.ones(channels), np.full(channels, -math.inf)
        self._is_faulty, self._has_recovered = np.zeros((2, channels), bool)
        self._usual = ORDINARY
        self.excess = np.zeros(channels)
        """The variance, in sigmas squared, of each anchor's errors beyond the stated ones."""

    @property
    def onset_per_s(self) -> np.ndarray:
        return ONSET_PER_S + RELAPSE_PER_S * (np.maximum(self._record - self._usual, 0) / WORST) ** 2

    @property
    def faulty(self) -> list[str]:
        """The ids of the anchors that are being left out."""
        return [id_ for id_, is_faulty in zip(self._ids, self._is_faulty, strict=False) if is_faulty]

    def note(self, time_s: float, heard: np.ndarray, squared: np.ndarray) -> None:
        """The squared residuals, in sigmas, of a tag for which some place fits most anchors."""
        rate = np.minimum(np.abs(time_s - self._heard_s[heard]) / MEMORY_S, 1 / MEMORY_READINGS)
        self._record[heard] += rate * (np.minimum(squared, WORST) - self._record[heard])
        self._heard_s[heard], record = time_s, self._record[heard]
        others = np.sort(self._record[np.abs(time_s - self._heard_s) < MEMORY_S])
        common = others[math.ceil(len(others) * (1 - MOST_FAULTY)) - 1] - ORDINARY_FOR_MANY
        self.excess[heard] = np.maximum(record - ORDINARY, max(HIDDEN_BY_FIT * common, 0))
        self._usual = ORDINARY + max(common, 0)
        was = self._is_faulty[heard]
        self._is_faulty[heard] = now = record > self._usual * np.where(was, 1, FAULTY / ORDINARY)
        # Once each: a loose cable would fill the log.
        for channel in heard[(now != was) & ~self._has_recovered[heard]].tolist() if self._ids else ():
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
