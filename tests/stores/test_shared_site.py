"""Several programs and a person change one site file, or are killed while they do."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from crbtrack import InputError, load_site
from crbtrack.io import site_file
from crbtrack.io.readings_file import write_readings, write_truth
from crbtrack.io.site_editor import SiteEditor, save_site
from crbtrack_calibration.radio.fitting import calibrate_radio
from crbtrack_calibration.radio.samples import Walk
from crbtrack_calibration.radio.storing import save_calibration
from radio_sites import UWB, room, walked

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"


@pytest.fixture
def path(tmp_path):
    """A site with two cameras and a radio map, alone in its folder."""
    (folder := tmp_path / "store").mkdir()
    for name in ("site.toml", "site-radio-map.npz"):
        shutil.copy(RELEASED / name, folder)
    return folder / "site.toml"


def importing(path, camera, focal_px):
    """The command that gives a camera a lens."""
    lens = path.parents[1] / f"{focal_px}.json"
    matrix = [focal_px, 0, 160, 0, focal_px, 90, 0, 0, 1]
    lens.write_text(json.dumps({"image_size": [320, 180], "K": matrix, "D": [0] * 5}))
    return "calibrate", "import", path, lens, "--camera", camera


def focal_lengths(path):
    return {camera.id: round(camera.K[0][0]) for camera in SiteEditor(path).keys.camera}


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def test_two_cameras_calibrated_at_once_and_an_edit_by_hand_all_hold(cli, start, path):
    slow = start(*importing(path, "door", 250), opening="250.json")
    assert cli(*importing(path, "yard", 300)).status == 0
    edit(path, "height_m = 1.0", "height_m = 1.3  # on a lanyard")
    assert slow.finish()[0] == 0
    assert focal_lengths(path) == {"door": 250, "window": 209, "yard": 300}
    assert "height_m = 1.3  # on a lanyard" in path.read_text()
    assert "# Fitted with an earlier lens: T_m = [-5.0, 2.133037099" in path.read_text()


def test_the_slower_of_two_calibrations_of_one_camera_is_refused(cli, start, path):
    slow = start(*importing(path, "door", 250), opening="250.json")
    assert cli(*importing(path, "door", 300)).status == 0
    status, errors = slow.finish()
    assert status == 2 and "'camera door K' was changed" in errors
    assert focal_lengths(path)["door"] == 300


def test_a_camera_calibrated_during_a_radio_calibration_holds(cli, start, path, tmp_path):
    save_site(room(UWB), path)
    true = replace(room(UWB), anchors=room(UWB | {"bias_m": 0.5}).anchors)
    readings, truth = walked(true, 30)
    write_readings(heard := tmp_path / "readings.csv", readings, true)
    write_truth(walk := tmp_path / "truth.csv", truth)
    slow = start("calibrate", "radio", path, "--walk", heard, walk, opening=walk)
    assert cli(*importing(path, "yard", 300)).status == 0
    edit(path, "[area]", "# Second floor\n[area]")
    assert slow.finish()[0] == 0
    assert focal_lengths(path) == {"yard": 300} and "# Second floor" in path.read_text()
    assert [anchor.bias_m for anchor in load_site(path).anchors] == pytest.approx([0.5] * 6, abs=0.06)


def test_a_radio_calibration_is_refused_if_what_it_rested_on_has_changed(path):
    save_site(room(UWB), path)
    text, site = path.read_text(), load_site(path)
    calibration = calibrate_radio(site, [Walk(*walked(site, 30))])
    for old, new, part in [
        ("[8.0, 0.0, 2.5]", "[7.0, 0.0, 2.5]", "anchor"),
        ("sigma = 0.1", "sigma = 0.4", "radio"),
        ("height_m = 1.0", "height_m = 1.5", "tag"),
    ]:
        edit(path, old, new)
        with pytest.raises(InputError, match=f"'{part}' was changed"):
            save_calibration(calibration, path)
        assert path.read_text() == text.replace(old, new)
        path.write_text(text)
    rival = calibrate_radio(load_site(path), [Walk(*walked(site, 30, seed=1))])
    save_calibration(calibration, path)
    with pytest.raises(InputError, match="was changed"):
        save_calibration(rival, path)


def test_editors_merge_other_keys_and_refuse_the_same_key_or_a_removed_entry(path):
    first, second, third, fourth = (SiteEditor(path) for _ in range(4))
    first.set("tag", {"height_m": 1.2})
    first.remove_entry("camera", "door")
    second.set("tag", {"speed_m_s": 0.5})
    third.set("tag", {"height_m": 0.8})
    fourth.set_entry("camera", "door", {"clock_offset_s": 1.0})
    first.save()
    second.save()
    for loser in (third, fourth):
        with pytest.raises(InputError, match="was changed"):
            loser.save()
    site = load_site(path)
    assert (site.tag_height_m, site.motion.speed_m_s, list(site.cameras)) == (1.2, 0.5, ["window"])


def test_a_loaded_site_cannot_be_saved_over_a_change_that_it_has_not_seen(path):
    site = load_site(path)
    for height_m in (1.1, 1.2):  # its own saves are no news to it
        save_site(replace(site, tag_height_m=height_m), path)
    edit(path, "height_m = 1.2", "height_m = 1.5")
    with pytest.raises(InputError, match="saving would undo that"):
        save_site(site, path)
    assert load_site(path).tag_height_m == 1.5


def recalibrate(path, number):
    """Write one number into both the site and its map."""
    editor, radio_map = SiteEditor(path), load_site(path).radio_map
    editor.set("filter", {"region_scale": number})
    editor.set_map(replace(radio_map, offset=np.full_like(radio_map.offset, number)))
    editor.save()


def numbers(site):
    return site.region_scale, site.radio_map.offset.max()


def test_a_kill_at_any_step_leaves_the_site_with_its_own_map(path, monkeypatch):
    def states_on_the_way(path, number):
        """A copy of the folder before each rename, as a kill there would leave it."""
        copies, rename = [], Path.replace

        def copy_and_rename(source, target):
            copies.append(shutil.copytree(path.parent, f"{path.parent}-{len(copies)}"))
            return rename(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", copy_and_rename)
            recalibrate(path, number)
        assert numbers(load_site(path)) == (number, number)
        assert sorted(file.name for file in path.parent.iterdir()) == ["site-radio-map.npz", "site.toml"]
        return [Path(copy) / path.name for copy in copies]

    recalibrate(path, 2)
    for killed in states_on_the_way(path, 3):
        assert (before := numbers(load_site(killed))) in [(2, 2), (3, 3)]
        for killed_again in states_on_the_way(killed, 4):
            assert numbers(load_site(killed_again)) in [before, (4, 4)]


def test_a_site_that_is_calibrated_while_it_is_read_gets_its_own_map(path, monkeypatch):
    read_map = site_file.read_map

    def calibrate_and_read(*arguments):
        monkeypatch.undo()
        recalibrate(path, 2)
        return read_map(*arguments)

    monkeypatch.setattr(site_file, "read_map", calibrate_and_read)
    assert numbers(load_site(path)) == (2, 2)


def test_a_site_in_a_read_only_folder_can_be_read_and_calibrated_into_another(cli, path, tmp_path):
    os.utime(path.parent, (0, 0))  # permissions do not stop root, but a new file would change this
    path.parent.chmod(0o555)
    status = cli(*importing(path, "yard", 300), "--out", tmp_path / "mine.toml").status
    path.parent.chmod(0o755)
    assert (status, path.parent.stat().st_mtime) == (0, 0) and load_site(tmp_path / "mine.toml").radio_map
