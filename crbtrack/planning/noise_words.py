"""An anchor's noise in words, for the plan and for calibration's report alike.

Sigma is always the site file's `sigma`: the scale of the noise's law. Only for a Gaussian law is that also
the readings' standard deviation, so that is given beside it, and never under its name.
"""

import statistics
from collections.abc import Sequence

from crbtrack.radio.anchors import Anchor, moments
from crbtrack.radio.noise import GAUSSIAN, LosMixture, StudentT

UNITS = {"rss": "dB", "range": "m", "tdoa": "m", "aoa": "degrees", None: "units"}


def noise_words(alike: Sequence[Anchor]) -> str:
    """Of anchors of one kind."""
    noise, unit = alike[0].noise, UNITS[alike[0].kind]
    sigmas = [anchor.sigma or 0.0 for anchor in alike]
    sigma = statistics.median_low(sigmas)
    text = f"σ = {sigma:.3g} {unit}"
    if max(sigmas) > 1.01 * min(sigmas):
        text += f" (from {min(sigmas):.3g} to {max(sigmas):.3g} between anchors)"
    if noise == GAUSSIAN:
        return f"{text}, Gaussian."
    if isinstance(noise, LosMixture):
        side = "high" if noise.blocked_bias > 0 else "low"
        text += f" for {1 - noise.blocked_share:.0%} of the readings. The others come out {side}"
    elif isinstance(noise, StudentT):
        text += f", with heavy tails (Student-t, {noise.dof:.1f} degrees of freedom)"
    else:
        text += ", in a law of the site's own"
    return f"{text}, so all readings together scatter {moments(noise)[1]:.2g} times as widely as σ."
