"""`model=`: what an appearance model adds to a tag."""

import numpy as np
import pytest

import crbtrack
from crbtrack.geometry.boxes import iou
from looks import models
from tracking.stage import GREEN, readings_of, scene_of, site_with, walker

FPS, BACK_S = 5, 60.0


@pytest.fixture(scope="module")
def visits():
    """Ann is shown, and leaves. She comes back beside Bob, too near for this radio to tell them apart."""
    site = site_with(sigma=9.0)
    first = {"ann": walker((3, 2), (11, 2)), "bob": walker((12, 7), (3, 7), clothes=GREEN)}
    second = {
        "ann": walker((0.5, 4), (8, 4), start_s=BACK_S),
        "bob": walker((1.7, 4.3), (9.2, 4.3), clothes=GREEN, start_s=BACK_S),
    }
    scenes = scene_of(first, site), scene_of(second, site)
    films = list(scenes[0].film("front", FPS, 6)), list(scenes[1].film("front", FPS, 2, BACK_S))
    films[0].extend(scene_of({}, site).film("front", 0.1, 40, 20))  # long enough for her tag to lapse
    return site, films, [readings_of(scene, ["ann"], rate_hz=1) for scene in scenes]


def confidence_on_return(visits, model):
    site, films, readings = visits
    tracker = crbtrack.wrap("eco", site, tag="ann", model=model)
    tracker.init(films[0][0].image, films[0][0].labels["ann"].box)
    for film, heard in zip((films[0][1:], films[1]), readings, strict=True):
        for shot in film:
            tracker.update(shot.image, shot.time_s, heard if shot is film[0] else None)
    return tracker.track.confidence * (iou(tracker.track.box, shot.labels["ann"].box) > 0.5)


def test_a_wearer_who_comes_back_is_known_sooner_whatever_the_models_scale(visits):
    plain, offset = (confidence_on_return(visits, model) for model in (models.clothes, models.offset_clothes))
    assert plain > 0.95 and offset == pytest.approx(plain, abs=0.01)
    assert confidence_on_return(visits, None) < 0.8


def test_a_tracker_keeps_its_own_model_option():
    given = []

    class Networked:
        def __init__(self, model):
            given.append(model)

        def init(self, frame, box):
            self.box = box

        def update(self, frame):
            return True, self.box

    crbtrack.wrap(Networked, site_with(), model="tracker.onnx")
    assert set(given) == {"tracker.onnx"}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model": models.clothes, "mode": "paper"}, "works on video in the fused mode"),
        ({"model": models.clothes, "tracker": None}, "works on video in the fused mode"),
        ({"model": np.mean}, "is not an embedder"),
        ({"learn": True}, "needs a gallery"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused(keys, cause):
    with pytest.raises(crbtrack.InputError, match=cause):
        crbtrack.SiteTracker(site_with(), **keys)
