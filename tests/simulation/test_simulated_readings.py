import numpy as np
import pytest
import shapely

from crbtrack.radio.anchors import Anchor
from crbtrack.simulation.readings import Shadowing, simulate_readings
from crbtrack.simulation.walks import Walk
from crbtrack.site import Site

CORNERS = [(0, 0, 1), (10, 0, 1), (10, 10, 1), (0, 10, 1)]
STANDING = {"t": Walk(np.array([0, 500]), np.array([(3, 4), (3, 4)]))}


def site_of(kind, sigma, **keys):
    anchors = (Anchor(f"a{n}", place, kind, sigma, -50, 3, **keys) for n, place in enumerate(CORNERS))
    return Site(shapely.box(0, 0, 10, 10), tuple(anchors))


@pytest.mark.parametrize(
    ("kind", "mean"), [("rss", -50 - 30 * np.log10(5)), ("range", 5), ("aoa", np.degrees(np.arctan2(4, 3)))]
)
def test_readings_follow_the_closed_form(kind, mean):
    readings = simulate_readings(site_of(kind, 0.5), STANDING, 10)
    values = readings.value[readings.anchor == 0]
    assert (len(values), values.mean(), values.std()) == pytest.approx((5000, mean, 0.5), abs=0.03)


def test_a_moving_tag_is_read_at_each_anchors_own_time():
    walk = Walk(np.array([0, 8]), np.array([(1, 0), (9, 0)]))
    readings = simulate_readings(site_of("range", 1e-6), {"t": walk}, 1)
    first = readings[readings.anchor == 0]
    np.testing.assert_allclose(first.value, 1 + first.time_s, atol=2e-4)
    assert len(np.unique(readings.time_s)) == len(readings)
    assert len(np.unique(simulate_readings(site_of("range", 1), {"t": walk}, 1, in_step=True).time_s)) == 9


def test_range_differences_share_the_reference_noise():
    readings = simulate_readings(site_of("tdoa", 0.3), STANDING, 10)
    one, other = (readings.value[readings.anchor == channel] for channel in (1, 2))
    assert np.corrcoef(one, other)[0, 1] == pytest.approx(0.5, abs=0.04)


def test_loss_and_outages():
    readings = simulate_readings(site_of("rss", 3), STANDING, 10, loss=0.25, outages_s=[(100, 200)])
    assert not len(readings.between(100, 199.99))
    assert len(readings) == pytest.approx(4 * 4000 * 0.75, rel=0.02)


def test_shadowing_has_the_stated_spread_and_correlation():
    shadowing, places = Shadowing(3000, 4.0, correlation_m=2), np.array([(0, 0), (2, 0), (0, 6)])
    values = np.array([shadowing.at(places, channel) for channel in range(3000)])
    np.testing.assert_allclose(values.std(axis=0), 4, rtol=0.05)
    np.testing.assert_allclose(np.corrcoef(values.T)[0], np.exp([0, -1, -3]), atol=0.05)


def test_a_calibrated_sites_persistent_share_does_not_average_out():
    site = site_of("rss", 5, persistent_share=0.64)
    first, second = (
        simulate_readings(site, STANDING, 10, in_step=True, seed=s).value.reshape(-1, 4) for s in (1, 2)
    )
    np.testing.assert_allclose(first.std(axis=0), 3, rtol=0.05)
    np.testing.assert_allclose(first.mean(axis=0), second.mean(axis=0), atol=0.2)
    assert np.abs(first.mean(axis=0) - site.model.predict((3, 4))).max() > 1
