"""The errors that last, which each hypothesis of where a tag is carries in one column of an `errors` array.

The rows are the tag's offsets and their variances, perhaps a trail of past places, and then a *slot* of
three for each anchor lately heard: its shadowing in units of its own deviation, the variance of that, and
the chance of a fault. A tag therefore costs the same in a large building as in a small one.
"""

import math
from typing import NamedTuple

import numpy as np

from crbtrack.compiling import kernel
from crbtrack.radio.filtering.anchor_health import AnchorHealth
from crbtrack.radio.filtering.error_model import POSITIONS, ErrorModel
from crbtrack.radio.filtering.observations import since
from crbtrack.radio.motion import WALKING

FIRST_FAULT_CHANCE = 0.03  # of each anchor, before it is heard: site files have mistakes
RECOVERY_S = 30.0  # how long a fault is expected to last
OFFSET_CHANCES = (0.7, 0.2, 0.1)  # of the error model's three sizes
STIR_M_S = 0.04  # shadowing changes with no step taken, as if at this speed: a body turns, somebody passes
TRAIL_POINTS = 6  # past places that stand for a receiver's averaging window
ROOMY_SLOTS, DISUSED_S = (
    32,
    8.0,
)  # once there are so many, an anchor that is silent this long gives up its own
ONE = np.float32(1)


class Slots(NamedTuple):
    """Of the channels that were heard at one time."""

    indices: np.ndarray
    fresh: list[tuple[int, float]]
    """Those that have just been given to their channel, each with its prior chance of a fault."""


class ErrorStates:
    """One tag's. The slices name the rows."""

    def __init__(self, known: ErrorModel, health: AnchorHealth, window_s: float) -> None:
        self._known, self._window_s = known, window_s
        # A system's x and y are not two anchors, of which one might fail while the other holds.
        self._may_fail = known.model is not POSITIONS
        self._onset_per_s = health.onset_per_s if self._may_fail else np.zeros(known.model.size)
        kinds = len(known.offset_sigmas)
        self.first = first = 2 * kinds + 2 * TRAIL_POINTS * (window_s > 0)
        self.offset = slice(kinds)
        self.offset_variance = slice(kinds, 2 * kinds)
        self.trail = slice(2 * kinds, first)
        self.shadow, self.shadow_variance, self.fault = (slice(first + row, None, 3) for row in range(3))
        self.channels, self._slots = np.zeros(0, np.intp), np.full(known.model.size, -1)
        """Each slot's channel."""
        self.speed_m_s = WALKING.speed_m_s
        """The tag's mean speed over all hypotheses, which the filter keeps up to date."""
        self.correlation_m = known.correlation_m
        self.fading, self.windows_s = np.ones(known.model.size), np.zeros(known.model.size)
        """By channel: a factor on how fast its shadowing fades, and its receiver's averaging time."""

    def prior(self, count: int, rng: np.random.Generator | None = None) -> np.ndarray:
        """Errors of which nothing is known yet. With `rng`, the columns share out the sizes of offset."""
        errors = np.zeros((self.first + 3 * len(self.channels), count), np.float32)
        sizes = rng.choice(3, count, p=OFFSET_CHANCES) if rng else [1]
        errors[self.offset_variance] = self._known.offset_sigmas[:, sizes] ** 2
        errors[self.shadow_variance], errors[self.fault] = 1, self._first_fault(self.channels)[:, None]
        return errors

    def assign(self, heard: np.ndarray, silent_s: np.ndarray) -> Slots:
        """Give each heard channel a slot. `silent_s` is by channel, and 0 for these."""
        slots, fresh = self._slots[heard], []
        for index in (slots < 0).nonzero()[0].tolist():
            channel, slot = heard[index], len(self.channels)
            if slot >= ROOMY_SLOTS and (own_s := silent_s[self.channels]).max() > DISUSED_S + self._window_s:
                slot = int(own_s.argmax())
                self._slots[self.channels[slot]], self.channels[slot] = -1, channel
            else:
                self.channels = np.concatenate((self.channels, (channel,)))
            self._slots[channel] = slots[index] = slot
            fresh.append((slot, float(self._first_fault(channel))))
        return Slots(slots, fresh)

    def opened(self, errors: np.ndarray, slots: Slots, above: int = 0) -> np.ndarray:
        """`errors`, with the fresh slots added or cleared. Every holder must call this before each update.

        The holder may keep some rows of its own `above` them.
        """
        if (missing := above + self.first + 3 * len(self.channels) - len(errors)) > 0:
            errors = np.concatenate([errors, np.zeros((missing, errors.shape[1]), np.float32)])
        for slot, fault in slots.fresh:
            row = above + self.first + 3 * slot
            errors[row], errors[row + 1], errors[row + 2] = 0, 1, fault
        return errors

    def predict(self, errors: np.ndarray, span_s: tuple[float, float], step_m: np.ndarray) -> None:
        """Let time pass, in which each hypothesis moved by `step_m` (2, n)."""
        elapsed_s, known = since(*span_s), self._known
        _age(
            errors,
            self.first,
            self.channels,
            step_m,
            elapsed_s,
            float(self.speed_m_s),
            float(self.correlation_m),
            self.fading,
            self.windows_s,
            self._onset_per_s,
            known.offset_drift,
        )
        if self._window_s:
            trail, every_s = errors[self.trail], self._window_s / TRAIL_POINTS
            for _ in range(min(int(span_s[1] // every_s - span_s[0] // every_s), TRAIL_POINTS)):
                trail[2:], trail[:2] = trail[:-2].copy(), step_m / 2
            trail -= np.tile(step_m, (TRAIL_POINTS, 1))

    def _first_fault(self, channels: np.ndarray) -> np.ndarray:
        return 1 - (1 - FIRST_FAULT_CHANCE * self._may_fail) / (1 + self._onset_per_s[channels] * RECOVERY_S)


@kernel
def _age(
    errors: np.ndarray,
    first: int,
    channels: np.ndarray,
    step_m: np.ndarray,
    elapsed_s: float,
    speed_m_s: float,
    correlation_m: float,
    fading: np.ndarray,
    windows_s: np.ndarray,
    onset_per_s: np.ndarray,
    drift: np.ndarray,
) -> None:
    count, stir = errors.shape[1], (STIR_M_S * elapsed_s) ** 2
    # Three quarters by the tag's speed: by each one's own, the mere size of the errors would pick among them.
    common = ((speed_m_s * elapsed_s) ** 2 + stir) ** (3 / 8) / correlation_m
    decay = np.empty(count, np.float32)
    for n in range(count):
        decay[n] = common * math.sqrt(math.sqrt(math.sqrt(step_m[0, n] ** 2 + step_m[1, n] ** 2 + stir)))
    for kind in range(len(drift)):
        for n in range(count):
            errors[len(drift) + kind, n] += drift[kind] * elapsed_s
    for slot in range((len(errors) - first) // 3):
        channel, row = channels[slot], first + 3 * slot
        shadow, variance, fault = errors[row], errors[row + 1], errors[row + 2]
        # A running mean's shadowing cannot change faster than its window is refilled.
        pace, lag = np.float32(fading[channel]), np.float32(windows_s[channel] / max(elapsed_s, 1e-9))
        rate = onset_per_s[channel] + 1 / RECOVERY_S
        stays = np.float32(math.exp(-rate * elapsed_s))
        begins = np.float32((1 - stays) * onset_per_s[channel] / rate)
        for n in range(count):
            x = pace * decay[n] / (ONE + decay[n] * lag)
            # exp(-x) by its series, which the processor does for many at once.
            kept = ONE / (
                ONE + x * (ONE + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24))))
            )
            shadow[n] *= kept
            variance[n] = ONE + (variance[n] - ONE) * kept * kept
            fault[n] = fault[n] * stays + begins
