import csv
import json
import subprocess
import sys

import numpy as np
import pytest

from crbtrack import Resolver, edit_gallery
from crbtrack.io.csi import write_npz
from crbtrack.io.tables import read_mot
from crbtrack.opencv import cv2
from crbtrack.reid.crowds import matches_across_cameras
from crbtrack.reid.models import OwnModel
from crbtrack.reid.sighting import Sighting
from reid.made_up import backdrop, channel, draw, seen

MEAN_COLOUR = OwnModel("mean colour", video=lambda frames: frames[0].mean(axis=(0, 1)) - 115)


def clips_file(folder, name, people, take, names="{}"):
    lines = ["person,sensor,video,csi"]
    for person in people:
        cv2.imwrite(str(folder / f"{person}.png"), seen(person).frames[0])
        write_npz(folder / f"{person}-{take}.npz", channel(person, take))
        lines.append(f"{names.format(person)},{name},{person}.png,{person}-{take}.npz")
    (folder / f"{name}.csv").write_text("\n".join(lines))
    return folder / f"{name}.csv"


def test_enroll_query_and_forget(cli, tmp_path):
    gallery, picture = tmp_path / "people.gallery", tmp_path / "top.png"
    known, asked = clips_file(tmp_path, "a", range(3), 0, r"$\x{}$"), clips_file(tmp_path, "b", [1, 3], 1)
    for _ in range(2):
        assert "3 people and 6 vectors" in cli("reid", "enroll", gallery, known).out
    answers = json.loads(cli("reid", "query", gallery, asked, "--json", "--picture", picture).out)
    assert [(answer["status"], answer["person"]) for answer in answers] == [
        ("known", r"$\x1$"),
        ("new", None),
    ]
    assert cv2.imread(str(picture)).std() > 20
    assert cli("reid", "forget", gallery, r"$\x0$", "nobody").status == 2
    assert cli("reid", "forget", gallery, r"$\x1$").status == 0
    assert {line["person"] for line in json.loads(cli("reid", "people", gallery, "--json").out)} == {
        r"$\x0$",
        r"$\x2$",
    }


def test_enrolling_into_a_file_that_is_no_gallery_leaves_it_whole(cli, tmp_path):
    clips = clips_file(tmp_path, "a", [0], 0)
    before = clips.read_bytes()
    assert (cli("reid", "enroll", clips, clips).status, clips.read_bytes()) == (2, before)


def test_evaluate_scores_each_modality_and_takes_a_users_model(cli, tmp_path):
    files = [
        "--gallery",
        clips_file(tmp_path, "a", range(3), 0),
        "--query",
        clips_file(tmp_path, "b", range(4), 1),
    ]
    result = json.loads(cli("reid", "evaluate", *files, "--json").out)
    assert list(result["modalities"]) == ["fused->fused", "video->video", "csi->csi"]
    assert [result[key] for key in ("rank1", "rank5", "rank10", "map", "minp", "skipped")] == [1] * 6
    own = cli("reid", "evaluate", *files, "--json", "--model", "reid.test_commands:MEAN_COLOUR")
    assert list(json.loads(own.out)["modalities"]) == ["video->video"]
    (tmp_path / "2-1.npz").unlink()
    missing = cli("reid", "evaluate", *files)
    assert (missing.status, "b.csv, line 4" in missing.err) == (2, True)


def test_evaluate_on_real_csi(cli, real_data):
    folder = real_data / "csi/wiper81"
    arguments = ["--gallery", folder / "gallery.csv", "--query", folder / "query.csv", "--json"]
    result = json.loads(cli("reid", "evaluate", *arguments).out)
    assert result["rank1"] >= 0.92
    assert result["map"] >= 0.82


@pytest.fixture
def recording(tmp_path):
    """At 2 fps: twins cross together, then two others come alone, and the first of those returns."""
    stays = [(0, 1, 20), (0, 1, 130), (1, 21, 60), (2, 41, 60), (1, 201, 60)]  # outfit, first frame, top edge
    rows = [
        (first + step, 10 * stay + step // 5 + 1, 20 + 15 * step, top, 40, 100, 1, outfit)
        for stay, (outfit, first, top) in enumerate(stays)
        for step in range(10)
    ]
    (tmp_path / "frames").mkdir()
    empty = cv2.imencode(".jpg", backdrop())[1].tobytes()
    for frame in range(1, 211):
        (tmp_path / f"frames/{frame}.jpg").write_bytes(empty)
    for frame in {row[0] for row in rows}:
        image = backdrop()
        for row in (row for row in rows if row[0] == frame):
            draw(image, row[7], row[2:6])
        cv2.imwrite(str(tmp_path / f"frames/{frame}.jpg"), image)
    np.savetxt(tmp_path / "hall.txt", np.array(rows)[:, :7], fmt="%d", delimiter=",")
    return [
        "reid",
        "link",
        "--tracks",
        f"hall={tmp_path}/hall.txt",
        "--video",
        f"hall={tmp_path}/frames",
        "--fps",
        2,
    ]


def test_link_joins_tracks_and_csi_clips(cli, recording, tmp_path):
    # The camera sees who makes the second and third clips. It sees two people at the first, and none later.
    lines = ["sensor,csi,time_s"]
    for take, (person, time_s) in enumerate([(5, 1), (1, 11), (2, 21), (2, 50), (1, 70)]):
        write_npz(tmp_path / f"{take}.npz", channel(person, take))
        lines.append(f"router,{take}.npz,{time_s}")
    (tmp_path / "clips.csv").write_text("\n".join(lines))
    outcome = cli(
        *recording, "--clips", tmp_path / "clips.csv", "--beside", "router=hall", "--out", tmp_path / "out"
    )
    assert outcome.status == 0
    links = list(csv.DictReader((tmp_path / "out/links.csv").read_text().splitlines()))
    ids = {int(link["track"]): link["id"] for link in links if link["track"]}
    assert [ids[track] for track in sorted(ids)] == list("1122334433")
    assert [link["id"] for link in links if link["clip"]] == ["", "3", "4", "4", "3"]
    before, after = read_mot(tmp_path / "hall.txt"), read_mot(tmp_path / "out/hall.txt")
    before[:, 1] = [ids[track] for track in before[:, 1]]
    assert sorted(after.tolist()) == sorted(before.tolist())


def test_link_does_not_name_a_track_after_a_tag_that_its_looks_contradict(cli, recording, tmp_path):
    with edit_gallery(tmp_path / "people") as gallery:
        for person, name in [(1, "ann"), (2, "bob")]:
            Resolver(gallery).enroll(name, Sighting("hall", clip=seen(person), tag=f"t{person}"))
    write_npz(tmp_path / "bob.npz", channel(2))
    options = ["--clips", tmp_path / "clips.csv", "--beside", "router=hall", "--gallery", tmp_path / "people"]
    for tag, names in [("t2", {"bob"}), ("t1", set())]:
        (tmp_path / "clips.csv").write_text(f"sensor,csi,time_s,tag\nrouter,bob.npz,21,{tag}\n")
        assert cli(*recording, *options, "--out", tmp_path / tag).status == 0
        links = csv.DictReader((tmp_path / tag / "links.csv").read_text().splitlines())
        assert {link["person"] for link in links if link["track"] in ("31", "32")} & {"ann", "bob"} == names


def test_link_refuses_to_overwrite_or_to_guess(cli, recording, tmp_path):
    assert "overwrite" in cli(*recording, "--out", tmp_path).err
    for rows, cause in [
        ("1,-1,5,5,9,9,1\n1,-1,50,5,9,9,1", "not detections"),
        ("1,-1,5,5,9,9,1\n2,-1,50,5,9,9,1", "not detections"),
        ("999,1,5,5,9,9,1", "ends at 210"),
    ]:
        (tmp_path / "hall.txt").write_text(rows)
        outcome = cli(*recording, "--out", tmp_path / "out")
        assert (outcome.status, cause in outcome.err, (tmp_path / "out").exists()) == (2, True, False)


def test_crowds_match_through_a_cameras_bias_only_if_they_are_the_same_crowd():
    people, rng = np.random.default_rng(0).normal(size=(16, 40)), np.random.default_rng(1)

    def crowd(camera, numbers):
        bias = 3 * rng.normal(size=40)
        return {f"{camera}{number}": people[number] + bias for number in numbers}

    same = matches_across_cameras({"a": crowd("a", range(8)), "b": crowd("b", range(8))})
    assert sorted(same) == [(f"a{number}", f"b{number}") for number in range(8)]
    assert not list(matches_across_cameras({"a": crowd("a", range(8)), "b": crowd("b", range(8, 16))}))


def test_the_resolver_never_loads_torch():
    code = "import sys, crbtrack.cli.main, crbtrack.reid.linking; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
