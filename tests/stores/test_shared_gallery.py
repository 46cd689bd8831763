"""Several programs change one gallery, or are killed while they do."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from crbtrack.errors import InputError
from crbtrack.io import gallery_file, locking
from crbtrack.opencv import cv2
from crbtrack.reid.gallery import Gallery
from crbtrack.reid.storage import edit_gallery, load_gallery, save_gallery
from reid.made_up import seen

NAMES = ["ann", "bob-the-forgotten", "cy", "di"]
ANN, BOB, CY, DI = NAMES


@pytest.fixture
def path(cli, tmp_path, monkeypatch):
    """A gallery of two, alone in its folder. NAME.csv enrols NAME.png."""
    monkeypatch.chdir(tmp_path)
    for person, name in enumerate(NAMES):
        cv2.imwrite(f"{name}.png", seen(person).frames[0])
        (tmp_path / f"{name}.csv").write_text(f"person,sensor,video,csi\n{name},door,{name}.png,\n")
    gallery = tmp_path / "store" / "staff [1].gallery"
    for name in (ANN, BOB):
        assert cli("reid", "enroll", gallery, f"{name}.csv").status == 0
    return gallery


def people(cli, path):
    return {line["person"] for line in json.loads(cli("reid", "people", path, "--json").out)}


def test_an_enrol_and_a_forget_during_a_slow_enrol_all_hold(cli, start, path):
    slow = start("reid", "enroll", path, "cy.csv", opening="cy.png")
    assert cli("reid", "enroll", path, "di.csv").status == cli("reid", "forget", path, BOB).status == 0
    assert slow.finish()[0] == 0
    assert people(cli, path) == {ANN, CY, DI}


def test_an_enrol_does_not_bring_back_someone_forgotten_meanwhile(cli, start, path):
    slow = start("reid", "enroll", path, f"{BOB}.csv", opening=f"{BOB}.png")
    assert cli("reid", "forget", path, BOB).status == 0
    status, errors = slow.finish()
    assert status == 2 and "was forgotten while" in errors
    assert people(cli, path) == {ANN}


def test_a_writer_waits_for_a_save_in_progress_and_a_reader_does_not(cli, start, path, monkeypatch):
    (link := path.parent.with_name("link.gallery")).symlink_to(path)
    first = start("reid", "enroll", path, "cy.csv", replacing=path)
    second = start("reid", "forget", link, BOB)
    assert "waiting for another program" in second.stderr.readline()
    assert people(cli, path) == {ANN, BOB}
    for name in ("QUIET_S", "PATIENCE_S"):
        monkeypatch.setattr(locking, name, 0)
    impatient = cli("reid", "enroll", path, "di.csv")
    assert impatient.status == 2 and "another program is changing it" in impatient.err
    assert first.finish()[0] == second.finish()[0] == 0
    assert people(cli, path) == {ANN, CY}


def test_no_copy_from_a_killed_save_outlives_forget(cli, start, path):
    killed = start("reid", "enroll", path, "cy.csv", replacing=path)
    killed.kill()
    killed.wait()
    shutil.copy(path, path.with_name(".staff [1].0a1b2c3d.gallery"))  # as version 0.1.0 left them
    (backup := path.with_name(".staff [1].backup.gallery")).write_text("the user's own")
    assert sum(BOB.encode() in file.read_bytes() for file in path.parent.iterdir()) == 3
    assert cli("reid", "forget", path, BOB).status == 0
    assert set(path.parent.iterdir()) == {path, backup}
    assert BOB.encode() not in path.read_bytes() and people(cli, path) == {ANN}


def test_forget_clears_a_first_save_that_never_finished(cli, path):
    path.rename(path.with_name(".staff [1].0a1b2c3d.gallery"))
    assert cli("reid", "forget", path, BOB).status == 2
    assert not any(path.parent.iterdir())


def test_a_program_cannot_save_over_a_change_that_it_has_not_seen(cli, path):
    mine = load_gallery(path)
    for name in (CY, DI):  # its own saves are no news to it
        mine.add_person(name)
        save_gallery(mine, path)
    assert cli("reid", "forget", path, BOB).status == 0
    with pytest.raises(InputError, match="saving would undo that"):
        save_gallery(mine, path)
    assert people(cli, path) == {ANN, CY, DI}
    save_gallery(mine, "other.gallery")


def test_a_new_gallery_replaces_an_older_file_but_not_one_begun_meanwhile(cli, path):
    mine = Gallery()
    mine.made_s -= 10  # file times are coarse
    with pytest.raises(InputError, match="saving would undo that"):
        save_gallery(mine, path)
    save_gallery(Gallery(), path)
    assert people(cli, path) == set()


def test_many_edits_at_once_all_survive(path):
    def add(number):
        with edit_gallery(path) as gallery:
            gallery.add_person(f"visitor {number}")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(30)))
    assert len(load_gallery(path).people) == 32 and list(path.parent.iterdir()) == [path]


def test_a_gallery_that_is_replaced_while_it_is_read_comes_whole(cli, path, monkeypatch):
    shutil.copy(path, "newer.gallery")
    assert cli("reid", "forget", "newer.gallery", ANN).status == 0
    read_arrays = gallery_file.read_arrays

    def read_and_replace(*arguments):
        arrays = read_arrays(*arguments)
        shutil.copy("newer.gallery", "next")
        shutil.move("next", path)
        return arrays

    monkeypatch.setattr(gallery_file, "read_arrays", read_and_replace)
    assert load_gallery(path).vector_counts() == [1, 1]


def test_reading_writes_nothing_so_a_read_only_folder_will_do(cli, path):
    os.utime(path.parent, (0, 0))  # permissions do not stop root, but a new file would change this
    path.parent.chmod(0o555)
    assert people(cli, path) == {ANN, BOB} and "known 'ann'" in cli("reid", "query", path, "ann.csv").out
    path.parent.chmod(0o755)
    assert path.parent.stat().st_mtime == 0
