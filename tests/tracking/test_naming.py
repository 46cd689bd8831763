"""`crbtrack.TrackNamer`, in a `supervision` loop."""

import copy

import numpy as np
import pytest

import crbtrack
from crbtrack.simulation.walks import walk_through
from tracking.own_tracks import ANN, BOB, FPS, boxes_at, crossing, worn
from tracking.stage import FRONT, site_with

sv = pytest.importorskip("supervision", reason="needs supervision: pip install supervision")
SITE, WALKS = site_with(), crossing()
READINGS = worn(SITE, WALKS, {"ann": ANN, "bob": BOB})


def film(seconds, walks=WALKS):
    rng = np.random.default_rng(0)
    for time_s in np.arange(0, seconds, 1 / FPS).tolist():
        rows = boxes_at(FRONT["front"], walks, time_s, rng)
        ids = rows[:, 0].astype(int)
        yield sv.Detections(sv.xywh_to_xyxy(rows[:, 1:]), tracker_id=ids, data={"person": ids.copy()}), time_s


def test_the_same_detections_come_back_named_and_the_input_is_left_alone():
    namer = crbtrack.TrackNamer(SITE, READINGS)
    for given, time_s in film(2.5):
        before = copy.deepcopy(given)
        named = namer.update(given, time_s)
        assert given == before and list(given.data) == ["person"]
    assert isinstance(named, sv.Detections) and np.array_equal(named.xyxy, given.xyxy)
    assert named["tag"].tolist() == ["ann", "bob", ""]
    assert named["tag_probability"].tolist() == pytest.approx([1, 1, 0], abs=0.05)
    assert named[named["tag"] == "bob"]["person"].tolist() == [BOB]
    assert {at.tag for at in namer.locations()} == {"ann", "bob"}


def test_unconfirmed_boxes_get_no_name():
    namer = crbtrack.TrackNamer(SITE, READINGS)
    for given, time_s in film(2.5):
        given.tracker_id[1:] = -1
        named = namer.update(given, time_s)
        assert named["tag"].tolist()[1:] == ["", ""] and not named["tag_probability"][1:].any()
    assert named["tag"][0] == "ann"


def test_empty_frames():
    namer = crbtrack.TrackNamer(SITE, READINGS)
    for number, (given, time_s) in enumerate(film(2.5)):
        given = sv.Detections.empty() if number in (0, 1, 8) else given
        named = namer.update(given, time_s)
        assert len(named["tag"]) == len(named["tag_probability"]) == len(given)
    assert named["tag"].tolist() == ["ann", "bob", ""]


def test_detections_that_no_tracker_has_seen_are_refused():
    given, _ = next(film(1))
    with pytest.raises(crbtrack.InputError, match="no tracker_id"):
        crbtrack.TrackNamer(SITE, READINGS).update(sv.Detections(given.xyxy), 0)


def test_readings_may_come_with_each_frame():
    namer, rng = crbtrack.TrackNamer(SITE), np.random.default_rng(0)
    for given, time_s in film(2.5):
        values = SITE.model.sample(WALKS[BOB].at(time_s), rng)
        namer.hear_values("bob", time_s, dict(zip(SITE.channels, values, strict=True)))
        named = namer.update(given, time_s)
    assert named["tag"].tolist() == ["", "bob", ""]


def test_smoothing_names_the_frames_before_radio_could_tell():
    site = site_with(sigma=9.0)
    walks = {ANN: walk_through([(3, 3), (5, 3), (5, 7)]), BOB: walk_through([(4, 3), (12, 3)])}
    namer = crbtrack.TrackNamer(site, worn(site, walks, {"ann": ANN}, outages_s=[(0.3, 2.5)]), smooth=True)
    online = [namer.update(*frame) for frame in film(4.6, walks)]
    smoothed = list(namer.smoothed())
    assert [one.xyxy.tolist() for one in smoothed] == [one.xyxy.tolist() for one in online]
    assert max(one["tag_probability"].max() for one in online[2:12]) < 0.8
    assert all(one["tag"].tolist() == ["ann", ""] for one in smoothed[2:])


@pytest.mark.parametrize(("with_embeddings", "laps"), [(True, 0), (True, 3), (False, 3)])
def test_only_embeddings_resolve_a_swap_while_the_radio_is_silent(with_embeddings, laps):
    # They meet, stand as one for a second and turn back, while their ids go straight on.
    pauses_s, laps_s = [0, 0] * (laps + 1) + [1.5, 0], 6.4 * laps
    walks = {
        ANN: walk_through([(2, 7), (2, 3)] * (laps + 1) + [(7, 4), (2, 4)], pauses_s=pauses_s),
        BOB: walk_through([(12, 7), (12, 3)] * (laps + 1) + [(7, 4.1), (12, 4)], pauses_s=pauses_s),
    }
    namer, rng = (
        crbtrack.TrackNamer(SITE, worn(SITE, walks, {"ann": ANN}).between(-1, laps_s + 6)),
        np.random.default_rng(1),
    )
    for given, time_s in film(laps_s + 12.5, walks):
        given.tracker_id = given.tracker_id[:: -1 if time_s > laps_s + 8 else 1]
        if with_embeddings:
            given["embedding"] = np.eye(16)[given["person"]] + rng.normal(0, 0.1, (2, 16))
        named = namer.update(given, time_s)
    assert (named["tag"].tolist() == ["ann", ""] and named["tag_probability"][0] > 0.9) == with_embeddings
