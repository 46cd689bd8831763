"""Events at an open boundary, with simulated radio: how seldom they flicker, and how soon they come."""

import logging
from itertools import pairwise

import numpy as np
import shapely
from scipy.signal import lfilter

from crbtrack import Site, ZoneEvents
from crbtrack.geometry.building import Building, Zone
from crbtrack.radio.anchors import Anchor
from crbtrack.radio.readings import Positions, Readings
from crbtrack.running.locating import locate

ANCHORS_M = np.array([(x, y, 2.5) for x in (0, 6, 12) for y in (0, 6)], float)
RSS = {"kind": "rss", "sigma": 4.0, "rss_at_1m_dbm": -50.0, "path_loss_exponent": 2.5}
RADIOS = {
    "Signal strength, 4 dB": RSS,
    "Ranges, 0.15 m": {"kind": "range", "sigma": 0.15},
    "Positions, 0.5 m": {"keep": 0.0},
    "Positions, 0.5 m, with errors that last 10 s": {"keep": 0.9},
}
CROSSINGS, PERIOD_S, PAUSE_S = 20, 100, 60


def enters(radio, x_m, rng):
    """The times of a tag's `enter`s, and how often its `zone` changed. It is heard once a second."""
    zones = Zone("west", shapely.box(0, 0, 6, 6)), Zone("east", shapely.box(6, 0, 12, 6))
    keys = RSS if "keep" in radio else radio
    anchors = tuple(Anchor(f"a{n}", tuple(place), **keys) for n, place in enumerate(ANCHORS_M))
    site = Site(shapely.box(0, 0, 12, 6), anchors, building=Building(zones=zones))
    times_s, tag_m = np.arange(len(x_m), dtype=float), np.column_stack([x_m, 0 * x_m + 3, 0 * x_m + 1])
    if "keep" in radio:
        keep = radio["keep"]
        errors_m = lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(0, 0.5, (len(x_m), 2)), axis=0)
        heard = Positions.of(times_s, "a", xy_m=tag_m[:, :2] + errors_m, sigma_m=0 * x_m + 0.5)
    else:
        range_m = np.linalg.norm(tag_m[:, None] - ANCHORS_M, axis=2).ravel()
        values = rng.normal(
            range_m if radio["kind"] == "range" else -50 - 25 * np.log10(range_m), radio["sigma"]
        )
        heard = Readings.of(times_s.repeat(6), "a", anchor=np.tile(np.arange(6), len(x_m)), value=values)
    rule, places = ZoneEvents(site), list(locate(site, heard))
    events = [event for at in places for event in rule.update(at.time_s, [at])]
    changes = sum(a.zone != b.zone for a, b in pairwise(places))
    return np.array([event.time_s for event in events if event.event == "enter"]), changes


def main():
    logging.disable()
    rng, starts_s = np.random.default_rng(1), 30 + PERIOD_S * np.arange(CROSSINGS)
    knots_s = (starts_s[:, None] + [0, 3, 3 + PAUSE_S, 6 + PAUSE_S]).ravel()
    pacing_m = np.interp(
        np.arange(starts_s[-1] + PERIOD_S), knots_s, np.resize([3, 6, 6, 9, 9, 6, 6, 3], len(knots_s))
    )
    for name, radio in RADIOS.items():
        parked_s, changes = enters(radio, np.full(3600, 6.0), rng)
        crossed_s = enters(radio, pacing_m, rng)[0][1:]
        latest_s = ((crossed_s - starts_s[0]) % PERIOD_S).max() - 3 - PAUSE_S
        print(f"| {name} | {changes} | {len(parked_s)} | {len(crossed_s)} | {latest_s:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
