"""Any noise law as a table of parabolas, so that compiled loops can use a user's own as well."""

import numpy as np

from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.noise import Gaussian
from crbtrack.radio.solving.plane import inner

GAUSSIAN_LAW = -1  # in place of a table's index: it needs none
HALF, BEND_SIGMAS = 1024, 8.0  # knots on each side, half of them within this of zero
_SHARES = np.arange(1 - HALF, HALF) / HALF
KNOTS = BEND_SIGMAS * _SHARES / (1 - abs(_SHARES))  # 0.008 apart at zero, and out to 8,000 sigmas


def tabulate(model: MeasurementModel) -> np.ndarray:
    """Pieces (laws, 2 HALF, 4): a knot, and the cost's value, slope and half curvature from there.

    There is one law, one for each channel, or none for Gaussian noise. The outer pieces are straight.
    """
    if isinstance(model.noise, Gaussian):
        return np.zeros((0, 2 * HALF, 4))
    z = np.tile(KNOTS[:, None], model.size)
    with np.errstate(all="ignore"):
        cost = np.nan_to_num(-model.noise.log_density(z), nan=1e12, posinf=1e12).T
        if (cost == cost[0]).all():
            cost = cost[:1]
        slope = np.nan_to_num(model.noise.score(z), posinf=0, neginf=0).T[: len(cost)]
    bend = (np.diff(cost) / np.diff(KNOTS) - slope[:, :-1]) / np.diff(KNOTS)
    pieces = np.stack(np.broadcast_arrays(KNOTS, cost, slope, np.pad(bend, ((0, 0), (0, 1)))), axis=-1)
    pieces[..., 1] -= cost.min(axis=1, keepdims=True)
    return np.concatenate([pieces[:, :1] * (1, 1, 1, 0), pieces], axis=1)


@inner
def cost_and_score(laws: np.ndarray, law: int, z: float) -> tuple[float, float]:
    """The negative log density above its least, and its derivative."""
    piece = min(max(int(HALF + HALF * z / (abs(z) + BEND_SIGMAS)), 0), 2 * HALF - 1)
    past, slope, bend = z - laws[law, piece, 0], laws[law, piece, 2], laws[law, piece, 3]
    return laws[law, piece, 1] + past * (slope + past * bend), slope + 2 * past * bend
