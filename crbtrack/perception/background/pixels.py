"""The background model's loops over pixels."""

import numpy as np

from crbtrack.compiling import kernel

LEVELS, TINTS = 10, 7  # a colour's bin is its brightness and two tints
COLOURS = LEVELS * TINTS * TINTS
TINT_STEP = 0.075  # of the brightness: narrow, as most clothes are nearly grey
DARKNESS = 40.0  # added to a brightness before dividing by it, as dark pixels' tints are noise
UNKNOWN = -1.0  # the match of a pixel whose background has never been seen

MEMORY_S = 12.0  # follows clouds and shadows
QUIET_NOISE, LOUD_NOISE = 5.0**2, 22.0**2  # the range of a pixel's variance, in grey levels
LIGHT_TOLERANCE = 0.07  # of a pixel's brightness
SHADOW_MATCH, DEEPEST_SHADOW = 0.12, 0.55  # a darker pixel of the same tint may be a shadow
SETTLE_S = (0.6, 4.0)  # a change that is nobody and stays this long is background: sooner while that is young

f = np.float32  # a bare number would widen a loop to double precision


@kernel
def relight(
    small: np.ndarray,
    neutral: np.ndarray,
    gain: np.ndarray,
    variance: np.ndarray,
    elapsed_s: float,
    frame: np.ndarray,
    still_s: np.ndarray,
) -> None:
    moved = np.zeros(len(gain), f)
    for channel in range(3):
        raw, lit, tint = small[channel], frame[channel], neutral[channel]
        for i in range(len(gain)):
            value = f(raw[i]) * tint * gain[i]
            moved[i] += (value - lit[i]) * (value - lit[i])
            lit[i] = value
    for i in range(len(gain)):
        still_s[i] = (still_s[i] + f(elapsed_s)) * f(moved[i] < f(18) * variance[i])


@kernel
def compare_pixels(
    frame: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    age_s: np.ndarray,
    match: np.ndarray,
    colour: np.ndarray,
) -> None:
    blues, greens, reds = frame[0], frame[1], frame[2]
    mean_blues, mean_greens, mean_reds = mean[0], mean[1], mean[2]
    for i in range(len(match)):
        b, g, r = blues[i], greens[i], reds[i]
        level = (b + g + r) * f(1 / 3)
        scale = f(1 / TINT_STEP) / (level + f(DARKNESS))
        red = min(max((r - g) * scale + f(TINTS / 2), f(0)), f(TINTS - 1))
        blue = min(max((b - (r + g) * f(0.5)) * scale + f(TINTS / 2), f(0)), f(TINTS - 1))
        shade = min(np.sqrt(level * f(LEVELS**2 / 255)), f(LEVELS - 1))
        colour[i] = np.int32((np.floor(shade) * f(TINTS) + np.floor(red)) * f(TINTS) + blue)
    for i in range(len(match)):
        b, g, r = blues[i], greens[i], reds[i]
        mean_b, mean_g, mean_r = mean_blues[i], mean_greens[i], mean_reds[i]
        level, usual = (b + g + r) * f(1 / 3), (mean_b + mean_g + mean_r) * f(1 / 3)
        dimming, slack = (level + f(8)) / (usual + f(8)), f(LIGHT_TOLERANCE) * usual
        red, blue = r - g - (mean_r - mean_g) * dimming, b - g - (mean_b - mean_g) * dimming
        tint = (red * red + blue * blue) / (f(2) * variance[i])
        change = (level - usual) * (level - usual) / (variance[i] + slack * slack)
        shadow = f(SHADOW_MATCH) * _bell(tint) * f((dimming > f(DEEPEST_SHADOW)) & (dimming < f(1)))
        alike = max(_bell(change + tint), shadow)
        match[i] = alike if age_s[i] >= 0 else f(UNKNOWN)


@kernel
def _bell(squared: np.float32) -> np.float32:
    """About exp(-squared / 2), without the exponential that would stop the loop being vectorised."""
    value = f(1) / (f(1) + min(squared, f(200)) * f(1 / 16))
    value *= value
    value *= value
    return value * value


@kernel
def learn_pixels(
    frame: np.ndarray,
    mean: np.ndarray,
    free_s: np.ndarray,
    match: np.ndarray,
    still_s: np.ndarray,
    variance: np.ndarray,
    age_s: np.ndarray,
) -> None:
    rate, squared = np.empty(len(match), f), np.zeros(len(match), f)
    for i in range(len(match)):
        age, elapsed, still, matches = age_s[i], free_s[i], still_s[i], match[i] > f(0.02)
        settled = (age < 0) | (still > min(max(age, f(SETTLE_S[0])), f(SETTLE_S[1])))
        replaced = settled & (elapsed > 0) & (not matches)
        rate[i] = f(1) if replaced else f(matches) * elapsed / (abs(age) + f(2) * elapsed + f(1e-6))
        age_s[i] = f(SETTLE_S[0]) * f(age >= 0) if replaced else min(age + f(matches) * elapsed, f(MEMORY_S))
    for channel in range(3):
        lit, usual = frame[channel], mean[channel]
        for i in range(len(match)):
            difference = lit[i] - usual[i]
            usual[i] += rate[i] * difference
            squared[i] += difference * difference * f(1 / 3)
    for i in range(len(match)):
        change = f(0.5) * rate[i] * f(rate[i] < 1) * (min(squared[i], f(9) * variance[i]) - variance[i])
        variance[i] = min(max(variance[i] + change, f(QUIET_NOISE)), f(LOUD_NOISE))
