"""The rule for events, on probabilities from closed forms."""

import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import ndtr

from crbtrack import Location, Site, ZoneEvents
from crbtrack.geometry.building import Building, Zone

SPANS_M = {"hall": (0, 4.02), "ward": (4, 10), "bed": (7, 9), "store": (10, 12)}  # the hall is traced roughly
SITE = Site(building=Building(zones=tuple(Zone(z, shapely.box(a, 0, b, 6)) for z, (a, b) in SPANS_M.items())))
NO_REGION = shapely.Polygon()


def events_of(chances, every_s=1.0):
    """For one tag, with a moment for each of its chances. None is a moment with no position."""
    zones, events = ZoneEvents(SITE), []
    for count, own in enumerate(chances):
        time_s = count * every_s
        placed = Location(time_s, "a", (0, 0), NO_REGION, zone_chances=own)
        events += zones.update(time_s, [Location.unknown(time_s, "a") if own is None else placed])
    return events + zones.finish()


def said(events):
    return " ".join(f"{'+' if one.event == 'enter' else '-'}{one.zone}" for one in events)


def across(sigmas):
    """The posterior of an estimate that is so many sigmas into the ward."""
    return [{"ward": chance, "hall": 1 - chance} for chance in ndtr(sigmas).tolist()]


@pytest.mark.parametrize("every_s", [0.04, 0.2, 1.0])
def test_a_walk_through_a_door_is_told_as_promptly_at_any_rate(every_s):
    events = events_of(across((np.arange(0, 30, every_s) - 15) * 1.2 / 0.7), every_s)
    assert said(events) == "+hall -hall +ward -ward"
    assert 16.5 <= events[1].time_s == events[2].time_s <= 18
    assert [one.cause for one in events[1::2]] == ["moved", "end"]


@pytest.mark.parametrize("side", ["hall", "ward"])
def test_a_tag_on_a_boundary_does_not_flicker_and_is_still_seen_to_go(side):
    keep = math.exp(-1 / 3)  # errors last 3 s, and are as large as the posterior says
    errors = lfilter([math.sqrt(1 - keep**2)], [1, -keep], np.random.default_rng(0).normal(size=7200))
    assert np.count_nonzero(np.diff(errors > 0)) > 1000
    events = events_of([*across(errors), *[{side: 1.0}] * 3])
    enters = [one for one in events if one.event == "enter"]
    assert sum(60 < one.time_s < 7200 for one in enters) <= 2 and len(enters) <= 5
    assert enters[-1].zone == side


def test_a_lasting_lead_overcomes_earlier_doubt():
    doubtful = [{"hall": 1.0}] * 5 + across(np.zeros(600))
    assert said(events_of(doubtful + [{"hall": 0.2, "ward": 0.8}] * 1200)) == "+hall -hall +ward -ward"


def test_someone_who_keeps_crossing_is_told_every_time():
    events = events_of(across(8 * np.cos(np.arange(3600) * 2 * np.pi / 40)))
    assert sum(one.event == "enter" for one in events) == 1 + 3600 // 20


def test_one_stray_fix_is_no_visit():
    assert said(events_of([{"hall": 1.0}] * 5 + [{"ward": 1.0}] + [{"hall": 1.0}] * 5)) == "+hall -hall"


def test_a_vague_position_still_takes_the_tag_out_of_a_zone_that_it_has_left():
    vague = {"ward": 0.4, "store": 0.35}
    assert said(events_of([{"hall": 1.0}] * 5 + [vague] * 6)) == "+hall -hall +ward -ward"


def test_nested_zones_and_places_in_none():
    in_bed = {"bed": 1.0, "ward": 1.0}
    stages = [{"hall": 1.0}, in_bed, {"ward": 1.0}, {}, in_bed, {"store": 1.0}]
    events = events_of([chances for chances in stages for _ in range(5)])
    assert said(events) == "+hall -hall +ward +bed -bed -ward +ward +bed -bed -ward +store -store"


@pytest.mark.parametrize(("gap_s", "expected"), [(29, "+hall -hall"), (45, "+hall -hall +hall -hall")])
def test_only_a_long_silence_is_a_leave(gap_s, expected):
    events = events_of([{"hall": 1.0}] * 10 + [None] * gap_s + [{"hall": 1.0}] * 10)
    assert said(events) == expected
    assert (events[1].time_s, events[1].cause) == ((40, "silent") if gap_s > 30 else (48, "end"))


@given(st.lists(st.tuples(st.none() | st.floats(-3, 15), st.floats(0.1, 4)), max_size=40))
def test_events_pair_up_and_zones_that_are_apart_are_never_held_together(estimates):
    def chances(x_m, sigma_m):
        return {z: ndtr((b - x_m) / sigma_m) - ndtr((a - x_m) / sigma_m) for z, (a, b) in SPANS_M.items()}

    events, inside = events_of([None if x is None else chances(x, sigma) for x, sigma in estimates], 7), set()
    for one in events:
        assert (one.zone in inside) == (one.event == "leave")
        inside ^= {one.zone}
        assert len(inside) < 2 or inside == {"ward", "bed"}
    assert not inside and [one.time_s for one in events] == sorted(one.time_s for one in events)
