"""The examples that join crbtrack to other libraries, run as their docstrings say."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from crbtrack import Video

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        path = str(EXAMPLES / name)
        monkeypatch.setattr(sys, "argv", [path, *map(str, arguments)])
        runpy.run_path(path, run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_got10k_toolkit_drives_a_wrapped_tracker(example, hall):
    pytest.importorskip("got10k", reason="needs the GOT-10k toolkit: pip install got10k")
    overlaps = re.findall(r"overlap (\S+) in 9 frames", example("got10k_tracker.py", hall, "middle"))
    assert len(overlaps) == 2 and min(map(float, overlaps)) > 0.5


def test_supervision_gives_detections_and_draws_tracks(example, hall, tmp_path):
    pytest.importorskip("supervision", reason="needs supervision: pip install supervision")
    counts = re.findall(
        r"tag1 \w+: (\d+)", example("with_supervision.py", hall, "middle", tmp_path / "a.mp4")
    )
    assert sum(map(int, counts)) >= 8
    assert len(list(Video(tmp_path / "a.mp4"))) == 10


def test_trackeval_loads_a_run(cli, hall, tmp_path):
    if not (python := os.environ.get("TRACKEVAL_PYTHON")):
        pytest.skip("needs TrackEval in an environment of its own: set TRACKEVAL_PYTHON to its python")
    inputs = [hall / "site.toml", hall / "readings.csv", "--starts", hall / "starts.csv", "--mode", "vision"]
    assert cli("track", *inputs, "--video", f"middle={hall / 'middle.mp4'}", "--out", tmp_path).status == 0
    rows = (hall / "middle-labels.txt").read_text().splitlines()
    (tmp_path / "wearer.txt").write_text("\n".join(row for row in rows if row.split(",")[1] == "1"))
    command = [python, EXAMPLES / "score_with_trackeval.py", tmp_path, "middle", tmp_path / "wearer.txt"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert float(done.stdout.split("IDF1")[-1]) > 0.8
