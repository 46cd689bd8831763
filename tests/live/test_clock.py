"""The computer's clock is set during a run. The test keeps both clocks, and sleeping moves them on."""

import csv
import time
from types import SimpleNamespace

import numpy as np
import pytest

from crbtrack.fusion.site_tracker import SiteTracker
from crbtrack.io.live import clock
from crbtrack.io.live.intake import Intake
from crbtrack.io.live.messages import Report
from crbtrack.running import live
from crbtrack.running.live_recording import recorded
from crbtrack.running.live_results import locate_moments
from crbtrack.running.locating import Locator
from crbtrack.running.outputs import TrackFiles
from crbtrack.running.recording import track_moments
from live.radio import values_at

STEPS = pytest.mark.parametrize("steps_s", [(3600.25, 0), (-3600.25, 0), (3600, -3600)])


@pytest.fixture
def computer(monkeypatch):
    state = SimpleNamespace(steady_s=time.monotonic(), offset_s=time.time() - time.monotonic())
    fake = SimpleNamespace(
        monotonic=lambda: state.steady_s,
        time=lambda: state.steady_s + state.offset_s,
        sleep=lambda seconds: setattr(state, "steady_s", state.steady_s + seconds + 1e-6),
    )
    for module in (clock, live):
        monkeypatch.setattr(module, "time", fake)
    monkeypatch.setattr(clock.now_s, "_step_s", 0.0)
    state.time = fake.time
    return state


def run_with_steps(site, computer, steps_s, walls_s):
    """Eight seconds of readings from a sender whose clock is set along with the computer's."""
    with live.LiveRun(intake := Intake(site)) as run:
        intake.offer(Report("ann", computer.time(), values_at(site, (6, 6))))
        for index, moment in enumerate(run.ticks(1, seconds=8)):
            walls_s.append(computer.time())
            yield moment
            computer.offset_s += dict(zip((2, 5), steps_s, strict=True)).get(index, 0)
            intake.offer(Report("ann", computer.time(), values_at(site, (6, 6))))
    assert set(+intake.counts) == {"used"}


def times_in(path):
    return [float(row["time_s"]) for row in csv.DictReader(path.read_text().splitlines())]


@STEPS
def test_positions_follow_the_clock_and_the_run_keeps_its_length(
    cli, hall, site, computer, tmp_path, steps_s
):
    began_s, walls_s = computer.steady_s, []
    moments = recorded(run_with_steps(site, computer, steps_s, walls_s), tmp_path / "rec", site)
    found = [at for _, batch in locate_moments(Locator(site), moments, 1) for at in batch]
    times_s = [at.time_s for at in found]
    assert computer.steady_s - began_s == pytest.approx(8, abs=0.1)
    assert times_s[:-1] == pytest.approx(walls_s[:-1], abs=0.01) and not np.mod(times_s, 1).any()
    assert np.linalg.norm(np.subtract([at.xy_m for at in found], (6, 6)), axis=1).max() < 1.5
    assert cli("locate", hall / "site.toml", tmp_path / "rec", "--out", tmp_path / "at.csv").status == 0
    assert times_in(tmp_path / "at.csv") == times_s
    cli("locate", hall / "site.toml", tmp_path / "rec", "--smooth", "--out", tmp_path / "at.csv")
    assert times_in(tmp_path / "at.csv")[-1] == pytest.approx(times_s[-1], abs=2)


@STEPS
def test_a_trackers_files_follow_the_clock(site, computer, tmp_path, steps_s):
    moments = run_with_steps(site, computer, steps_s, walls_s := [])
    with TrackFiles(tmp_path, []) as files:
        for step in track_moments(SiteTracker(site, "radio"), [], moments):
            files.add(step)
    assert times_in(tmp_path / "positions.csv")[:-1] == pytest.approx(walls_s[:-1], abs=0.01)
