"""The Fisher information as a sum over anchors, so that adding or removing one is a single addition."""

import numpy as np

from crbtrack.planning.links import Links

# A fix without a mirror image takes three ranges or levels, four arrival times, or two bearings.
SHARE_OF_A_FIX = {"rss": 1 / 3, "range": 1 / 3, "tdoa": 1 / 4, "aoa": 1 / 2}


def information_terms(links: Links, points_m: np.ndarray) -> np.ndarray:
    """(terms, anchors, points): each anchor's share of a fix and its Fxx, Fxy and Fyy.

    With TDoA, three more are the information on the unknown time of sending, and its link to x and y.
    """
    model, counts = links.slopes, links.counts(points_m)
    along_x, along_y = model.linearise(points_m)[1]
    weight = np.broadcast_to(counts * model.noise.information / model.sigma**2, along_x.shape)
    share = (weight > 0) * np.array([SHARE_OF_A_FIX[str(anchor.kind)] for anchor in links.site.anchors])
    terms = [share, weight * along_x**2, weight * along_x * along_y, weight * along_y**2]
    if any(timed := [anchor.kind == "tdoa" for anchor in links.site.anchors]):
        weight = weight * timed
        terms += [weight, weight * along_x, weight * along_y]
    return np.ascontiguousarray(np.transpose(terms, (0, 2, 1)))


def mean_square_m2(terms: np.ndarray, span_m: float) -> np.ndarray:
    """The bound's trace from summed terms (terms, ...), held to the square of the floor's span.

    Too few anchors for a unique fix cost that much, and more the fewer they are, which guides a search.
    """
    share, xx, xy, yy = terms[:4]
    if len(terms) > 4:
        timing, x, y = np.maximum(terms[4], 1e-20), terms[5], terms[6]
        xx, xy, yy = xx - x * x / timing, xy - x * y / timing, yy - y * y / timing
    trace = np.maximum(xx + yy, 1e-15)
    squared = trace / np.maximum(xx * yy - xy * xy, trace / span_m**2)
    return squared if share.min() > 0.99 else np.where(share > 0.99, squared, (2 - share) * span_m**2)
