"""Broken cameras, odd first boxes, floods of tags and trackers that misbehave."""

import gc
import math
import pickle
import threading
from dataclasses import replace

import numpy as np
import pytest

import crbtrack
from crbtrack.compiling import compiled
from crbtrack.fusion import site_tracker
from crbtrack.geometry.boxes import iou
from crbtrack.opencv import cv2
from crbtrack.radio.filtering.filter import RadioFilter
from crbtrack.radio.models import FunctionModel
from crbtrack.radio.readings import Positions
from crbtrack.target import FIRST_PATIENCE_S
from tracking.stage import FPS, FRONT, GREEN, SIZE_PX, readings_of, scene_of, site_with, walker

SCENE = scene_of({"ann": walker((3, 3), (12, 4)), "bob": walker((11, 2), (2, 5), clothes=GREEN)})
SITE, READINGS = SCENE.site, readings_of(SCENE, ["ann"])
GRAIN = cv2.resize(np.random.default_rng(0).normal(0, 40, (68, 120)), SIZE_PX)[..., None]


@pytest.fixture(scope="module")
def film():
    """Images, with texture as real ones have, and ann's box in each."""
    shots = SCENE.film("front", FPS, 6)
    return [((shot.image + GRAIN).clip(0, 255).astype(np.uint8), shot.labels["ann"].box) for shot in shots]


def follow(film, spoil=lambda number, image: image, site=SITE, readings=READINGS, first_box=None, **keys):
    """A letter a frame: T tracked on ann, X tracked elsewhere, c coasting, - no box. And the most people."""
    tracker, letters, most = crbtrack.SiteTracker(site, **keys), "", 0
    tracker.hear(readings)
    tracker.start("ann", "front", first_box or film[0][1])
    for number, (image, box) in enumerate(film):
        tracks = tracker.update({"front": spoil(number, image)}, number / FPS)
        assert all(np.isfinite(track.box).all() and 0 <= track.confidence <= 1 for track in tracks)
        if not tracks or tracks[0].state == "coasting":
            letters += "c" if tracks else "-"
        else:
            letters += "T" if iou(tracks[0].box, box) > 0.1 else "X"
        most = max(most, len(tracker._mode.engine.bank.targets)) if tracker.mode == "fused" else 0
    return letters, most


def place(tag, time_s, xy_m=(7, 4), sigma_m=1.0):
    return Positions.of([time_s], tag, xy_m=[xy_m], sigma_m=[sigma_m])


def turned(image, across_px, degrees=0.0):
    warp = cv2.getRotationMatrix2D((240, 135), degrees, 1) + np.array([[0, 0, across_px], [0, 0, 0]])
    return cv2.warpAffine(image, warp, SIZE_PX, borderMode=cv2.BORDER_REFLECT)


@pytest.mark.parametrize(
    "blind",
    [
        np.zeros_like,
        lambda image: np.full_like(image, 255),
        lambda image: np.random.default_rng(image.sum()).integers(0, 256, image.shape, np.uint8),
    ],
    ids=["black", "white", "noise"],
)
def test_a_blinded_camera_sees_nobody_and_recovers(film, blind, caplog):
    letters, most = follow(film[:36], lambda n, image: blind(image) if 10 <= n < 26 else image)
    assert set(letters[10:26]) == {"c"} and letters.endswith("TTTT") and "X" not in letters
    assert most <= 4
    assert caplog.text.count("nothing like its background") == 1


def test_a_camera_that_starts_in_the_dark(film):
    tracker, tracked = crbtrack.wrap("eco", SITE, READINGS), []
    for number, (image, box) in enumerate(film[:32]):
        ok, found = tracker.update(image * np.uint8(number >= 6), number / FPS)
        tracked += [iou(found, box)] if ok else []
    assert len(tracked) > 5 and min(tracked) > 0.4


def test_a_frozen_picture_is_not_believed(film, caplog):
    letters, _ = follow(film[:32], lambda n, image: film[min(n, 12)][0])
    assert set(letters[16:]) <= {"c", "-"} and "X" not in letters
    assert "repeats one frame" in caplog.text


def test_repeated_frames_of_a_slower_camera_are_believed(film):
    assert follow(film[:20], lambda n, image: film[n // 2 * 2][0])[0].count("T") >= 18


@pytest.mark.parametrize("degrees", [0, 3])
def test_a_small_bump_is_ridden_out(film, degrees):
    bumped = [(turned(image, 12, degrees), box._replace(x=box.x + 12)) for image, box in film[12:40]]
    letters, most = follow(film[:12] + bumped)
    assert letters.endswith("TTTT") and "X" not in letters and most <= 5


def test_a_camera_that_is_turned_far_sees_nobody_until_it_is_put_back(film, caplog):
    letters, most = follow(film[:36], lambda n, image: turned(image, 50) if 10 <= n < 24 else image)
    assert set(letters[10:24]) == {"c"} and letters.endswith("TTTT") and most <= 5
    assert "calibrating again" in caplog.text


@pytest.mark.parametrize("box", [(200, 0, 10, 20), (0, 0, *SIZE_PX)], ids=["sky", "whole frame"])
def test_a_first_box_that_nobody_could_have_is_left_out(film, box, caplog):
    letters, _ = follow(film[:20], first_box=box)
    assert "X" not in letters and letters.endswith("T")
    assert "first box of tag 'ann' is not used" in caplog.text


def test_a_first_box_in_a_camera_that_sees_none_of_the_area(film, caplog):
    away = site_with({"front": crbtrack.Camera.looking_at((7, -7, 3), (7, -20, 1), SIZE_PX, 70)})
    assert follow(film[:4], site=away)[0] == "----"
    assert "is not used" in caplog.text


def test_one_first_box_for_two_tags_puts_both_on_that_person(film):
    tracker = crbtrack.SiteTracker(SITE)
    for tag in ("ann", "twin"):
        tracker.start(tag, "front", film[0][1])
    for number, (image, box) in enumerate(film[:12]):
        overlaps = [iou(track.box, box) for track in tracker.update({"front": image}, number / FPS)]
        assert len(overlaps) == 2 and min(overlaps) > 0.5


def test_after_a_long_gap_whoever_stands_in_the_wearers_place_is_a_stranger(film):
    tracker = crbtrack.SiteTracker(SITE, smooth=True)
    tracker.start("ann", "front", film[0][1])
    for number, (image, _) in enumerate(film[:8]):
        tracker.update({"front": image}, number / FPS)
    tracker.hear(place("ann", 3600, sigma_m=8.0))
    later = [tracker.update({"front": film[8 + n][0]}, 3600 + n / FPS) for n in range(2)]
    assert [track.state for tracks in later for track in tracks] == ["coasting"] * 2
    assert len(list(tracker.smoothed())) == 10


@pytest.mark.parametrize("mode", ["fused", "paper", "vision", "radio"])
def test_tags_that_have_gone_leave_nothing_behind(film, mode):
    tracker, every_s = crbtrack.SiteTracker(SITE, mode), 0.6 * FIRST_PATIENCE_S
    for number in range(10):
        tracker.hear(place(f"tag-{number}", every_s * number))
        tracker.update({"front": film[0][0]}, every_s * number)
    owners = [tracker._mode, *([tracker._mode.engine] if mode == "fused" else [])]
    kept = [value for owner in owners for value in vars(owner).values() if isinstance(value, dict | set)]
    assert kept and max(map(len, kept)) <= 2
    assert list(tracker._tags) == ["tag-8", "tag-9"]


def test_the_paper_mode_keeps_few_pictures_of_tags_that_have_gone(film):
    tracker = crbtrack.SiteTracker(SITE, "paper", lambda: Answering([]))
    for number in range(60):
        tracker.start(f"tag-{number}", "front", film[0][1])
        tracker.update({"front": film[0][0]}, 11.0 * number)
    assert len(tracker._mode._followers["front"]) == 1
    assert len(pickle.dumps(tracker._mode._first_looks)) < 25 * film[0][0].nbytes


def test_tags_past_the_limit_wait_for_a_place(monkeypatch, caplog):
    monkeypatch.setattr(site_tracker, "MOST_TAGS", 2)
    tracker = crbtrack.SiteTracker(SITE, "radio")
    tracker.reserve("mine")

    def followed(tags, time_s):
        for tag in tags:
            tracker.hear(place(tag, time_s))
        tracker.update({}, time_s)
        return {at.tag for at in tracker.locations()}

    assert followed(["a", "b", "c", "d", "mine"], 0) == {"a", "b", "mine"}
    assert followed(["c"], FIRST_PATIENCE_S + 1) == {"c"}
    assert caplog.text.count("At most 2 tags") == 1


def test_readings_from_long_before_the_first_frame_cost_nothing(film, monkeypatch):
    heard = []
    monkeypatch.setattr(RadioFilter, "hear", lambda self, rows: heard.append((self.tag, len(rows))))
    tracker, times = crbtrack.SiteTracker(SITE, "radio"), np.arange(3601.0)
    tracker.hear(Positions.of(times, "ann", xy_m=np.full((3601, 2), 4.0), sigma_m=np.ones(3601)))
    tracker.hear(place("long gone", 100))
    tracker.update({"front": film[0][0]}, 3600)
    assert heard == [("ann", 60)]


class Answering:
    abilities = crbtrack.Abilities()

    def __init__(self, answer):
        self.answer = answer

    def start(self, frame, box):
        pass

    learn = start

    def search(self, frame, region):
        return self.answer


@pytest.mark.parametrize("mode", ["fused", "paper"])
@pytest.mark.parametrize("answer", [None, (True, (1, 2, 30, 40))])
def test_a_trackers_answer_of_the_wrong_form_is_named(film, mode, answer):
    with pytest.raises(crbtrack.InputError, match=r"Answering\.search must return a list of Candidate"):
        follow(film[:12], mode=mode, tracker=lambda: Answering(answer))


@pytest.mark.parametrize(("mode", "letter"), [("fused", "T"), ("paper", "c")])
def test_a_trackers_match_with_a_nan_is_no_match(film, mode, letter):
    answer = [((100, 100, 20, 50), math.nan), ((math.nan,) * 4, 0.9)]
    assert follow(film[:12], mode=mode, tracker=lambda: Answering(answer))[0][1:] == letter * 11


def test_bad_detections_and_times(film):
    tracker, frames = crbtrack.SiteTracker(SITE), {"front": film[0][0]}
    with pytest.raises(crbtrack.InputError, match="8400 detections"):
        tracker.update(frames, 0, {"front": np.ones((8400, 4))})
    with pytest.raises(crbtrack.InputError, match="no camera 'frnt'"):
        tracker.update(frames, 0, {"frnt": [film[0][1]]})
    with pytest.raises(crbtrack.InputError, match="finite"):
        tracker.update(frames, -math.inf)
    tracker.hear(place("ann", 0))
    with np.errstate(over="raise"):
        (track,) = tracker.update(frames, 0, {"front": [[0, 0, 1e200, 1e200]]})
    assert track.state == "coasting"


def test_a_site_with_no_area_is_refused_at_once():
    with pytest.raises(crbtrack.InputError, match="polygon_m"):
        crbtrack.SiteTracker(replace(SITE, polygon=None))


def test_the_users_own_model_picks_the_wearer(film):
    site = replace(SITE, anchors=SITE.anchors[:2], own_model=FunctionModel(lambda xy: 3 * xy, 2, 2.0))
    tracker, noise = crbtrack.wrap("eco", site), np.random.default_rng(0).normal(0, 2, (16, 2))
    for number, (image, _) in enumerate(film[:16]):
        values = 3 * SCENE.walkers["ann"].walk.at(number / FPS) + noise[number]
        ok, box = tracker.update(image, number / FPS, dict(zip(["a0", "a1"], values, strict=True)))
    assert ok and iou(box, film[15][1]) > 0.5


def test_threads_end_with_their_tracker(film):
    before = set(threading.enumerate())
    gc.disable()
    try:
        tracker = crbtrack.SiteTracker(site_with({"a": FRONT["front"], "b": FRONT["front"]}), "vision")
        tracker.update(dict.fromkeys("ab", film[0][0]), 0)
        threads = set(threading.enumerate()) - before
        del tracker
        for thread in threads:
            thread.join(5)
    finally:
        gc.enable()
    assert threads and not any(thread.is_alive() for thread in threads)


def test_loops_compile_where_no_cache_can_be_written():
    homeless = eval("lambda x: x + 1")  # it has no file, so numba finds nowhere to cache it
    assert compiled()(homeless)(1) == 2
