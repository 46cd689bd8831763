"""From weighted particles to a few Gaussians: one for each room, or more for a curved or split cloud."""

import math

import numpy as np

from crbtrack.compiling import helper, kernel
from crbtrack.geometry.crossing import free_shares, storey_of

MOST_ROOMS, STRAYS = 8, 0.01  # that a tag may be in; of the probability, left over
NODES = 15  # of a tree of three halvings: a ring round one anchor is drawn as eight arcs
WORTH_SPLITTING = 0.55  # two ellipses replace one if they cover less than this share of its area
LEAST_PART = 0.015  # of the probability: anything less is a few stray particles
FEWEST_PARTICLES = 12  # in effect, for an ellipse of their own
ONE_HUMP = 1.9  # anything with one hump has a kurtosis less its squared skewness of 1.8 or more
CURVED = 0.3  # of the variance across a cloud, that a parabola explains
WEIGHT = 4  # a cloud's rows are the state's, and then the weights


@kernel
def gaussians(
    state: np.ndarray, weights: np.ndarray, walls: np.ndarray, frame: tuple[int, float, float, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their chances, means and covariances."""
    cloud, whole = np.empty((5, len(weights))), 0.0
    found = first = int(whole)  # numba would compile all that follows twice for a literal 0
    for n in range(len(weights)):
        cloud[0, n] = state[0, n]
        cloud[1, n] = state[1, n]
        cloud[2, n] = state[2, n]
        cloud[3, n] = state[3, n]
        whole += weights[n]
    for n in range(len(weights)):
        cloud[WEIGHT, n] = weights[n] / whole + 1e-100
    most, covered = MOST_ROOMS * NODES, 0.0
    chances, means, covariances = np.empty(most), np.empty((most, 4)), np.empty((most, 4, 4))
    for _ in range(MOST_ROOMS):
        end = _gather_room(cloud, first, walls, frame) if len(walls) or frame[3] > 1 else len(weights)
        last = _split(cloud, first, end, chances, means, covariances, found)
        for part in range(found, last):
            covered += chances[part]
        found, first = last, end
        if covered > 1 - STRAYS or end == len(weights):
            break
    for part in range(found):
        chances[part] /= covered
    return chances[:found], means[:found], covariances[:found]


@helper
def _gather_room(
    cloud: np.ndarray, first: int, walls: np.ndarray, frame: tuple[int, float, float, int]
) -> int:
    """From `first` on, bring forward the particles in sight of the middle one. Returns where they end."""
    x, y, weights, along = cloud[0][first:], cloud[1][first:], cloud[WEIGHT][first:], cloud[frame[0]][first:]
    sums, storeys, likeliest = np.zeros((frame[3], 3)), np.empty(len(x), np.intp), 0
    for n in range(len(x)):
        storeys[n] = storey_of(frame, along[n])
        sums[storeys[n], 0] += weights[n]
        sums[storeys[n], 1] += weights[n] * x[n]
        sums[storeys[n], 2] += weights[n] * y[n]
    for storey in range(len(sums)):
        if sums[storey, 0] > sums[likeliest, 0]:
            likeliest = storey
    mean_x, mean_y = sums[likeliest, 1] / sums[likeliest, 0], sums[likeliest, 2] / sums[likeliest, 0]
    middle, least = 0, 1e30
    for n in range(len(x)):
        squared = (x[n] - mean_x) ** 2 + (y[n] - mean_y) ** 2
        if squared < least:
            middle, least = n, squared
    steps, kept = np.empty((4, len(x))), np.empty(len(x))
    from_x, from_y, to_x, to_y = steps[0], steps[1], steps[2], steps[3]
    for n in range(len(x)):
        from_x[n], from_y[n], kept[n] = x[middle], y[middle], storeys[n] == storeys[middle]
        to_x[n], to_y[n] = (x[n], y[n]) if kept[n] else (x[middle], y[middle])
    shares = free_shares(walls, from_x, from_y, to_x, to_y)
    for n in range(len(x)):
        kept[n] *= shares[n] == 1
    return _bring_forward(cloud, first, kept)


@helper
def _bring_forward(cloud: np.ndarray, first: int, scores: np.ndarray) -> int:
    """Those of the particles from `first` on that have a score above 0. Returns where they end."""
    end = first
    for n in range(len(scores)):
        if scores[n] > 0:
            for row in range(5 * (end != first + n)):
                cloud[row, end], cloud[row, first + n] = cloud[row, first + n], cloud[row, end]
            end += 1
    return end


@helper
def _split(
    cloud: np.ndarray,
    first: int,
    end: int,
    chances: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    found: int,
) -> int:
    """Cut these particles across their longest axis, again and again, and keep the cuts that save much area.

    The parts are written from index `found` on. Returns where they end.
    """
    spans, totals, sizes = np.zeros((2 * NODES + 1, 2), np.intp), np.zeros(NODES), np.zeros(2 * NODES + 1)
    mean, covariance, is_cut = np.zeros((NODES, 4)), np.zeros((NODES, 4, 4)), np.zeros(NODES, np.bool_)
    spans[0, 0], spans[0, 1] = first, end
    for node in range(NODES):
        first, end = spans[node, 0], spans[node, 1]
        if first < end:
            totals[node] = _moments(cloud, first, end, mean[node], covariance[node])
            sizes[node] = math.sqrt(
                max(covariance[node, 0, 0] * covariance[node, 1, 1] - covariance[node, 0, 1] ** 2, 0.0)
            )
            if node < NODES // 2:
                is_cut[node] = _cut(
                    cloud, first, end, totals[node], mean[node], covariance[node], spans[2 * node + 1 :]
                )
    for node in range(NODES // 2 - 1, -1, -1):
        halves = sizes[2 * node + 1] + sizes[2 * node + 2]
        is_cut[node] &= halves < WORTH_SPLITTING * sizes[node]
        sizes[node] = halves if is_cut[node] else sizes[node]
    for node in range(NODES):
        is_reached = totals[node] > 0 and (node == 0 or is_cut[(node - 1) // 2])
        is_cut[node] &= is_reached
        if is_reached and not is_cut[node]:
            chances[found] = totals[node]
            for i in range(4):
                means[found, i] = mean[node, i]
                for j in range(4):
                    covariances[found, i, j] = covariance[node, i, j]
            found += 1
    return found


@helper
def _moments(cloud: np.ndarray, first: int, end: int, mean: np.ndarray, covariance: np.ndarray) -> float:
    weights, total = cloud[WEIGHT][first:end], 0.0
    for n in range(len(weights)):
        total += weights[n]
    for i in range(4):
        own, value = cloud[i][first:end], 0.0
        for n in range(len(weights)):
            value += weights[n] * own[n]
        mean[i] = value / total
        for j in range(i + 1):
            other, value, a, b = cloud[j][first:end], 0.0, mean[i], mean[j]
            for n in range(len(weights)):
                value += weights[n] * (own[n] - a) * (other[n] - b)
            covariance[i, j] = covariance[j, i] = value / total + 1e-6 * (i == j)
    return total


@helper
def _cut(
    cloud: np.ndarray,
    first: int,
    end: int,
    total: float,
    mean: np.ndarray,
    covariance: np.ndarray,
    halves: np.ndarray,
) -> bool:
    """If the cloud has two humps or a bend, sort it by side, and give `halves` the spans that count."""
    x = cloud[0][first:end]
    y = cloud[1][first:end]
    weights = cloud[WEIGHT][first:end]
    along = np.empty(end - first)
    angle = math.atan2(2 * covariance[0, 1], covariance[0, 0] - covariance[1, 1]) / 2
    cos, sin, mean_x, mean_y = math.cos(angle), math.sin(angle), mean[0], mean[1]
    second = third = fourth = ahead = squares = squares_ahead = wide = bend = 0.0
    for n in range(len(along)):
        along[n] = own = cos * (x[n] - mean_x) + sin * (y[n] - mean_y)
        share, across = weights[n] / total, cos * (y[n] - mean_y) - sin * (x[n] - mean_x)
        wide, bend = wide + share * across**2, bend + share * across * own**2
        second, third, fourth = second + share * own**2, third + share * own**3, fourth + share * own**4
        ahead = ahead + share * (own > 0)
        squares = squares + share**2
        squares_ahead = squares_ahead + share**2 * (own > 0)
    second += 1e-12
    if fourth / second**2 - third**2 / second**3 > ONE_HUMP and bend**2 < CURVED * wide * (
        fourth - second**2
    ):
        return False
    sides = (ahead, squares_ahead), (1 - ahead, squares - squares_ahead)
    for share, squared in sides:
        if share > LEAST_PART and share**2 < FEWEST_PARTICLES * squared:
            return False
    middle = _bring_forward(cloud, first, along)
    halves[0, 0], halves[0, 1] = first, middle if ahead > LEAST_PART else first
    halves[1, 0], halves[1, 1] = middle, end if 1 - ahead > LEAST_PART else middle
    return True
