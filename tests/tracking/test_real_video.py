"""Scores on real video, with simulated radio, against what 0.1.0 scored on the same runs."""

import numpy as np
import pytest

from tracking.real_scenes import RealScene


@pytest.mark.parametrize(
    ("scene", "first_boxes", "scored"),
    [
        ("pets09/one-view.json", True, (0.774, 0.980, 0.984)),
        ("pets09/one-view.json", False, (0.771, 0.973, 0.944)),
        ("tud/scene.json", True, (0.832, 1.0, 0.995)),
    ],
)
def test_the_fused_mode_keeps_its_scores(real_data, scene, first_boxes, scored):
    auc, success, tracked, wrong = RealScene(real_data / "video" / scene).on_video(first_boxes)
    assert auc > scored[0] - 0.01 and success > scored[1] - 0.01
    assert tracked > scored[2] - 0.04 and wrong < 0.01


def test_at_eye_level_video_beats_radio_alone_and_detections_add_to_it(real_data):
    """One swap moves this short clip's success by 0.02, so three draws of the radio's noise are pooled."""
    scenes = [RealScene(real_data / "video/tud/scene.json", seed) for seed in range(3)]
    runs = [(False, "radio"), (False,), (True,)]
    radio, video, both = (
        np.mean([scene.on_video(False, *rest) for scene in scenes], axis=0) for rest in runs
    )
    assert video[1] > radio[1] + 0.05 and both[1] > video[1] - 0.01
    assert both[2] > video[2] + 0.1 and max(video[3], both[3]) < 0.03
