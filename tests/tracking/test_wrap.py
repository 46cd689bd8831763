"""`crbtrack.wrap`, as a user's own loop calls it."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

import crbtrack
from crbtrack.geometry.boxes import iou
from crbtrack.simulation.backdrop import Occluder
from tracking.stage import FPS, Run, readings_of, scene_of, site_with, walker


@pytest.fixture(scope="module")
def scene():
    return scene_of({"ann": walker((3, 4), (12, 4))}, occluders=[Occluder((5.8, 2.0, 8.2, 2.3))])


@pytest.fixture(scope="module")
def shots(scene):
    return list(scene.film("front", FPS, 6.2))


@pytest.mark.parametrize("choice", ["eco", cv2.TrackerKCF.create])
def test_it_reads_like_opencv(scene, shots, choice):
    tracker = crbtrack.wrap(choice, scene.site, readings_of(scene, ["ann"]))
    tracker.init(shots[0].image, shots[0].labels["ann"].box.rounded())
    answers = [(shot.labels["ann"], *tracker.update(shot.image, shot.time_s)) for shot in shots[1:]]
    assert not any(ok for label, ok, _ in answers if label.visible == 0)
    label, ok, box = answers[-1]
    assert ok and iou(box, label.box) > 0.6 and all(type(value) is int for value in box)
    assert np.hypot(*np.subtract(tracker.location.xy_m, label.xy_m)) < 0.5


def test_with_no_site_it_is_the_bare_tracker(shots):
    tracker = crbtrack.wrap("eco")
    tracker.init(shots[0].image, shots[0].labels["ann"].box)
    for shot in shots[1:6]:
        ok, box = tracker.update(shot.image, shot.time_s)
    assert ok and iou(box, shot.labels["ann"].box) > 0.6
    assert np.isnan(tracker.track.xy_m).all() and tracker.location is None
    with pytest.raises(crbtrack.InputError, match="needs a site"):
        crbtrack.wrap("eco", mode="fused")


def test_readings_may_come_with_each_frame(scene, shots):
    tracker, rng = crbtrack.wrap("eco", scene.site), np.random.default_rng(0)
    for shot in shots:
        values = scene.site.model.sample(shot.labels["ann"].xy_m, rng)
        ok, box = tracker.update(shot.image, shot.time_s, dict(zip(scene.site.channels, values, strict=True)))
    assert ok and iou(box, shot.labels["ann"].box) > 0.6


def test_the_papers_method_recovers_where_the_bare_tracker_is_lost(scene):
    readings = readings_of(scene, ["ann"], rate_hz=FPS, in_step=True)
    runs = {
        mode: Run(scene, readings, 6.2, {"ann": "ann"}, mode=mode) for mode in ("vision", "paper", "radio")
    }
    assert runs["vision"].success("ann", 0, until_s=1.4) > 0.6
    assert runs["vision"].success("ann", 4.5) < 0.2
    assert runs["paper"].success("ann", 4.5) > 0.6
    assert not any(row.tracked for row in runs["radio"].rows("ann"))
    assert np.mean([row.overlap for row in runs["radio"].rows("ann")]) > 0.25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t, f: t.init(f, (10, 10, 2, 40)), "at least 8 px"),
        (lambda t, f: t.init(f, (900, 10, 20, 40)), "outside the 480 x 270 frame"),
        (lambda t, f: t.init(f, (1, 2, 3)), "four numbers"),
        (lambda t, f: t.init(f, (np.nan, 2, 30, 40)), "finite"),
        (lambda t, f: t.update(f[:200], 0), "480 x 200 px, but the camera was calibrated at 480 x 270"),
        (lambda t, f: t.update(None, 0), "8-bit image"),
        (lambda t, f: t.update(f / 255, 0), "float64"),
        (lambda t, f: (t.update(f, 2), t.update(f, 1)), "not go back"),
        (lambda t, f: t.update(f, 0, detections=[[1, 2]]), "x, y, w, h"),
        (lambda t, f: crbtrack.wrap("crst", site_with()), "Did you mean 'csrt'"),
        (lambda t, f: crbtrack.wrap(dict, site_with()), "not a tracker"),
        (lambda t, f: crbtrack.wrap("eco", site_with(), camera="frnt"), "Did you mean 'front'"),
        (lambda t, f: crbtrack.wrap("eco", site_with(), mode="paper").update(f, 0), "needs a first box"),
    ],
)
def test_bad_input_is_explained(scene, shots, call, message):
    with pytest.raises(crbtrack.InputError, match=message):
        call(crbtrack.wrap("eco", scene.site), shots[0].image)


def test_grey_frames_work(scene, shots):
    tracker = crbtrack.wrap("eco", scene.site, readings_of(scene, ["ann"]))
    for shot in shots:
        ok, box = tracker.update(cv2.cvtColor(shot.image, cv2.COLOR_BGR2GRAY), shot.time_s)
    assert ok and iou(box, shot.labels["ann"].box) > 0.5


def test_importing_and_help_load_nothing_heavy():
    code = "import sys, crbtrack, crbtrack.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"torch", "cv2", "numpy", "numba", "scipy", "matplotlib", "pydantic"} & set(loaded)


def test_a_broken_opencv_gets_the_repair_command():
    code = "import sys; sys.modules['cv2'] = None; import crbtrack; crbtrack.Video"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install --force-reinstall --no-deps opencv-contrib-python-headless" in done.stderr
