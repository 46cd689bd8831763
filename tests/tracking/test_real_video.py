"""Scores on real video, with simulated radio, against what 0.1.0 scored on the same runs."""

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
    scene = RealScene(real_data / "video/tud/scene.json")
    radio, video, both = (scene.on_video(False, *rest) for rest in [(False, "radio"), (False,), (True,)])
    assert video[1] > radio[1] + 0.05 and both[1] > video[1] - 0.01
    assert both[2] > video[2] + 0.1 and max(video[3], both[3]) < 0.03
