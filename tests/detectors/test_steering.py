"""When a steered detector runs."""

import numpy as np
import pytest

from crbtrack.geometry.boxes import Box
from crbtrack.geometry.camera import Camera
from crbtrack.perception.protocol import PredictedMeasurement, Request
from crbtrack.perception.steering import SETTLED_EVERY, SteeredDetector, Steering

CAMERA = Camera.looking_at((0, -8, 3), (0, 0, 1), (320, 240), 60)
IMAGE = np.zeros((240, 320, 3), np.uint8)
RATE_HZ, SECONDS = 3.0, 20


def runs_s(fps, wearer_chance):
    """The times of the runs, for one target whose chance of wearing a tag is a function of time."""
    steered = SteeredDetector(CAMERA, Steering.of(lambda image: [], {"rate_hz": RATE_HZ}, is_live=False))
    target = PredictedMeasurement(1, Box(140, 80, 30, 80), np.eye(3), (0.0, 0.0), 0.1, 5.0)
    requests = [
        Request(time_s, [target._replace(wearer_chance=wearer_chance(time_s))])
        for time_s in np.arange(SECONDS * fps) / fps
    ]
    return np.array([request.time_s for request in requests if steered.look(IMAGE, request, set())])


@pytest.mark.parametrize("fps", [7, 10, 12.5, 15, 25])
def test_in_doubt_it_runs_at_the_rate_asked_for_whatever_the_frame_rate(fps):
    assert len(runs_s(fps, lambda time_s: 0.5)) == pytest.approx(RATE_HZ * SECONDS, abs=1)


@pytest.mark.parametrize("resting_chance", [0.0, 1.0], ids=["no wearer", "a settled wearer"])
def test_a_rest_is_not_made_up_for(resting_chance):
    times_s = runs_s(25, lambda time_s: resting_chance if time_s < 10 else 0.5)
    assert np.diff(times_s[times_s < 10]).min(initial=np.inf) >= SETTLED_EVERY / RATE_HZ
    assert np.diff(times_s).min() > 0.5 / RATE_HZ
    assert np.sum(times_s >= 10) == pytest.approx(RATE_HZ * 10, abs=1)
