"""Finding a lost tag: a filter that starts afresh competes for the last readings."""

import math
from collections import deque
from itertools import dropwhile
from typing import NamedTuple

from crbtrack.radio.filtering.likelihood import Evidence
from crbtrack.radio.filtering.particles import ParticleSet, Samples

LATELY_S, FEWEST_READINGS = 2.0, 8  # that a search replays
LOST_SHARE = 0.3  # of those readings left unexplained, at which the whole floor is searched
PAUSES_S = (1.0, 8.0)  # between searches: each that finds nothing better doubles the pause
REVIEWED_S, LONGEST_REVIEW_GAP_S = 6.0, 60.0  # time for a walker to show which excuse is the right one
JUMP_LOG_ODDS = -4.0  # against the filter having lost its tag
LEAST_SHARE = 0.01  # of the probability, for a challenger to be kept


class Past(NamedTuple):
    evidence: Evidence
    log_likelihood: float
    """Under all of the filter's hypotheses."""
    outliers: float

    @property
    def time_s(self) -> float:
        return self.evidence.observation.time_s


class Recovery:
    """It searches soon after many outliers. Now and then, while the fit is odd, it reviews a longer span:
    a faulty anchor, a large offset and a place outside the area can each be mistaken for another."""

    def __init__(self, particles: ParticleSet, time_s: float) -> None:
        self._particles, self._began_s, self._history = particles, time_s, deque[Past]()
        self._pause_s = PAUSES_S[0]
        self._next_search_s, self._next_review_s = time_s + self._pause_s, time_s + REVIEWED_S

    def challenge(self, latest: Past, is_odd: bool) -> Samples | None:
        """New particles, if they have earned some weight. That weight is of the whole posterior."""
        time_s, history = latest.time_s, self._history
        history.append(latest)
        while history[0].time_s <= time_s - REVIEWED_S and len(history) > FEWEST_READINGS:
            history.popleft()
        if is_odd and time_s >= self._next_review_s:
            self._next_review_s = time_s + min((time_s - self._began_s) / 2, LONGEST_REVIEW_GAP_S)
            return self._replay(list(history))
        if time_s < self._next_search_s or latest.outliers < 0.5:
            return None
        lately, count = list[Past](), 0
        for past in reversed(history):
            if past.time_s > time_s - LATELY_S or count < FEWEST_READINGS:
                lately.insert(0, past)
                count += len(past.evidence.observation.heard)
        if sum(past.outliers for past in lately) < max(LOST_SHARE * count, 2):
            return None
        found = self._replay(list(dropwhile(lambda past: past.outliers < 0.5, lately)))
        self._next_search_s = time_s + self._pause_s
        self._pause_s = PAUSES_S[0] if found else min(2 * self._pause_s, PAUSES_S[1])
        return found

    def _replay(self, history: list[Past]) -> Samples | None:
        challenger, log_odds = self._particles.anywhere(history[0].time_s), JUMP_LOG_ODDS
        for past in history:
            challenger.predict(past.time_s)
            log_odds += challenger.update(past.evidence)[1] - past.log_likelihood
        if (share := min((1 + math.tanh(log_odds / 2)) / 2, 1 - 1e-9)) < LEAST_SHARE:
            return None
        self._history.clear()
        challenger.predict(self._particles.time_s)
        return challenger.samples._replace(weights=challenger.weights * (share / challenger.weights.sum()))
