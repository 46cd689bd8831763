import json
import runpy
import shlex
from pathlib import Path

import pytest

from crbtrack import Video


def table_in(text, first_cell):
    header, *rows = text[text.index(first_cell) :].split("\n\n")[0].split("\nWrote")[0].splitlines()
    keys = header.removeprefix(first_cell).split()
    cells = [row.rsplit(maxsplit=len(keys)) for row in rows]
    return {
        name: {k: float(v) for k, v in zip(keys, values, strict=True) if v != "-"} for name, *values in cells
    }


def test_the_demo_shows_the_gain_and_its_commands_repeat_it(cli, tmp_path, monkeypatch):
    outcome = cli("demo", "--out", tmp_path, "--seconds", 3)
    assert outcome.status == 0 and "simulated" in outcome.out
    scores = table_in(outcome.out, "mode  ")
    assert scores["fused"]["auc"] > max(scores["vision"]["auc"], scores["radio"]["auc"]) + 0.05
    assert scores["vision"]["wrong"] > scores["fused"]["wrong"] + 0.1
    assert [line.split()[2:] for line in outcome.out.splitlines() if " s  " in line] == [
        ["tag1", "enter", "hall"]
    ]
    [video] = (path for path in tmp_path.glob("comparison.*") if path.suffix != ".png")
    assert sum(1 for _ in Video(video)) == 30 and (tmp_path / "comparison.png").exists()

    monkeypatch.chdir(tmp_path)
    track, evaluate = (shlex.split(line)[1:] for line in outcome.out.splitlines()[-2:])
    assert cli(*track).status == 0
    [again] = json.loads(cli(*evaluate, "--json").out)
    assert again["auc"] == pytest.approx(scores["fused"]["auc"], abs=0.001)


def test_the_demo_leaves_a_users_site_alone(cli, tmp_path):
    (tmp_path / "site.toml").write_text("# mine")
    outcome = cli("demo", "--out", tmp_path)
    assert outcome.status == 2 and "site.toml" in outcome.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["# mine"]


def test_the_paper_results_example(cli, tmp_path, capsys, monkeypatch):
    cli("demo", "--out", tmp_path, "--seconds", 2, "--inputs-only")
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "paper_results.py"))
    example["main"](
        shlex.split("site.toml --camera east --video east.mp4 --labels east-labels.txt --sigma 3 11")
    )
    scores = table_in(capsys.readouterr().out, "simulated radio")
    assert list(scores) == ["ECO", "ECO-W (3 dB)", "ECO-W (11 dB)"]
    assert scores["ECO-W (3 dB)"]["in_region"] > 0.9
    assert scores["ECO-W (3 dB)"]["radio_alone_auc"] > scores["ECO-W (11 dB)"]["radio_alone_auc"] + 0.1
    assert (tmp_path / "paper-results" / "figure3.png").exists()
