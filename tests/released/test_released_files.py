"""What version 0.1.0 stored opens whole."""

import csv
import importlib.util
import json
import pkgutil
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

from crbtrack import Resolver, load_site
from crbtrack.io.site_editor import SiteEditor
from crbtrack.reid.sighting import Sighting
from crbtrack.reid.storage import load_gallery, save_gallery
from reid.made_up import channel, heard, seen

START_S = 1_800_000_000


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "0.1.0", tmp_path / "released")


def test_what_the_manual_imported_is_still_there_or_has_an_upgrade_step(folder):
    changes = (Path(__file__).parents[2] / "CHANGELOG.md").read_text("utf-8")
    replaced = re.findall(r"In place of `([\w.]+)`", changes)
    names = set((folder / "names.txt").read_text("utf-8").split()) - {f"crbtrack.{n}" for n in replaced}
    assert len(names) > 50
    for name in names:
        if "network" not in name or importlib.util.find_spec("torch"):
            pkgutil.resolve_name(name)


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def errors_m(rows):
    """From the simulated walk."""
    time_s, x, y = np.array([[float(row[key]) for key in ("time_s", "x_m", "y_m")] for row in rows]).T
    return np.hypot(x - 2.5 - (time_s - START_S), y - 2.5 - 0.2 * (time_s - START_S))


@pytest.mark.parametrize("saved_again", [False, True])
def test_the_site_and_its_radio_map(folder, saved_again):
    path = folder / "site.toml"
    keys, stored = tomllib.loads(path.read_text("utf-8")), np.load(folder / "site-radio-map.npz")
    if saved_again:
        SiteEditor(path).save(path := folder / "elsewhere" / "copy.toml")
        assert "# measured with a tape" in path.read_text("utf-8")
    site = load_site(path)
    assert (site.area.bounds, site.tag_height_m, site.region_scale) == ((0, 0, 10, 7), 1.0, 1.12)
    assert (site.motion.speed_m_s, site.motion.heading_memory_s) == (1.001, 2.5)
    for anchor, own in zip(site.anchors, keys["anchor"], strict=True):
        for key, value in (keys["radio"] | own).items():
            assert key == "noise" or np.array_equal(getattr(anchor, key), value), key
    for own, position_m in zip(keys["camera"], [(5, -2, 3.2), (-1.5, 3.5, 3.2)], strict=True):
        camera = site.cameras[own.pop("id")]
        np.testing.assert_allclose(camera.position_m, position_m, atol=1e-6)
        for key, value in own.items():
            np.testing.assert_allclose(getattr(camera, key), value, atol=1e-8)
    radio_map = site.radio_map
    for name in ("offset", "spread", "unmapped"):
        np.testing.assert_array_equal(getattr(radio_map, name), stored[name].reshape(-1, 6))
    assert (*radio_map.grid.corner_m, radio_map.grid.cell_m) == (*stored["corner_m"], stored["cell_m"])
    for name in ("persistent_share", "correlation_m"):
        assert getattr(radio_map, name) == stored[name]


@pytest.mark.parametrize("saved_again", [False, True])
def test_walls_that_a_calibration_absorbed_are_not_counted_twice(folder, saved_again):
    path = folder / "walled" / "site.toml"
    if saved_again:
        SiteEditor(path).save(path := folder / "copy.toml")
    site, rows = load_site(path), np.loadtxt(folder / "walled" / "predictions.csv", delimiter=",", skiprows=1)
    predicted = site.model.predict(rows[:, :2]) + site.radio_map.offset[site.radio_map.cells(rows[:, :2])]
    np.testing.assert_allclose(predicted, rows[:, 2:], atol=0.01)
    assert site.building.walls[0].loss_db == 8


def test_the_recording_is_located(cli, folder):
    out = folder / "at.csv"
    assert cli("locate", folder / "site.toml", folder / "recording", "--every", 1, "--out", out).status == 0
    rows = rows_of(out)
    assert [(row["tag"], float(row["time_s"]) - START_S) for row in rows] == [("007", s) for s in range(1, 5)]
    assert errors_m(rows).mean() < 1.2  # its calibration reported 0.8 m rms


def test_the_recording_is_tracked_to_its_last_frame(cli, folder):
    assert cli("track", folder / "site.toml", folder / "recording", "--out", folder / "run").status == 0
    last = rows_of(folder / "run" / "tracks.csv")[-2:]
    assert sorted((row["camera"], row["frame"], row["tag"], row["state"]) for row in last) == [
        (camera, "30", "007", "tracked") for camera in ("door", "window")
    ]
    assert errors_m(last).max() < 0.3


@pytest.mark.parametrize("saved_again", [False, True])
def test_the_gallery(cli, folder, saved_again):
    path, names = folder / "people.gallery", ["Ánn", "bob", "cy", "person-1"]
    if saved_again:
        save_gallery(load_gallery(path), path)
    assert json.loads(cli("reid", "people", path, "--json").out) == [
        {"person": name, "tag": tag, "vectors": vectors, "visits": 1}
        for name, tag, vectors in zip(names, ["007", "008", "", ""], [2, 2, 2, 1], strict=True)
    ]
    resolver = Resolver(gallery := load_gallery(path))
    assert [person.enrolled for person in gallery.people] == [True, True, True, False]
    visit = gallery["bob"].visits[0]
    assert (visit.sensor, visit.start_s, visit.xy_m[0].tolist()) == ("door", 100, [2, 2])
    for person, name in enumerate(names):
        answer = resolver.query(Sighting("door" if person < 3 else "hall", 600, seen(person)))
        assert (answer.person, answer.matches[0].similarity) == (name, pytest.approx(1, abs=0.01))
    answer = resolver.query(Sighting("door", 300, heard(1, take=1)))
    assert (answer.person, answer.matches[0].source) == ("bob", "clips/1.png")
    assert gallery.add_person().name == "person-2"


def test_the_model(folder):
    pytest.importorskip("torch", reason="needs the network extra")
    from crbtrack.reid import network

    model, expected = network.load(folder / "model"), json.loads((folder / "model-output.json").read_text())
    assert model.name == expected.pop("name")  # a gallery made with it knows it by this
    assert model.spaces == {"video": "shared", "csi": "shared", "fused": "fused"}
    (vectors,) = model.embed([seen(0, channel(0, packets=200))])
    for modality, vector in expected.items():
        np.testing.assert_allclose(vectors[modality], vector, atol=2e-3)
