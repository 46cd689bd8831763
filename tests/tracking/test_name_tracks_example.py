"""The example of a `trackers` loop. That package replaces OpenCV's wheel, so a stand-in takes its place."""

import re
import runpy
import sys
import types
from pathlib import Path

import numpy as np
import pytest

from crbtrack.io.tables import read_mot

EXAMPLE = Path(__file__).parents[2] / "examples" / "name_tracks.py"
WEARER = 1  # in the demo's labels


def test_the_example_names_the_wearers_track(demo_inputs, monkeypatch, capsys):
    pytest.importorskip("supervision", reason="needs supervision: pip install supervision")
    labels = read_mot(demo_inputs / "middle-labels.txt")

    class KnowsTheLabels:
        def __init__(self, frame_rate):
            self.frame = 0

        def update(self, detections):
            """As ByteTrack does, it confirms nobody in the first frame."""
            self.frame += 1
            rows = labels[labels[:, 0] == self.frame]
            ids = [rows[np.abs(rows[:, 2:4] - box[:2]).sum(axis=1).argmin(), 1] for box in detections.xyxy]
            detections.tracker_id = np.array(ids if self.frame > 1 else [-1] * len(ids), int)
            return detections

    monkeypatch.setitem(sys.modules, "trackers", types.SimpleNamespace(ByteTrackTracker=KnowsTheLabels))
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(demo_inputs)])
    runpy.run_path(str(EXAMPLE))
    named = re.findall(r"track (\d+) is tag1", capsys.readouterr().out)
    assert len(named) > 10 and set(named) == {str(WEARER)}
    assert EXAMPLE.read_text("utf-8").count("# added") <= 3
