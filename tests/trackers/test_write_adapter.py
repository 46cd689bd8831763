"""The example of a user's own tracker, run as its docstring says."""

import runpy
import sys
from pathlib import Path

import numpy as np

from crbtrack.demo.hall import write_inputs
from crbtrack.geometry.boxes import iou


def test_the_example_follows_the_demos_tag(tmp_path, monkeypatch, capsys):
    write_inputs(tmp_path, seconds=1.5)
    example = str(Path(__file__).parents[2] / "examples" / "write_adapter.py")
    monkeypatch.setattr(sys, "argv", [example, str(tmp_path), "west"])
    runpy.run_path(example, run_name="__main__")

    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    labels = np.loadtxt(tmp_path / "west-labels.txt", delimiter=",")
    truth = {int(row[0]): row[2:6] for row in labels[labels[:, 1] == 1]}
    assert len(rows) >= 10 and rows[-1][1] == "seen"
    assert np.mean([iou(np.float64(row[2:]), truth[int(row[0])]) for row in rows]) > 0.55
