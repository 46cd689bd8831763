"""What the hall's anchors hear of a tag that stands still, by the path loss law and with no noise."""

import math

import pytest


def values_at(site, xy_m):
    return {
        a.id: round(-50 - 30 * math.log10(math.dist(a.position_m, (*xy_m, 1.0))), 2) for a in site.anchors
    }


def is_near(message, xy_m, within_m=0.7):
    return (message["x_m"], message["y_m"]) == pytest.approx(xy_m, abs=within_m)
