import runpy
import sys
from pathlib import Path

from crbtrack.geometry.boxes import iou
from crbtrack.io.tables import read_mot

EXAMPLE = Path(__file__).parents[2] / "examples" / "wrap_csrt.py"


def test_the_example_follows_the_wearer_until_the_screen_hides_them(demo_inputs, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(demo_inputs)])
    names = runpy.run_path(str(EXAMPLE))
    lines = capsys.readouterr().out.splitlines()
    labels = read_mot(demo_inputs / "middle-labels.txt")
    truth = labels[(labels[:, 0] == 6) & (labels[:, 1] == 1)][0, 2:6]
    assert "seen" in lines[4]
    assert iou([float(part) for part in lines[4].split("(")[1].rstrip(")").split(",")], truth) > 0.5
    assert not names["ok"]
    assert EXAMPLE.read_text("utf-8").count("# changed") <= 5
