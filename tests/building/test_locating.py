"""Radio alone in a house of two storeys. The radio is simulated."""

import numpy as np
import pytest
import shapely

import crbtrack
from building import house
from crbtrack.radio.anchors import Anchor
from crbtrack.radio.filtering import effort
from crbtrack.radio.filtering.filter import RadioFilter
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.readings import Positions, Readings
from crbtrack.running.locating import locate
from radio_sites import RSS

# West room, east room, back, upstairs, and into its east room.
TOUR = house.route(
    (3, 2, 0, 8),
    (*house.DOOR, 0),
    (9, 3, 0, 10),
    (*house.DOOR, 0),
    (*house.STAIRS, 0),
    (1, 3.2, 0.5),
    (*house.STAIRS, 1),
    (*house.DOOR, 1),
    (9, 2, 1, 15),
)
TOUR_S = 65


def scores(found, feet=TOUR):
    """The shares with the right floor, with the right zone and held by the region, and the RMSE."""
    found = [at for at in found if at.time_s >= 2]
    true = feet(np.array([at.time_s for at in found]))
    floors = [house.FLOORS[round(z / house.STOREY_M)] for z in true[:, 2]]
    zones = [f"{floor}-{'east' if x > 6 else 'west'}" for floor, x in zip(floors, true[:, 0], strict=True)]
    on_floor = np.equal([at.floor for at in found], floors)
    held = shapely.intersects_xy([at.region for at in found], *true[:, :2].T) & on_floor
    errors = true[:, :2] - [at.xy_m for at in found]
    in_zone = np.equal([at.zone for at in found], zones)
    return on_floor.mean(), in_zone.mean(), held.mean(), np.sqrt((errors**2).sum(axis=1).mean())


@pytest.mark.parametrize("smooth", [False, True])
def test_a_tag_is_followed_through_a_door_and_up_the_stairs(tmp_path, smooth):
    found = list(locate(house.site(tmp_path), house.hear(TOUR, TOUR_S), smooth=smooth))
    floor, zone, held, rmse_m = scores(found)
    assert floor > 0.95 and zone > 0.9 and held > 0.9 and rmse_m < 1.5
    assert found[-1].zone_probability > 0.99 and found[-1].floor_probability > 0.99
    assert all(sum(at.zone_chances.values()) == pytest.approx(1, abs=0.01) for at in found)


def test_the_papers_method_finds_the_storey_too(tmp_path):
    floor, zone, _, rmse_m = scores(locate(house.site(tmp_path), house.hear(TOUR, TOUR_S), method="paper"))
    assert floor > 0.9 and zone > 0.8 and rmse_m < 2.0


def test_a_region_ends_at_the_wall_that_a_tag_lies_by(tmp_path):
    feet = house.route((5.6, 1.5, 0, 30))
    last = list(locate(house.site(tmp_path), house.hear(feet, 30)))[-1]
    assert last.zone == "ground-west" and last.region.contains(shapely.Point(5.6, 1.5))
    assert last.region.bounds[2] < 6.2


def test_people_do_not_walk_through_walls(tmp_path):
    """Positions that stray over a wall for three seconds: with no wall in the file, the estimate follows."""
    x_m = np.array([4.5] * 7 + [4.8, 5.0, 5.3, 5.5, 6.3, 7.0, 7.0])
    xy_m = np.column_stack([x_m, np.ones(14)])
    reported = Positions.of(
        np.arange(14), "tag", xy_m=xy_m, sigma_m=np.full(14, 0.7), storey=np.ones(14, int)
    )
    walled, open_plan = (list(locate(house.site(tmp_path, walls=w), reported))[-1] for w in (house.WALLS, ()))
    assert (walled.zone, open_plan.zone) == ("first-west", "first-east")


@pytest.mark.parametrize("mistake", [{"stairs": False}, {"walls": ([[6, 0], [6, 6]],)}])
def test_a_tag_is_found_again_where_the_file_lacks_its_door_or_stairs(tmp_path, mistake):
    found = list(locate(house.site(tmp_path, **mistake), house.hear(TOUR, TOUR_S)))
    assert scores(found)[1] > 0.8 and {at.zone for at in found[-8:]} == {"first-east"}


def test_a_tag_that_may_be_on_either_storey_says_so(tmp_path):
    """One anchor's level fits a place near it on the other storey, or one further off on its own."""
    readings = Readings.of(np.arange(3.0), "tag", anchor=np.zeros(3, int), value=np.full(3, -76.0))
    last = list(locate(house.site(tmp_path), readings))[-1]
    assert 0.5 <= last.floor_probability < 0.9
    assert {zone.split("-")[0] for zone in last.zone_chances} == set(house.FLOORS)


def test_of_nested_zones_the_smallest_is_named(tmp_path):
    desk = f'[[zone]]\nid = "desk"\nfloor = "ground"\npolygon_m = {house.box(1, 1, 3, 3)}\n'
    site = house.site(tmp_path, house.site_text() + desk)
    keys = {"sigma_m": np.full(8, 0.1), "storey": np.zeros(8, int)}
    for xy_m, zone in (((2, 2), "desk"), ((4, 2), "ground-west")):
        last = list(locate(site, Positions.of(np.arange(8), "tag", xy_m=np.tile(xy_m, (8, 1)), **keys)))[-1]
        assert last.zone == zone and last.zone_chances["ground-west"] > 0.99


def test_a_systems_positions_change_storey_at_once(tmp_path):
    keys = {"xy_m": np.full((12, 2), 2.0), "sigma_m": np.full(12, 0.3), "storey": np.repeat([0, 1], 6)}
    found = list(locate(house.site(tmp_path), Positions.of(np.arange(12), "tag", **keys)))
    assert [at.floor for at in found] == ["ground"] * 6 + ["first"] * 6
    assert found[6].xy_m == pytest.approx((2, 2), abs=0.3)


def test_losses_that_the_file_overstates_are_learnt(tmp_path):
    text = (
        house.site_text()
        .replace("loss_db = 12.0", "loss_db = 26.0")
        .replace("loss_db = 6.0", "loss_db = 13.0")
    )
    floor, zone, held, _ = scores(list(locate(house.site(tmp_path, text), house.hear(TOUR, TOUR_S)))[15:])
    assert floor > 0.9 and zone > 0.85 and held > 0.85


def test_a_tag_costs_the_same_in_a_long_building():
    """It walks past 80 anchors, of which it hears the nearest dozen."""
    places = np.array([(3.0 * n, 6.0 * (n % 2), 2.5) for n in range(80)])
    anchors = tuple(Anchor(f"a{n}", tuple(place), **RSS) for n, place in enumerate(places))
    site, times_s = crbtrack.Site(shapely.box(0, 0, 240, 6), anchors), np.arange(150.0)
    true_m = np.column_stack([10 + 1.4 * times_s, np.full(150, 3.0)])
    values = site.model.sample(true_m, np.random.default_rng(0))
    rows, heard = np.nonzero(np.abs(true_m[:, :1] - places[:, 0]) < 18)
    readings = Readings.of(times_s[rows], "tag", anchor=heard, value=values[rows, heard])
    radio = RadioFilter(SiteMonitor(site), "tag", readings)
    radio.hear(readings)
    assert len(radio.likelihood.states.channels) == 32 and len(set(heard)) > 75
    assert radio.location(149).region.contains(shapely.Point(true_m[-1]))


def test_the_papers_method_trusts_ranges_less_through_walls_and_slabs(tmp_path):
    text = house.site_text(sigma=0.1).replace('"rss"', '"range"')
    tag, places, times_s = np.array([9, 2, 4.0]), np.array(house.PLACES), np.arange(100.0)
    loss_db = house.WALL_DB * house.walls_between(places[:, :2], tag[:2]) + house.SLAB_DB * (places[:, 2] < 3)
    ranges_m = np.random.default_rng(0).normal(
        np.linalg.norm(places - tag, axis=1), 0.1 * 10 ** (loss_db / 20), (100, 8)
    )
    heard = Readings.of(times_s.repeat(8), "tag", anchor=np.tile(np.arange(8), 100), value=ranges_m.ravel())
    found = locate(house.site(tmp_path, text), heard, method="paper")
    floor, _, held, _ = scores(found, house.route((9, 2, 1, 100)))
    assert floor > 0.95 and held > 0.85


def test_a_tag_that_stands_on_the_stairs_is_not_pushed_off_them(tmp_path):
    times_s, xy_m = np.arange(0, 12, 0.1), np.tile([1.7, 3.3], (120, 1))
    keys = {"xy_m": xy_m, "sigma_m": np.full(120, 0.5), "storey": np.zeros(120, int)}
    last = list(locate(house.site(tmp_path), Positions.of(times_s, "tag", **keys)))[-1]
    assert last.xy_m == pytest.approx((1.7, 3.3), abs=0.15)


def test_regions_still_hold_among_many_tags(tmp_path, monkeypatch):
    """With the budget of a thousand tags, which is the least that any gets."""
    monkeypatch.setattr(effort, "MANY_TAGS", 0.001)
    site = house.site(tmp_path)
    runs = [scores(locate(site, house.hear(TOUR, TOUR_S, seed=seed, tag=f"t{seed}"))) for seed in range(4)]
    floor, zone, held, _ = np.mean(runs, axis=0)
    assert floor > 0.95 and zone > 0.9 and held > 0.92
